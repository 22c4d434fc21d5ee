//! A wait on its way to the journal, which must hear of it after the mappings of its stacks.

use pmclog_format::extension::SampleWord;

use crate::log::{Absence, Journal, Seen, Stretch};

/// A thread and its stack, innermost first.
pub struct Sighted {
    pub pid: i32,
    pub tid: u32,
    pub stack: Vec<u64>,
    pub is_cut: bool,
}

pub struct Wait {
    pub thread: Sighted,
    pub cpu: u32,
    pub blocked: Stretch,
    pub waker: Option<Sighted>,
    pub runnable: Stretch,
}

impl Wait {
    /// Where it belongs among the records: a waker may exit before the thread is back.
    pub fn time(&self) -> u64 {
        self.blocked.end
    }

    pub fn log(&self, journal: &mut Journal) {
        let mut see = |own: &Sighted| {
            let stack = journal.stack(self.time(), &own.stack, SampleWord::new(0, own.is_cut));
            Seen { pid: own.pid, tid: own.tid, stack }
        };
        let (thread, waker) = (see(&self.thread), self.waker.as_ref().map(see));
        let Self { cpu, blocked, runnable, .. } = *self;
        journal.absence(Absence { thread, cpu, blocked, waker, runnable, labels: Vec::new() });
    }
}
