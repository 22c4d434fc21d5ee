//! What the first pass learns of an input: all but its samples, and where those lie.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use pmclog_format::{Format, Kind, PmcId, RawRecord};

use super::sample::{RawSample, WAITS, Wait};
use crate::error::{Cause, Warning};
use crate::limits;

/// Samples of one counter on one CPU, with no allocation between them.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub counter: PmcId,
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
pub struct Outline {
    /// Runs of whole records, which hold all the samples.
    pub chunks: Vec<Range<u64>>,
    /// What the capture is and how its processes changed, as pmclog records back to back, and the
    /// offset of each in the input. They can say all that any format does, and take little room.
    records: Vec<u8>,
    offsets: Vec<u64>,
    /// How many records there were to keep, and their bytes, even if they have been dropped.
    kept_count: u64,
    kept_bytes: u64,
    pub kinds: BTreeMap<Kind, u64>,
    pub has_labels: bool,
    pub tallies: Vec<Tally>,
    /// The open tally of each counter and CPU, and the one that was used last.
    open_tallies: HashMap<(PmcId, u16), usize>,
    last_tally: usize,
    /// The least and greatest stamp of a sample.
    pub stamps: Option<(u64, u64)>,
    pub has_waits: bool,
    pub deepest: Deepest,
    pub warnings: Vec<Warning>,
    /// Where another log begins, and so this one ends.
    pub next_log: Option<u64>,
}

impl Outline {
    #[inline(always)]
    pub fn add_sample(&mut self, sample: &RawSample<'_>) {
        let RawSample { counter, cpu, offset, stamp, .. } = *sample;
        let last = self.tallies.get(self.last_tally);
        if last.is_none_or(|last| (last.counter, last.cpu) != (counter, cpu)) {
            self.last_tally = *self.open_tallies.entry((counter, cpu)).or_insert_with(|| {
                self.tallies.push(Tally { counter, cpu, first_offset: offset, samples: 0 });
                self.tallies.len() - 1
            });
        }
        self.tallies[self.last_tally].samples += 1;
        self.deepest.add(Deepest { depth: 1 + sample.callers.len(), samples: 1 });
        self.widen_stamps((stamp, stamp));
    }

    pub fn add_wait(&mut self, sample: &RawSample<'_>) {
        let deepest = self.deepest;
        self.add_sample(sample);
        (self.deepest, self.has_waits) = (deepest, true);
    }

    #[inline]
    fn widen_stamps(&mut self, (first, last): (u64, u64)) {
        let (least, greatest) = self.stamps.unwrap_or((first, last));
        self.stamps = Some((least.min(first), greatest.max(last)));
    }

    /// Takes a record that is no sample, and lies at `offset` in the input.
    pub fn add_record(&mut self, raw: &RawRecord<'_>, offset: u64) {
        let kind = raw.kind();
        self.count(kind, 1);
        match kind {
            Kind::Allocate | Kind::AllocateDynamic => {
                self.open_tallies.clear();
                self.last_tally = usize::MAX;
            }
            // These may be as many as the samples, and the history has no use for them.
            Kind::ContextSwitch | Kind::ProcessExit | Kind::ThreadExit | Kind::Unknown(_) => return,
            Kind::UserData if raw.is_sample_note() => return,
            Kind::UserData if raw.is_wait() => {
                return Wait::in_record(raw).iter().for_each(|(sample, _)| self.add_wait(sample));
            }
            Kind::UserData if raw.is_label_set() => {
                self.has_labels = true;
                return;
            }
            _ => {}
        }
        self.records.extend_from_slice(raw.bytes());
        self.offsets.push(offset);
        self.kept_count += 1;
        self.kept_bytes += raw.bytes().len() as u64;
    }

    pub fn count(&mut self, kind: Kind, count: u64) {
        if count > 0 {
            *self.kinds.entry(kind).or_default() += count;
        }
    }

    /// Without the waits.
    pub fn samples(&self) -> u64 {
        self.tallies.iter().filter(|tally| tally.counter != WAITS).map(|tally| tally.samples).sum()
    }

    /// Adds the outline of what follows in the same file.
    pub fn append(&mut self, next: Self) {
        self.chunks.extend(next.chunks);
        self.records.extend(next.records);
        self.offsets.extend(next.offsets);
        self.kept_count += next.kept_count;
        self.kept_bytes += next.kept_bytes;
        self.tallies.extend(next.tallies);
        for (kind, count) in next.kinds {
            self.count(kind, count);
        }
        self.has_labels |= next.has_labels;
        self.has_waits |= next.has_waits;
        if let Some(stamps) = next.stamps {
            self.widen_stamps(stamps);
        }
        self.deepest.add(next.deepest);
        self.next_log = next.next_log;
    }

    pub fn check_limits(&self) -> Result<(), Cause> {
        limits::HISTORY_BYTES.check(self.kept_bytes)?;
        limits::PROCESS_CHANGES.check(self.kept_count)?;
        limits::MAPPINGS.check(self.kinds.get(&Kind::MapIn).copied().unwrap_or(0))
    }

    /// Lets go of the records if they take more than so many bytes, and says whether it has.
    pub fn drop_records_over(&mut self, bytes: u64) -> bool {
        let is_over = self.kept_bytes > bytes;
        if is_over {
            self.records = Vec::new();
            self.offsets = Vec::new();
        }
        is_over
    }

    /// The kept records in file order.
    pub fn records(&self, format: Format) -> impl Iterator<Item = RawRecord<'_>> {
        let mut rest = &self.records[..];
        self.offsets.iter().map_while(move |&offset| {
            let raw = format.frame(rest, offset).ok()?;
            rest = &rest[raw.bytes().len()..];
            Some(raw)
        })
    }
}
