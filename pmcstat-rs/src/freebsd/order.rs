//! Puts records in time order.
//!
//! Each CPU has its own buffer, so records arrive out of order. The recorder therefore writes a
//! mark before each flush. Buffers are written in the order in which they were queued, so when a
//! mark arrives, all that is older than the mark before it has arrived too.

use std::ops::Range;
use std::rc::Rc;

use kmod_shim::freebsd::{Region, Task};
use pmclog_format::{Format, RawRecord, Record};

use super::waits::Wait;

/// A record whose stamp is far ahead, from a CPU whose clock is off, waits for so many marks.
const MAX_MARKS: u64 = 4;

/// What the system said of a process when its record arrived, as it may be gone a moment later.
#[derive(Clone, Default)]
pub enum Sighting {
    #[default]
    Nothing,
    Mappings(Rc<[Region]>),
    Threads(Rc<[Task]>),
}

/// A record on its way to the journal.
#[derive(Clone)]
pub struct Entry {
    pub time: u64,
    pub sighting: Sighting,
    /// A wait is encoded only in its turn, and has no bytes yet.
    pub wait: Option<Rc<Wait>>,
    /// The records that arrived with it, and its place among them.
    bytes: Rc<Vec<u8>>,
    place: Range<usize>,
}

impl Entry {
    /// `raw` lies at its offset in `bytes`.
    pub fn within(bytes: &Rc<Vec<u8>>, raw: &RawRecord<'_>, sighting: Sighting) -> Self {
        let start = raw.offset() as usize;
        let place = start..start + raw.bytes().len();
        Self { time: raw.time(), sighting, wait: None, bytes: bytes.clone(), place }
    }

    pub fn of(record: &Record<'_>, format: Format, sighting: Sighting) -> Option<Self> {
        let mut bytes = Vec::new();
        record.encode(format, &mut bytes).ok()?;
        let place = 0..bytes.len();
        Some(Self { time: record.time, sighting, wait: None, place, bytes: bytes.into() })
    }

    pub fn of_wait(wait: Wait) -> Self {
        let (sighting, bytes, place) = Default::default();
        Self { time: wait.time(), sighting, wait: Some(wait.into()), bytes, place }
    }

    pub fn raw(&self, format: Format) -> Option<RawRecord<'_>> {
        format.frame(&self.bytes[self.place.clone()], 0).ok()
    }
}

#[derive(Default)]
pub struct Order {
    /// With the number of marks before each.
    waiting: Vec<(Entry, u64)>,
    marks: u64,
    last_mark: u64,
}

impl Order {
    pub fn add(&mut self, entry: Entry) {
        self.waiting.push((entry, self.marks));
    }

    /// Takes a mark. Returns the stamp up to which all has now arrived, and those records.
    pub fn mark(&mut self, stamp: u64) -> (u64, impl Iterator<Item = Entry> + use<>) {
        self.marks += 1;
        let until = std::mem::replace(&mut self.last_mark, stamp);
        (until, self.release(until))
    }

    pub fn release(&mut self, until: u64) -> impl Iterator<Item = Entry> + use<> {
        let now = self.marks;
        let is_due =
            |(entry, marks): &mut (Entry, u64)| entry.time <= until || now - *marks > MAX_MARKS;
        let mut due: Vec<_> = self.waiting.extract_if(.., is_due).collect();
        due.sort_by_key(|(entry, _)| entry.time);
        due.into_iter().map(|(entry, _)| entry)
    }
}
