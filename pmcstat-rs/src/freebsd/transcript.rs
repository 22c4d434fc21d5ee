//! Copies hwpmc's records to the journal in time order, and adds what they lack.
//!
//! Each CPU has its own buffer, so records arrive out of order. The recorder therefore writes a
//! mark before each flush. Buffers are written in the order in which they were queued, so when a
//! mark arrives, all that is older than the mark before it has arrived too.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use kmod_shim::freebsd::{Region, System, Task};
use pmclog_format::extension::{Capture, EventInfo, Extension};
use pmclog_format::{Body, Format, KERNEL_PID, Kind, PmcId, RawRecord, Record, ThreadCreate};

use super::code::Code;
use super::number;
use super::pipe::LogPipe;
use crate::failure::Result;
use crate::log::Journal;

/// A record whose stamp is far ahead, from a CPU whose clock is off, waits for so many marks.
const MAX_MARKS: usize = 4;

/// What the system said of a process when its record arrived, as it may be gone a moment later.
#[derive(Clone)]
enum Sighting {
    Nothing,
    Mappings(Rc<[Region]>),
    Threads(Rc<[Task]>),
}

struct Waiting {
    time: u64,
    /// Where it lies among all the bytes that have arrived.
    place: Range<usize>,
    sighting: Sighting,
}

pub struct Transcript {
    system: Rc<dyn System>,
    format: Format,
    cpus: Vec<u32>,
    events: HashMap<PmcId, EventInfo>,
    code: Code,
    /// The names that have been logged, by process and thread; `None` if the kernel logs them.
    thread_names: Option<HashMap<i32, HashMap<u32, Vec<u8>>>>,
    waiting: Vec<Waiting>,
    bytes: Vec<u8>,
    dropped_bytes: usize,
    /// The stamp of each recent mark, and the bytes that had arrived before it.
    marks: VecDeque<(u64, usize)>,
    /// The stamp of the last record in the journal.
    time: Option<u64>,
    is_closed: bool,
}

impl Transcript {
    pub fn new(
        system: Rc<dyn System>,
        format: Format,
        cpus: Vec<u32>,
        names_threads: bool,
    ) -> Self {
        Self {
            code: Code::new(system.clone()),
            system,
            format,
            cpus,
            events: HashMap::default(),
            thread_names: names_threads.then(HashMap::default),
            waiting: Vec::new(),
            bytes: Vec::new(),
            dropped_bytes: 0,
            marks: VecDeque::new(),
            time: None,
            is_closed: false,
        }
    }

    pub fn name_event(&mut self, info: EventInfo) {
        self.events.insert(info.pmc, info);
    }

    pub fn has_started(&self) -> bool {
        self.time.is_some()
    }

