//! The first pass over a perf.data file.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use perf_format::{Header, Raw, Record, kind};
use pmc_image::Search;
use pmclog_format::extension::{LabelSet, WaitDetail};
use pmclog_format::{Kind, Preamble};

use super::changes::{Change, Changes, Journal, log_idle_task};
use super::events::{Events, provisional_counter};
use super::parts;
use super::records::{for_each_record, read_range};
use super::samples::{self, CountKey, Decoder};
use super::waits::{self, Ended, Length, Part, Step};
use crate::error::{Cause, Warning};
use crate::input::file::LogFile;
use crate::input::outline::{Outline, Tally};
use crate::input::sample::{RawSample, WAITS};
use crate::limits;
use crate::model::State;

const CHUNK_SIZE: u64 = 256 << 10;

pub struct Scanned {
    pub outline: Outline,
    /// The start of the log in whose records the outline speaks.
    pub preamble: Preamble,
    pub decoder: Decoder,
    pub label_sets: Vec<LabelSet>,
}

#[derive(Default)]
struct Scan {
    header: Header,
    outline: Outline,
    /// Whether the next sample may join the last chunk.
    is_chunk_open: bool,
    /// The records that change processes, back to back.
    changed: Vec<u8>,
    changes: Vec<Change>,
    /// The least stamp, and that of the last sample.
    first_time: Option<u64>,
    sample_time: u64,
    kernel_addresses: HashSet<u64>,
    /// The last value of each count that rides in samples, and the chunk that had it.
    counts: HashMap<CountKey, (u64, u64)>,
    counts_before: HashMap<u64, Vec<(CountKey, u64)>>,
    deferred: Vec<(u64, u64)>,
    most_calls: usize,
    /// By thread and stamp, where a file has samples of switches.
    steps: Vec<(u32, u64, Step)>,
    has_departures: Option<bool>,
    last_time: u64,
    compressed: Vec<Range<u64>>,
    /// The number of records that lack fields, and the first one's offset.
    bad: Option<(u64, u64)>,
}

/// Appends to `file` the records that it has elsewhere.
pub fn scan(
    file: &mut LogFile,
    search: &Search,
    keeps_cores_apart: bool,
) -> Result<Scanned, Cause> {
    let header = Header::read(file.size(), &|range| read_range(file, range))?;
    let mut ranges = vec![header.records.clone()];
    let own_size = file.size();
    let is_cut = header.lacks_features && header.records.end <= own_size;
    let mut warnings = Vec::from_iter(is_cut.then_some(crate::Warning::CutFeatures));
    if header.features.is_folder || header.is_unfinished || is_cut {
        ranges.extend(parts::append_siblings(file, &mut warnings)?);
    }
    if header.features.is_folder && ranges.len() == 1 {
        return Err(Cause::PerfWithoutParts);
    }
    let mut scan = Scan { header, ..Scan::default() };
    scan.outline.warnings = warnings;
    if ranges[0].end > own_size && ranges.len() > 1 {
        ranges[0].end = own_size;
    }
    file.begin_pass();
    for range in &ranges {
        scan.walk(file, range.clone())?;
        let pieces = std::mem::take(&mut scan.compressed);
        if !pieces.is_empty() {
            let (unpacked, warning) = parts::append_unpacked(file, &pieces)?;
            scan.outline.warnings.extend(warning);
            scan.walk(file, unpacked)?;
            scan.compressed.clear();
        }
    }
    if scan.header.events.is_empty() {
        return Err(perf_format::Error::Damaged.into());
    }
    scan.finish(file, search, keeps_cores_apart)
}

impl Scan {
    fn walk(&mut self, file: &LogFile, range: Range<u64>) -> Result<(), Cause> {
        self.is_chunk_open = false;
        let damage = for_each_record(file, (range, self.header.order), |offset, raw| {
            let is_read = match raw.kind {
                kind::SAMPLE => self.add_sample(offset, &raw),
                kind::COMPRESSED | kind::COMPRESSED2 => self.add_compressed(offset, &raw),
                kind::ATTR.. => return Ok(self.header.learn(&raw)?),
                _ => self.add_change(offset, &raw),
            };
            if is_read.is_none() {
                self.bad.get_or_insert((0, offset)).0 += 1;
            }
            limits::HISTORY_BYTES.check(self.changed.len() as u64)?;
            limits::PERF_SWITCHES.check(self.steps.len() as u64)?;
            limits::PROCESS_CHANGES.check(self.changes.len() as u64)
        })?;
        self.outline.warnings.extend(damage);
        Ok(())
    }

