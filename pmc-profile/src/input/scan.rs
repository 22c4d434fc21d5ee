//! The first pass: frames every record, tallies the samples and keeps the other records.
//!
//! The log is cut into slices that are scanned at once. Each guesses where its first record
//! starts. A guess holds only if the slice before it ends there; otherwise that slice is redone,
//! so the result is always that of one walk from the start.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use pmclog_format::{ErrorKind, Format, Kind, PmcId, Preamble, RawRecord};
use rayon::prelude::*;

use super::{LogFile, Window};
use crate::sample::Taken;
use crate::{Error, Warning};

/// Small enough to stay in a core's cache between the read and the walk.
const SLICE: u64 = 256 << 10;
/// What is read beyond a slice: enough for real records, and then enough for any.
const OVERLAPS: [usize; 2] = [9 << 10, 320 << 10];
/// So many records in a row make a place the start of a record.
const RUN_LENGTH: usize = 3;
const MAX_SKIP_WARNINGS: usize = 20;

/// Samples of one counter on one CPU, with no allocation between them.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub pmc: PmcId,
    pub cpu: u16,
    pub first_offset: u64,
    pub samples: u64,
}

#[derive(Debug, Default)]
pub struct Scan {
    /// Runs of whole records.
    pub chunks: Vec<Range<u64>>,
    /// The records that are not samples, back to back, and the offset of each in the log.
    pub kept: Vec<u8>,
    pub kept_offsets: Vec<u64>,
    pub tallies: Vec<Tally>,
    pub kinds: BTreeMap<Kind, u64>,
    /// The least and greatest stamp of a sample.
    pub times: Option<(u64, u64)>,
    skipped: Vec<Range<u64>>,
    cut_at: Option<u64>,
}

#[derive(Debug, Default)]
struct Slice {
    /// Where its first record starts, and where the next slice's must.
    span: Range<u64>,
    scan: Scan,
}

pub fn scan(log: &LogFile, preamble: &Preamble) -> Result<Scan, Error> {
    let (format, first) = (preamble.format, preamble.records_start);
    let count = (log.size() - first).div_ceil(SLICE);
    let bounds = |index: u64| first + index * SLICE..log.size().min(first + (index + 1) * SLICE);
    let guessed: Vec<_> = (0..count as usize)
        .into_par_iter()
        .map_init(Window::default, |window, index| {
            scan_slice(log, format, window, bounds(index as u64), index > 0)
        })
        .collect::<Result<_, _>>()?;

    let (mut whole, mut position, mut window) = (Scan::default(), first, Window::default());
    let mut is_lost = false;
    for (index, mut slice) in guessed.into_iter().enumerate() {
        let end = bounds(index as u64).end;
        if position >= end {
            continue;
        }
        if is_lost {
            // The search for a record goes on where it stopped, which is what the guess did.
            whole.skip(position..slice.span.start);
        } else if slice.span.start != position {
            slice = scan_slice(log, format, &mut window, position..end, false)?;
        }
        position = slice.span.end;
        is_lost =
            slice.scan.skipped.last().map_or(slice.span.is_empty(), |gap| gap.end == position);
        whole.append(slice.scan);
    }
    Ok(whole)
}

fn scan_slice(
    log: &LogFile,
    format: Format,
    window: &mut Window,
    bounds: Range<u64>,
    must_guess: bool,
) -> Result<Slice, Error> {
    let length = (bounds.end - bounds.start) as usize;
    for overlap in OVERLAPS {
        let bytes = window.read(log, bounds.start, length + overlap)?;
        let is_last = bytes.len() < length + overlap || overlap == OVERLAPS[1];
        let walk =
            Walk { format, bytes, base: bounds.start, length: length.min(bytes.len()), is_last };
        if let Ok(slice) = walk.run(must_guess) {
            return Ok(slice);
        }
    }
    Ok(Slice::default())
}

/// The walk ran off the bytes that were read.
struct NeedsMore;

struct Walk<'a> {
    format: Format,
    bytes: &'a [u8],
    base: u64,
    /// Records that start before this are the slice's.
    length: usize,
    /// Whether no more can be had than `bytes`.
    is_last: bool,
}

