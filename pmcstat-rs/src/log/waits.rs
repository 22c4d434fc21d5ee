//! Logs waits, and each distinct stack of theirs once.

use pmclog_format::extension::{Extension, SampleWord, Stack, Wait};

use super::{Journal, Labels};

/// A thread, and the id of the stack that it was in; 0 for none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub pid: i32,
    pub tid: u32,
    pub stack: u64,
}

/// A time in one state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    /// The stamp at which it ended.
    pub end: u64,
    /// In nanoseconds.
    pub length: u64,
    /// What it stands for; 0 if it was thinned out.
    pub weight: u64,
}

/// A thread's time from leaving a CPU to its return.
#[derive(Default)]
pub struct Absence {
    pub thread: Seen,
    pub cpu: u32,
    pub blocked: Stretch,
    pub waker: Option<Seen>,
    pub runnable: Stretch,
    /// Those that were read from its memory.
    pub labels: Labels,
}

impl Journal {
    /// The id of a stack, innermost first, that ends as `word` says.
    pub fn stack(&mut self, time: u64, addresses: &[u64], word: SampleWord) -> u64 {
        let mut stack = Stack::default();
        stack.addresses = addresses.into();
        (stack.is_cut, stack.has_copy_ended) = (word.is_stack_cut(), word.has_copy_ended());
        self.stacks.id(stack, time, self.format, &mut self.batch.bytes).unwrap_or(0)
    }

    pub fn absence(&mut self, absence: Absence) {
        let Absence { thread, cpu, blocked, waker, runnable, labels } = absence;
        let mut wait = Wait::default();
        (wait.pid, wait.tid, wait.stack, wait.cpu) = (thread.pid, thread.tid, thread.stack, cpu);
        let end = blocked.end.max(runnable.end);
        wait.label_set = self.label_set(end, (thread.pid, thread.tid), labels);
        for (stretch, waker, is_runnable) in [(blocked, waker, false), (runnable, None, true)] {
            let Seen { pid, tid, stack } = waker.unwrap_or_default();
            (wait.waker_pid, wait.waker_tid, wait.waker_stack) = (pid, tid, stack);
            (wait.length, wait.weight, wait.is_runnable) =
                (stretch.length, stretch.weight, is_runnable);
            if stretch.weight > 0 && stretch.length > 0 {
                self.extension(stretch.end, &Extension::Wait(wait.clone()));
            }
        }
    }
}