    fn add_compressed(&mut self, offset: u64, raw: &Raw<'_>) -> Option<()> {
        let length = raw.compressed()?.len() as u64;
        let start = offset + if raw.kind == kind::COMPRESSED { 8 } else { 16 };
        self.compressed.extend((length > 0).then_some(start..start + length));
        Some(())
    }

    fn note_time(&mut self, time: u64) {
        self.last_time = self.last_time.max(time);
        // What perf made up for processes that ran before has the time 0.
        if time != 0 && self.first_time.is_none_or(|first| time < first) {
            self.first_time = Some(time);
        }
    }

    /// Returns where the chunk starts that takes the record in `range`.
    fn add_to_chunk(&mut self, range: Range<u64>) -> u64 {
        let is_open = std::mem::replace(&mut self.is_chunk_open, true);
        match self.outline.chunks.last_mut() {
            Some(last) if is_open && range.end - last.start <= CHUNK_SIZE => {
                last.end = range.end;
                last.start
            }
            _ => {
                self.outline.chunks.push(range.clone());
                range.start
            }
        }
    }

    fn add_sample(&mut self, offset: u64, raw: &Raw<'_>) -> Option<()> {
        let event = self.header.event_of(raw)?;
        let layout = self.header.events[event].attributes.layout;
        let sample = layout.sample(raw)?;
        let chunk = self.add_to_chunk(offset..offset + raw.size() as u64);
        match Part::of(&self.header.events[event]) {
            Part::Lengths => {
                let end = Length::of(&sample, &self.header)?.end;
                self.note_time(end.unwrap_or(0));
                let stamp = end.unwrap_or(self.last_time);
                self.outline.add_wait(&RawSample {
                    stamp,
                    ..samples::without_stack(&sample, offset, WAITS)
                });
                return Some(());
            }
            Part::Departures => {
                self.steps.extend(sample.time.map(|at| (sample.tid, at, Step::Sampled(offset))))
            }
            Part::Nothing => {}
        }
        self.sample_time = sample.time.unwrap_or(0);
        self.note_time(self.sample_time);
        if sample.mode == perf_format::Mode::Kernel {
            let [mut kernel, _] = sample.call_chain();
            self.kernel_addresses.extend(kernel.next());
            self.kernel_addresses.extend(kernel.map(|address| address - 1));
        }
        if layout.has_call_branches() {
            self.most_calls = self.most_calls.max(sample.branches.iter().count());
        }
        let Self { header, outline, counts, counts_before, .. } = self;
        let replace_count = |key, value| {
            let (before, seen_in) = counts.insert(key, (value, chunk)).unwrap_or((0, chunk));
            if seen_in != chunk {
                counts_before.entry(chunk).or_default().push((key, before));
            }
            before
        };
        samples::for_each_value(header, (event, &sample), replace_count, |event, _| {
            outline.add_sample(&samples::without_stack(
                &sample,
                offset,
                provisional_counter(event),
            ));
        });
        Some(())
    }

    fn add_change(&mut self, offset: u64, raw: &Raw<'_>) -> Option<()> {
        // A pipe may describe its tasks before its events.
        let layout = self.header.event_of(raw).map(|at| self.header.events[at].attributes.layout);
        let origin = layout.unwrap_or_default().origin(raw)?;
        let time = origin.time.unwrap_or(self.sample_time);
        self.note_time(time);
        match raw.decode()? {
            Record::DeferredChain { cookie, .. } => self.deferred.push((cookie, offset)),
            Record::Switch { is_out, is_preempted, .. } => {
                let state = if is_preempted { State::Runnable } else { State::Blocked };
                self.add_step(
                    origin.task?.1,
                    time,
                    if is_out { Step::Left(state) } else { Step::Arrived },
                );
            }
            Record::Exit { tid, .. } => self.add_step(tid, time, Step::Exited),
            Record::Mmap(_) if raw.mode() == perf_format::Mode::Guest => {}
            Record::Mmap(_)
            | Record::Name { .. }
            | Record::Fork { .. }
            | Record::Lost(_)
            | Record::LostSamples(_)
            | Record::Throttled
            | Record::KernelCode { .. } => {
                let start = self.changed.len();
                self.changed.extend_from_slice(raw.body.rest);
                let (kind, flags, body) = (raw.kind, raw.flags, start..self.changed.len());
                self.changes.push(Change { time, offset, kind, flags, body });
            }
            _ => {}
        }
        Some(())
    }

