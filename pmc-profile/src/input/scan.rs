//! The first pass: frames every record, tallies the samples and keeps the other records.
//!
//! The log is cut into slices that are scanned at once. Each guesses where its first record
//! starts. A guess holds only if the slice before it ends there; otherwise that slice is redone,
//! so the result is always that of one walk from the start.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use pmclog_format::{Format, Kind, PmcId, Preamble, RawRecord};
use rayon::prelude::*;

use super::walk::Walk;
use super::{LogFile, Window};
use crate::sample::Taken;
use crate::{Error, Warning, limits};

/// Small enough to stay in a core's cache between the read and the walk.
const SLICE: u64 = 256 << 10;
/// What is read beyond a slice: enough for real records, and then enough for any.
const OVERLAPS: [usize; 2] = [9 << 10, 320 << 10];
/// The most slices that are scanned before their results are joined.
const MAX_WAVE: usize = 1024;
const MAX_SKIP_WARNINGS: usize = 20;

/// Samples of one counter on one CPU, with no allocation between them.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub pmc: PmcId,
    pub cpu: u16,
    pub first_offset: u64,
    pub samples: u64,
}

/// The greatest depth of a stack, and the samples that have it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deepest {
    pub depth: usize,
    pub samples: u64,
}

impl Deepest {
    #[inline]
    fn add(&mut self, other: Self) {
        if other.depth > self.depth {
            *self = other;
        } else if other.depth == self.depth {
            self.samples += other.samples;
        }
    }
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
    pub deepest: Deepest,
    /// Where another log begins, and so this one ends.
    pub next_log: Option<u64>,
    skipped: Vec<Range<u64>>,
    pub(super) cut_at: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Slice {
    /// Where its first record starts, and where the next slice's must.
    pub span: Range<u64>,
    pub scan: Scan,
}

pub fn scan(log: &LogFile, preamble: &Preamble) -> Result<Scan, Error> {
    let first = preamble.records_start;
    let count = (log.size() - first).div_ceil(SLICE) as usize;
    let bound = |index: usize| log.size().min(first + index as u64 * SLICE);
    let (mut whole, mut position, mut window) = (Scan::default(), first, Window::default());
    let (mut is_lost, mut wave) = (false, 0..0);
    log.begin_pass();
    // Growing waves keep the work that is wasted, if another log begins, below the useful work.
    while wave.end < count {
        wave = wave.end..count.min(wave.end + wave.end.clamp(2, MAX_WAVE));
        let guess = |window: &mut Window, index| {
            log.progress.advance(SLICE);
            scan_slice(log, preamble, window, bound(index)..bound(index + 1), index > 0)
        };
        let guessed: Result<Vec<_>, _> =
            wave.clone().into_par_iter().map_init(Window::default, guess).collect();
        for (index, mut slice) in wave.clone().zip(guessed?) {
            let end = bound(index + 1);
            if position >= end {
                continue;
            }
            if is_lost {
                // The search for a record goes on where it stopped, which is what the guess did.
                whole.skip(position..slice.span.start);
            } else if slice.span.start != position {
                slice = scan_slice(log, preamble, &mut window, position..end, false)?;
            }
            position = slice.span.end;
            is_lost =
                slice.scan.skipped.last().map_or(slice.span.is_empty(), |gap| gap.end == position);
            whole.append(slice.scan);
            let refused = |cause| Error::new(log.name(), cause);
            limits::HISTORY_BYTES.check(whole.kept.len() as u64).map_err(refused)?;
            limits::PROCESS_CHANGES.check(whole.kept_offsets.len() as u64).map_err(refused)?;
            if whole.next_log.is_some() {
                return Ok(whole);
            }
        }
    }
    Ok(whole)
}

fn scan_slice(
    log: &LogFile,
    preamble: &Preamble,
    window: &mut Window,
    bounds: Range<u64>,
    must_guess: bool,
) -> Result<Slice, Error> {
    let length = (bounds.end - bounds.start) as usize;
    for overlap in OVERLAPS {
        let bytes = window.read(log, bounds.start, length + overlap)?;
        let is_last = bytes.len() < length + overlap || overlap == OVERLAPS[1];
        let walk =
            Walk { preamble, bytes, base: bounds.start, length: length.min(bytes.len()), is_last };
        if let Ok(slice) = walk.run(must_guess) {
            return Ok(slice);
        }
    }
    Ok(Slice::default())
}

/// The tallies of one slice.
#[derive(Default)]
pub(super) struct Samples {
    tallies: Vec<Tally>,
    /// The open tally of each counter and CPU, and the one used last.
    open: HashMap<(PmcId, u16), usize>,
    last: usize,
    times: Option<(u64, u64)>,
    deepest: Deepest,
    without_callers: u64,
}

impl Samples {
    #[inline]
    pub(super) fn add(&mut self, raw: &RawRecord<'_>, taken: &Taken<'_>) {
        let (pmc, cpu) = (taken.chain.pmc, taken.chain.cpu());
        if self.tallies.get(self.last).is_none_or(|last| (last.pmc, last.cpu) != (pmc, cpu)) {
            self.last = *self.open.entry((pmc, cpu)).or_insert_with(|| {
                self.tallies.push(Tally { pmc, cpu, first_offset: raw.offset(), samples: 0 });
                self.tallies.len() - 1
            });
        }
        self.tallies[self.last].samples += 1;
        self.deepest.add(Deepest { depth: 1 + taken.callers.len(), samples: 1 });
        self.without_callers += u64::from(raw.kind() == Kind::PcSample);
        self.times = Some(widen(self.times, (raw.time(), raw.time())));
    }

    fn close_tallies(&mut self) {
        self.open.clear();
        self.last = usize::MAX;
    }

    pub(super) fn finish(self, scan: &mut Scan) {
        let total: u64 = self.tallies.iter().map(|tally| tally.samples).sum();
        scan.count(Kind::CallChain, total - self.without_callers);
        scan.count(Kind::PcSample, self.without_callers);
        scan.deepest = self.deepest;
        (scan.tallies, scan.times) = (self.tallies, self.times);
    }
}

#[inline]
fn widen(range: Option<(u64, u64)>, by: (u64, u64)) -> (u64, u64) {
    range.map_or(by, |(least, greatest)| (least.min(by.0), greatest.max(by.1)))
}

impl Scan {
    pub(super) fn keep(&mut self, raw: &RawRecord<'_>, samples: &mut Samples) {
        let kind = raw.kind();
        self.count(kind, 1);
        match kind {
            Kind::Allocate | Kind::AllocateDynamic => samples.close_tallies(),
            // These may be as many as the samples, and the history has no use for them.
            Kind::ContextSwitch | Kind::ProcessExit | Kind::ThreadExit | Kind::Unknown(_) => return,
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

    pub(super) fn skip(&mut self, gap: Range<u64>) {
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
        self.deepest.add(next.deepest);
        self.cut_at = self.cut_at.or(next.cut_at);
        self.next_log = next.next_log;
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
        let more = rest.iter().map(|gap| gap.end - gap.start).sum();
        (listed.iter().cloned().map(Warning::Skipped))
            .chain((more > 0).then_some(Warning::SkippedMore(rest.len() as u64, more)))
            .chain(self.cut_at.map(Warning::CutShort))
            .chain(unknown)
            .collect()
    }
}
