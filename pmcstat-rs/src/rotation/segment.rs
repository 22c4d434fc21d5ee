//! Encodes one segment. It tells of a process, a mapping or an image just before the first sample
//! that needs it, so that it stands alone, and whatever is never sampled takes no room.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use pmclog_format::extension::{Extension, SampleNote};
use pmclog_format::{
    Body, CallChain, Exec, Format, KERNEL_PID, MapIn, MapOut, PmcId, ProcessCreate, RawRecord,
    Record, ThreadCreate,
};
use rangemap::RangeSet;

use super::ledger::{Ledger, Placed, Process};

/// Where a record's header has its stamp.
const STAMP: Range<usize> = 8..16;

/// What the segment has said of a process.
#[derive(Default)]
struct Told {
    life: u64,
    name: Vec<u8>,
    threads: HashMap<u32, Vec<u8>>,
    addresses: RangeSet<u64>,
}

pub struct Segment {
    format: Format,
    /// Its records that have not been taken away.
    pub bytes: Vec<u8>,
    /// The stamp of its latest sample. All else takes that, and is ordered by its place.
    time: u64,
    processes: HashMap<i32, Told>,
    images: HashSet<u32>,
    label_sets: HashSet<u64>,
}

impl Segment {
    pub fn new(format: Format, time: u64) -> Self {
        let (bytes, processes, images, label_sets) = Default::default();
        Self { format, bytes, time, processes, images, label_sets }
    }

    pub fn record(&mut self, body: Body<'_>) {
        // The same was encoded once before.
        _ = Record::new(self.time, body).encode(self.format, &mut self.bytes);
    }

    pub fn extension(&mut self, extension: &Extension) {
        _ = extension.encode(self.time, self.format, &mut self.bytes);
    }

    /// Adds a record with the segment's present stamp.
    pub fn copy(&mut self, record: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(record);
        if !self.format.is_old() {
            self.bytes[start..][STAMP].copy_from_slice(&self.time.to_ne_bytes());
        }
    }

    pub fn close(&mut self, time: u64) {
        self.time = self.time.max(time);
        self.record(Body::CloseLog);
    }

    pub fn sample(
        &mut self,
        raw: &RawRecord<'_>,
        chain: &CallChain<'_>,
        note: SampleNote,
        ledger: &Ledger,
    ) {
        self.time = self.time.max(raw.time());
        for pid in [KERNEL_PID, chain.pid] {
            let Some(process) = ledger.process(pid) else { continue };
            self.tell_of_process(pid, process, ledger);
            // A return address may lie just beyond its mapping.
            for address in chain.addresses().iter().flat_map(|own| [own, own.wrapping_sub(1)]) {
                if let Some((range, placed)) = process.mappings.get_key_value(&address) {
                    self.tell_of_mapping(pid, range, placed, ledger);
                }
            }
        }
        if let Some(process) = ledger.process(chain.pid) {
            self.tell_of_thread(chain, ledger.thread_name(chain.tid, process));
        }
        if let Some(set) = ledger.label_sets.get(&note.label_set)
            && self.label_sets.insert(note.label_set)
        {
            self.extension(set);
        }
        if note != SampleNote::default() {
            self.extension(&Extension::SampleNote(note));
        }
        self.copy(raw.bytes());
    }

    /// Takes back what it has said of these addresses.
    pub fn unmap(&mut self, pid: i32, range: Range<u64>) {
        let told = self.processes.get_mut(&pid).filter(|_| !range.is_empty());
        if let Some(told) = told.filter(|told| told.addresses.overlaps(&range)) {
            told.addresses.remove(range.clone());
            self.record(Body::MapOut(MapOut::new(pid, range.start, range.end)));
        }
    }

    pub fn has_image(&self, id: u32) -> bool {
        self.images.contains(&id)
    }

    /// False if the image is no longer known.
    pub fn tell_of_image(&mut self, id: u32, ledger: &Ledger) -> bool {
        if let Some(facts) = ledger.images.get(&id)
            && self.images.insert(id)
        {
            facts.iter().for_each(|fact| self.extension(fact));
        }
        self.has_image(id)
    }

    fn tell_of_process(&mut self, pid: i32, process: &Process, ledger: &Ledger) {
        if self.processes.get(&pid).is_none_or(|told| told.life != process.life) {
            if self.processes.insert(pid, Told { life: process.life, ..Told::default() }).is_some()
            {
                self.record(Body::SystemExit(pid));
            }
            if let Some((addresses, path)) = process.exec.as_deref() {
                self.record(Body::Exec(Exec::new(pid, PmcId::NONE, *addresses, path)));
            }
            self.tell_of_unbounded(pid, ledger);
        }
        let told = self.processes.entry(pid).or_default();
        if told.name != process.name {
            told.name.clone_from(&process.name);
            self.record(Body::ProcessCreate(ProcessCreate::new(pid, process.flags, &process.name)));
        }
    }

    /// No sample shows that it needs a mapping of unknown length.
    pub fn tell_of_unbounded(&mut self, pid: i32, ledger: &Ledger) {
        let is_told =
            |own: &&Process| self.processes.get(&pid).is_some_and(|told| told.life == own.life);
        let all =
            ledger.process(pid).filter(is_told).into_iter().flat_map(|own| own.mappings.iter());
        for (range, placed) in all.filter(|(_, placed)| placed.mapping.length == 0) {
            self.tell_of_mapping(pid, range, placed, ledger);
        }
    }

    fn tell_of_thread(&mut self, chain: &CallChain<'_>, name: &[u8]) {
        let threads = &mut self.processes.entry(chain.pid).or_default().threads;
        // Another process may have had this id in between, so even no name is told.
        if threads.get(&chain.tid).is_none_or(|told| told != name) {
            threads.insert(chain.tid, name.into());
            self.record(Body::ThreadCreate(ThreadCreate::new(chain.tid, chain.pid, 0, name)));
        }
    }

    fn tell_of_mapping(&mut self, pid: i32, range: &Range<u64>, placed: &Placed, ledger: &Ledger) {
        let told = &mut self.processes.entry(pid).or_default().addresses;
        if told.contains(&range.start) {
            return;
        }
        told.insert(range.clone());
        if !self.tell_of_image(placed.mapping.image, ledger) {
            return;
        }
        if let Some((page_shift, start, path)) = &placed.map_in {
            self.record(Body::MapIn(MapIn::new(pid, *page_shift, *start, path)));
        }
        let mut mapping = placed.part(range);
        mapping.pid = pid;
        self.extension(&Extension::Mapping(mapping));
    }
}