    pub fn time(&self) -> u64 {
        self.time.unwrap_or(0)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Takes what comes within `timeout`. False if nothing did.
    pub fn receive(
        &mut self,
        pipe: &mut LogPipe,
        timeout: Duration,
        journal: &mut Journal,
    ) -> Result<bool> {
        let mut sightings = HashMap::default();
        pipe.take(timeout, |raw| self.arrive(raw, &mut sightings, journal))
    }

    pub fn finish(&mut self, journal: &mut Journal) {
        self.release(u64::MAX, 0, journal);
    }

    fn arrive(
        &mut self,
        raw: &RawRecord<'_>,
        sightings: &mut HashMap<(i32, bool), Sighting>,
        journal: &mut Journal,
    ) {
        let body = || raw.decode().map(|record| record.body);
        let arrived = self.dropped_bytes + self.bytes.len();
        let subject = match raw.kind() {
            Kind::Initialize | Kind::Allocate | Kind::AllocateDynamic => {
                return self.describe(raw, journal);
            }
            // The journal writes its own, after the names.
            Kind::CloseLog => return self.is_closed = true,
            Kind::UserData => {
                let previous = self.marks.back().map_or(0, |mark| mark.0);
                self.marks.push_back((raw.time(), arrived));
                let overdue =
                    (self.marks.len() > MAX_MARKS).then(|| self.marks.pop_front()).flatten();
                self.release(previous, overdue.map_or(0, |mark| mark.1), journal);
                // Like the names of threads, exits are logged only in system-wide sampling.
                return self.code.release_files(self.thread_names.is_none(), journal);
            }
            Kind::CallChain => raw
                .call_chain()
                .filter(|_| self.thread_names.is_some())
                .map(|chain| (chain.pid, false)),
            _ => match body() {
                Ok(Body::MapIn(map)) => Some((map.pid, true)),
                Ok(Body::Exec(exec)) => Some((exec.pid, true)),
                _ => None,
            },
        };
        let look = |&(pid, wants_mappings): &(i32, bool)| match pid {
            KERNEL_PID => Sighting::Mappings(self.system.kernel_files().into()),
            _ if wants_mappings => Sighting::Mappings(self.system.mappings(pid).into()),
            _ => Sighting::Threads(self.system.threads(pid).into()),
        };
        let sighting = subject
            .map_or(Sighting::Nothing, |key| sightings.entry(key).or_insert_with_key(look).clone());
        self.bytes.extend_from_slice(raw.bytes());
        self.waiting.push(Waiting {
            time: raw.time(),
            place: arrived..arrived + raw.bytes().len(),
            sighting,
        });
    }

    /// Logs a record that holds for the whole log, with its extension.
    fn describe(&mut self, raw: &RawRecord<'_>, journal: &mut Journal) {
        let time = raw.time();
        journal.copy(raw.bytes());
        if let Ok(Body::Allocate(counter)) = raw.decode().map(|record| record.body) {
            let event = self.events.remove(&counter.pmc).map(Extension::Event);
            return event.into_iter().for_each(|event| journal.extension(time, &event));
        }
        let mut capture = Capture::default();
        (capture.system, capture.cpus) = ("FreeBSD".into(), self.cpus.clone());
        capture.page_size = self.code.page_size().bytes();
        capture.max_depth = number(&*self.system, "kern.hwpmc.callchaindepth").unwrap_or(0) as u32;
        journal.capture(time, capture);
        self.time = Some(time);
    }

    /// Logs the records up to the stamp `until`, and those among the first `overdue` bytes.
    fn release(&mut self, until: u64, overdue: usize, journal: &mut Journal) {
        let is_due = |record: &mut Waiting| record.time <= until || record.place.start < overdue;
        let mut due: Vec<_> = self.waiting.extract_if(.., is_due).collect();
        due.sort_by_key(|record| record.time);
        let (mut bytes, base) = (std::mem::take(&mut self.bytes), self.dropped_bytes);
        for Waiting { time, place, sighting } in due {
            if let Ok(raw) = self.format.frame(&bytes[place.start - base..], 0) {
                self.log(&raw, &sighting, journal);
                self.time = self.time.max(Some(time));
            }
        }
        let unneeded = self.waiting.first().map_or(bytes.len(), |first| first.place.start - base);
        bytes.drain(..unneeded);
        (self.bytes, self.dropped_bytes) = (bytes, base + unneeded);
    }

    fn log(&mut self, raw: &RawRecord<'_>, sighting: &Sighting, journal: &mut Journal) {
        if let Some(chain) = raw.call_chain() {
            if let Sighting::Threads(threads) = sighting {
                let thread = threads.iter().find(|thread| thread.tid == chain.tid);
                thread.into_iter().for_each(|thread| self.name_thread(raw.time(), thread, journal));
            }
            journal.note_sample(raw.time(), (chain.pid, chain.tid), 0, Vec::new());
            return journal.copy(raw.bytes());
        }
        let Ok(record) = raw.decode() else { return journal.copy(raw.bytes()) };
        if let (
            Some(names),
            Body::Exec(pmclog_format::Exec { pid, .. })
            | Body::Fork(pmclog_format::Fork { child: pid, .. }),
        ) = (&mut self.thread_names, &record.body)
        {
            names.remove(pid);
        }
        let regions = if let Sighting::Mappings(regions) = sighting { &regions[..] } else { &[] };
        self.code.log(record, regions, journal);
    }

    /// hwpmc names threads only in system-wide sampling.
    fn name_thread(&mut self, time: u64, thread: &Task, journal: &mut Journal) {
        let Some(names) = &mut self.thread_names else { return };
        // A thread without a name of its own has its process's, which the log knows at any time.
        let name =
            if thread.thread_name == thread.process_name { &[] } else { &thread.thread_name[..] };
        let logged = names.entry(thread.pid).or_default().entry(thread.tid).or_default();
        if logged != name {
            *logged = name.to_vec();
            journal.write(&Record::new(
                time,
                Body::ThreadCreate(ThreadCreate::new(thread.tid, thread.pid, 0, name)),
            ));
        }
    }
}
