//! Copies records to the journal in time order, and adds what they lack.

use std::rc::Rc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use kmod_shim::freebsd::{System, Task};
use pmclog_format::extension::{Capture, EventInfo, SampleWord, WaitDetail};
use pmclog_format::{
    Body, CallChain, CpuType, Exec, Fork, Format, Initialize, KERNEL_PID, Kind, PmcFlags, PmcId,
    RawRecord, Record, Records, ThreadCreate,
};

use super::code::Code;
use super::order::{Entry, Order, Sighting};
use super::user_callers::{Callers, UserCallers};
use super::waits::Wait;
use super::{number, stamps_per_second};
use crate::log::Journal;

pub struct Transcript {
    system: Rc<dyn System>,
    pub format: Format,
    cpus: Vec<u32>,
    events: HashMap<PmcId, EventInfo>,
    pub code: Code,
    order: Order,
    pub user_callers: UserCallers,
    /// The names that have been logged, by process and thread; `None` if records bring them.
    thread_names: Option<HashMap<i32, HashMap<u32, Vec<u8>>>>,
    /// Samples before this stamp are of the recorder's preparations.
    pub beginning: u64,
    /// The stamp up to which all records have arrived.
    pub horizon: u64,
    /// The stamp of the last record in the journal.
    pub time: u64,
    pub is_closed: bool,
    pub has_waits: bool,
    /// The counters that have had a sample.
    pub sampled: HashSet<PmcId>,
}

impl Transcript {
    /// `tells_lives` says whether records bring the names of threads and the exits of processes.
    pub fn new(system: Rc<dyn System>, format: Format, cpus: Vec<u32>, tells_lives: bool) -> Self {
        let ticks = number(&*system, "kern.hz").unwrap_or(1000);
        Self {
            code: Code::new(system.clone()),
            user_callers: UserCallers::new(format, stamps_per_second(&*system), ticks),
            system,
            format,
            cpus,
            events: HashMap::default(),
            order: Order::default(),
            thread_names: (!tells_lives).then(HashMap::default),
            beginning: u64::MAX,
            horizon: 0,
            time: 0,
            is_closed: false,
            has_waits: false,
            sampled: HashSet::default(),
        }
    }

    pub fn name_event(&mut self, info: EventInfo) {
        self.events.insert(info.pmc, info);
    }

    /// Takes whole records of hwpmc's.
    pub fn receive(&mut self, bytes: Vec<u8>, journal: &mut Journal) {
        let (bytes, mut sightings) = (Rc::new(bytes), HashMap::default());
        for raw in Records::new(self.format, &bytes, 0).flatten() {
            let subject = match raw.kind() {
                Kind::CallChain => raw
                    .call_chain()
                    .filter(|_| self.thread_names.is_some())
                    .map(|chain| (chain.pid, false)),
                _ => match raw.decode().map(|record| record.body) {
                    Ok(Body::MapIn(map)) => Some((map.pid, true)),
                    Ok(Body::Exec(exec)) => Some((exec.pid, true)),
                    Ok(body) if self.take_at_once(raw.time(), &body, journal) => continue,
                    _ => None,
                },
            };
            let look = |&(pid, wants_mappings): &(i32, bool)| match pid {
                KERNEL_PID => Sighting::Mappings(self.system.kernel_files().into()),
                _ if wants_mappings => Sighting::Mappings(self.system.mappings(pid).into()),
                _ => Sighting::Threads(self.system.threads(pid).into()),
            };
            let sighting = subject.map(|key| sightings.entry(key).or_insert_with_key(look).clone());
            self.order.add(Entry::within(&bytes, &raw, sighting.unwrap_or_default()));
        }
    }

    /// Takes a record that hwpmc did not write.
    pub fn add(&mut self, record: &Record<'_>, sighting: Sighting) {
        if let Some(entry) = Entry::of(record, self.format, sighting) {
            self.order.add(entry);
        }
    }

    /// The same for many samples, encoded.
    pub fn add_samples(&mut self, bytes: Vec<u8>) {
        let bytes = Rc::new(bytes);
        for raw in Records::new(self.format, &bytes, 0).flatten() {
            self.order.add(Entry::within(&bytes, &raw, Sighting::Nothing));
        }
    }

    pub fn add_wait(&mut self, wait: Wait) {
        self.order.add(Entry::of_wait(wait));
    }