impl Walk<'_> {
    fn run(&self, must_guess: bool) -> Result<Slice, NeedsMore> {
        let offset = |at: usize| self.base + at as u64;
        let first = if must_guess { self.find_record(0)? } else { 0 };
        let (mut at, mut chunk_start) = (first, first);
        let (mut scan, mut samples) = (Scan::default(), Samples::default());
        // A sample's note belongs to the same chunk as the sample.
        let mut after_note = false;
        while at < self.length || after_note && at < self.bytes.len() {
            let was_after_note = std::mem::take(&mut after_note);
            match self.format.frame(&self.bytes[at..], offset(at)) {
                Ok(raw) => {
                    at += raw.bytes().len();
                    match Taken::from_record(&raw) {
                        Some(taken) => samples.add(&raw, &taken),
                        None => {
                            after_note = raw.is_sample_note() && !was_after_note;
                            scan.keep(&raw, &mut samples);
                        }
                    }
                }
                Err(error) => {
                    let is_cut = matches!(error.kind, ErrorKind::Truncated);
                    if is_cut && !self.is_last {
                        return Err(NeedsMore);
                    }
                    scan.chunks.push(offset(chunk_start)..offset(at));
                    let next = if is_cut { self.bytes.len() } else { self.find_record(at + 1)? };
                    match is_cut {
                        true => scan.cut_at = Some(offset(at)),
                        false => scan.skip(offset(at)..offset(next)),
                    }
                    (at, chunk_start) = (next, next);
                }
            }
        }
        scan.chunks.push(offset(chunk_start)..offset(at));
        scan.chunks.retain(|chunk| !chunk.is_empty());
        samples.finish(&mut scan);
        Ok(Slice { span: offset(first)..offset(at), scan })
    }

    /// The first place from `from` on where records start, or else the end of the slice.
    fn find_record(&self, from: usize) -> Result<usize, NeedsMore> {
        for at in from..self.length {
            if self.starts_records(at)? {
                return Ok(at);
            }
        }
        Ok(self.length.max(from))
    }

    fn starts_records(&self, mut at: usize) -> Result<bool, NeedsMore> {
        for index in 0..RUN_LENGTH {
            match self.format.frame(&self.bytes[at..], 0).map_err(|error| error.kind) {
                Ok(raw) if index == 0 && matches!(raw.kind(), Kind::Unknown(_)) => {
                    return Ok(false);
                }
                Ok(raw) => at += raw.bytes().len(),
                Err(ErrorKind::Truncated) if !self.is_last => return Err(NeedsMore),
                Err(ErrorKind::Truncated) => return Ok(index > 0),
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// The tallies of one slice.
#[derive(Default)]
struct Samples {
    tallies: Vec<Tally>,
    /// The open tally of each counter and CPU, and the one used last.
    open: HashMap<(PmcId, u16), usize>,
    last: usize,
    times: Option<(u64, u64)>,
    without_callers: u64,
}

impl Samples {
    #[inline]
    fn add(&mut self, raw: &RawRecord<'_>, taken: &Taken<'_>) {
        let (pmc, cpu) = (taken.chain.pmc, taken.chain.cpu());
        if self.tallies.get(self.last).is_none_or(|last| (last.pmc, last.cpu) != (pmc, cpu)) {
            self.last = *self.open.entry((pmc, cpu)).or_insert_with(|| {
                self.tallies.push(Tally { pmc, cpu, first_offset: raw.offset(), samples: 0 });
                self.tallies.len() - 1
            });
        }
        self.tallies[self.last].samples += 1;
        self.without_callers += u64::from(raw.kind() == Kind::PcSample);
        self.times = Some(widen(self.times, (raw.time(), raw.time())));
    }

    fn close_tallies(&mut self) {
        self.open.clear();
        self.last = usize::MAX;
    }

    fn finish(self, scan: &mut Scan) {
        let total: u64 = self.tallies.iter().map(|tally| tally.samples).sum();
        scan.count(Kind::CallChain, total - self.without_callers);
        scan.count(Kind::PcSample, self.without_callers);
        (scan.tallies, scan.times) = (self.tallies, self.times);
    }
}

#[inline]
fn widen(range: Option<(u64, u64)>, by: (u64, u64)) -> (u64, u64) {
    range.map_or(by, |(least, greatest)| (least.min(by.0), greatest.max(by.1)))
}

impl Scan {
    fn keep(&mut self, raw: &RawRecord<'_>, samples: &mut Samples) {
        let kind = raw.kind();
        self.count(kind, 1);
        match kind {
            Kind::Allocate | Kind::AllocateDynamic => samples.close_tallies(),
            // These may be as many as the samples, and the history has no use for them.
            Kind::ContextSwitch | Kind::ProcessExit | Kind::Unknown(_) => return,
            Kind::UserData if !raw.is_extension() || raw.is_sample_note() => return,
            _ => {}
        }
        self.kept.extend_from_slice(raw.bytes());
        self.kept_offsets.push(raw.offset());
    }

    fn count(&mut self, kind: Kind, count: u64) {
        if count > 0 {
            *self.kinds.entry(kind).or_default() += count;
        }
    }

    fn skip(&mut self, gap: Range<u64>) {
        match self.skipped.last_mut() {
            Some(last) if last.end == gap.start => last.end = gap.end,
            _ => self.skipped.push(gap),
        }
    }

    fn append(&mut self, next: Self) {
        self.chunks.extend(next.chunks);
        self.kept.extend(next.kept);
        self.kept_offsets.extend(next.kept_offsets);
        self.tallies.extend(next.tallies);
        next.kinds.into_iter().for_each(|(kind, count)| self.count(kind, count));
        next.skipped.into_iter().for_each(|gap| self.skip(gap));
        self.times = next.times.map(|times| widen(self.times, times)).or(self.times);
        self.cut_at = self.cut_at.or(next.cut_at);
    }

    /// The kept records in file order.
    pub fn kept(&self, format: Format) -> impl Iterator<Item = RawRecord<'_>> {
        let mut rest = &self.kept[..];
        self.kept_offsets.iter().map_while(move |&offset| {
            let raw = format.frame(rest, offset).ok()?;
            rest = &rest[raw.bytes().len()..];
            Some(raw)
        })
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let mut unknown = self.kinds.iter().filter_map(|(kind, &count)| match kind {
            Kind::Unknown(number) => Some((count, *number)),
            _ => None,
        });
        let unknown = unknown.next().map(|(count, number)| {
            Warning::UnknownRecords(count + unknown.map(|more| more.0).sum::<u64>(), number)
        });
        let (listed, rest) = self.skipped.split_at(self.skipped.len().min(MAX_SKIP_WARNINGS));
        (listed.iter().cloned().map(Warning::Skipped))
            .chain(rest.first().map(|gap| Warning::BadRecords(rest.len() as u64, gap.start)))
            .chain(self.cut_at.map(Warning::CutShort))
            .chain(unknown)
            .collect()
    }
}