    fn add_step(&mut self, tid: u32, time: u64, step: Step) {
        let find = || self.header.events.iter().any(|event| Part::of(event) == Part::Departures);
        if *self.has_departures.get_or_insert_with(find) {
            self.steps.push((tid, time, step));
        }
    }

    /// Pairs the switches, and counts the waits between them.
    fn find_waits(&mut self) -> Vec<(u64, Ended)> {
        let waits = waits::pair(std::mem::take(&mut self.steps), self.last_time);
        if let Some(&(first_offset, _)) = waits.first() {
            let samples = waits.len() as u64;
            self.outline.tallies.push(Tally { counter: WAITS, cpu: 0, first_offset, samples });
            self.outline.has_waits = true;
        }
        if self.outline.has_waits {
            self.outline.stamps = self.outline.stamps.map(|(first, _)| (first, self.last_time));
        }
        waits
    }

    /// When the first record was made. Without a date, a file that perf wrote in place tells.
    fn start_of(&self, file: &LogFile) -> Option<SystemTime> {
        let (first, last) = (self.first_time?, self.outline.stamps?.1);
        if let Some(date) = self.header.features.date {
            let wall = date.wall + Duration::from_nanos(first);
            return SystemTime::UNIX_EPOCH
                .checked_add(wall.checked_sub(Duration::from_nanos(date.stamp))?);
        }
        let (created, modified) = file.lifetime()?;
        let length = Duration::from_nanos(last.saturating_sub(first));
        (modified.duration_since(created).ok()? >= length).then_some(created)
    }

    fn finish(
        mut self,
        file: &LogFile,
        search: &Search,
        keeps_cores_apart: bool,
    ) -> Result<Scanned, Cause> {
        let waits = self.find_waits();
        let mut is_sampled = vec![false; self.header.events.len()];
        for tally in self.outline.tallies.iter().filter(|tally| tally.counter != WAITS) {
            is_sampled[tally.counter.0 as usize] = true;
        }
        let started = self.start_of(file);
        let mut events = Events::new(&self.header, &is_sampled, keeps_cores_apart);
        if self.outline.has_waits {
            events.capture.waits = WaitDetail::Stacks;
        }
        for tally in self.outline.tallies.iter_mut().filter(|tally| tally.counter != WAITS) {
            tally.counter = events.counted[tally.counter.0 as usize].counter;
        }
        self.outline.count(Kind::CallChain, self.outline.samples());
        let has_times = !events.capture.lacks_times;
        if !has_times {
            self.changes.iter_mut().for_each(|change| change.time = 0);
            self.outline.stamps = self.outline.stamps.map(|_| (0, 0));
        }
        let first_time = self.first_time.filter(|_| has_times).unwrap_or(0);

        let mut journal = Journal::new(self.outline, first_time)?;
        events.describe(&mut journal)?;
        log_idle_task(&mut journal)?;
        self.changes.sort_by_key(|change| change.time);
        let start = started.filter(|_| has_times).map(|started| (first_time, started));
        let mut changes = Changes::new(&self.header, start);
        changes.log(&self.changes, &self.changed, &mut journal)?;
        journal.offset = file.size();
        changes.finish(search, &self.kernel_addresses, &mut journal)?;
        let (mut outline, preamble) = journal.finish()?;
        outline.warnings.extend(self.bad.map(|(count, first)| Warning::BadRecords(count, first)));

        let (label_sets, capture, counted) = (events.label_sets(), events.capture, events.counted);
        outline.has_labels = !label_sets.is_empty();
        self.deferred.sort_unstable();
        let decoder = Decoder {
            header: self.header,
            capture,
            counted,
            counts_before: self.counts_before,
            deferred: self.deferred,
            most_calls: self.most_calls,
            waits,
            last_stamp: self.last_time,
        };
        outline.warnings.extend(decoder.unwinding_fault());
        Ok(Scanned { outline, preamble, decoder, label_sets })
    }
}