    /// False for a record that has its place in time.
    fn take_at_once(&mut self, time: u64, body: &Body<'_>, journal: &mut Journal) -> bool {
        match body {
            Body::Initialize(start) => self.begin(time, start.clone(), journal),
            Body::Allocate(counter) => {
                let flags = PmcFlags(counter.flags.0 & !PmcFlags::TABLE_EVENT.0);
                // A second counter has no place in the log.
                if let Some(info) = self.events.remove(&counter.pmc) {
                    journal.counter(time, (counter.event, flags), info);
                }
            }
            Body::Attach(attach) => return self.user_callers.is_second(attach.pmc),
            Body::Detach(detach) => return self.user_callers.is_second(detach.pmc),
            Body::UserData(_) => self.mark(time, journal),
            // The journal writes its own, after the names.
            Body::CloseLog => self.is_closed = true,
            _ => return false,
        }
        true
    }

    /// Begins a log to which hwpmc gives nothing.
    pub fn begin_alone(&mut self, journal: &mut Journal) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (seconds, rest) = (now.as_secs(), now.subsec_nanos().into());
        let start = Initialize::new(self.format.version, CpuType::GENERIC, 0, seconds, rest, b"");
        self.begin(self.system.stamp(), start, journal);
    }

    fn begin(&mut self, time: u64, mut start: Initialize<'_>, journal: &mut Journal) {
        // The kernel gives it only on x86.
        if start.tsc_frequency == 0 {
            start.tsc_frequency = stamps_per_second(&*self.system);
        }
        journal.record(time, Body::Initialize(start));
        let mut capture = Capture::default();
        capture.system = "FreeBSD".into();
        capture.cpus = self.cpus.clone();
        capture.page_size = self.code.page_size().bytes();
        capture.max_depth = super::max_depth(&*self.system) as u32;
        capture.sample_words = true;
        capture.waits = if self.has_waits { WaitDetail::Wakers } else { WaitDetail::Nothing };
        journal.capture(time, capture);
        self.time = time;
    }

    /// Takes the stamp of a flush whose records are still to come.
    pub fn mark(&mut self, stamp: u64, journal: &mut Journal) {
        let (until, due) = self.order.mark(stamp);
        self.pass(due, until, journal);
        self.code.roots.catch_up(self.time);
        self.code.release_files(self.thread_names.is_none(), journal);
    }

    pub fn finish(&mut self, journal: &mut Journal) {
        let rest = self.order.release(u64::MAX);
        self.pass(rest, u64::MAX, journal);
    }

    fn pass(&mut self, due: impl Iterator<Item = Entry>, until: u64, journal: &mut Journal) {
        self.horizon = until;
        due.for_each(|entry| self.user_callers.push(entry));
        self.user_callers.advance(until);
        while let Some((entry, callers)) = self.user_callers.pop(until) {
            entry.wait.iter().for_each(|wait| wait.log(journal));
            let Some(raw) = entry.raw(self.format) else { continue };
            match raw.call_chain() {
                Some(_) if entry.time < self.beginning => {}
                Some(chain) => self.log_sample(&raw, chain, (&entry.sighting, callers), journal),
                None => self.log_change(&raw, &entry.sighting, journal),
            }
            self.time = self.time.max(entry.time);
        }
    }

    fn log_sample(
        &mut self,
        raw: &RawRecord<'_>,
        chain: CallChain<'_>,
        (sighting, callers): (&Sighting, Callers),
        journal: &mut Journal,
    ) {
        if let Sighting::Threads(threads) = sighting
            && let Some(thread) = threads.iter().find(|thread| thread.tid == chain.tid)
        {
            self.name_thread(raw.time(), thread, journal);
        }
        self.sampled.insert(chain.pmc);
        journal.note_sample(raw.time(), (chain.pid, chain.tid), 0, Vec::new());
        if let Callers::Found(callers) = &callers {
            let stack: Vec<_> = chain.words.iter().chain(callers.iter().copied()).collect();
            let whole = CallChain::new(chain.pid, chain.tid, chain.pmc, chain.cpu(), false, &stack);
            return journal.record(raw.time(), Body::CallChain(whole));
        }
        journal.copy_sample(raw.bytes(), SampleWord::new(0, matches!(callers, Callers::Missing)));
    }

    fn log_change(&mut self, raw: &RawRecord<'_>, sighting: &Sighting, journal: &mut Journal) {
        let Ok(record) = raw.decode() else { return journal.copy(raw.bytes()) };
        if let Some(names) = &mut self.thread_names
            && let Body::Exec(Exec { pid, .. }) | Body::Fork(Fork { child: pid, .. }) = &record.body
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
            let created = ThreadCreate::new(thread.tid, thread.pid, 0, name);
            journal.record(time, Body::ThreadCreate(created));
        }
    }
}
