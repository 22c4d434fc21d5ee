//! Joins each wait that the D program records with its waker.

use foldhash::HashMap;

use crate::freebsd::waits::{Sighted, Wait};
use crate::log::Stretch;

/// A waker whose thread never came back is forgotten when there are so many.
const MAX_WAKERS: usize = 1 << 16;

/// A thread, and when it was woken by DTrace's clock.
pub type Waking = (u32, u64);

#[derive(Clone, Copy)]
pub struct Times {
    /// When the thread became runnable.
    pub since: u64,
    /// Each a length and a weight.
    pub blocked: [u64; 2],
    pub runnable: [u64; 2],
}

#[derive(Default)]
pub struct Absences {
    wakers: HashMap<Waking, Sighted>,
    /// With whether each has already waited a pass for its waker.
    waits: Vec<(Waking, Wait, bool)>,
}

impl Absences {
    pub fn add_waker(&mut self, waking: Waking, waker: Sighted) {
        if self.wakers.len() == MAX_WAKERS {
            self.wakers.clear();
        }
        self.wakers.insert(waking, waker);
    }

    /// `stamp` converts from DTrace's clock.
    pub fn add_wait(
        &mut self,
        thread: Sighted,
        cpu: u16,
        times: Times,
        stamp: impl Fn(u64) -> u64,
    ) {
        let stretch = |end, [length, weight]: [u64; 2]| Stretch { end: stamp(end), length, weight };
        let waking = (thread.tid, times.since);
        let wait = Wait {
            thread,
            cpu: cpu.into(),
            blocked: stretch(times.since, times.blocked),
            waker: None,
            runnable: stretch(times.since + times.runnable[0], times.runnable),
        };
        self.waits.push((waking, wait, false));
    }

    /// Ends a pass. A waker's CPU may have been read just before the waking, and the wait's after.
    pub fn take(&mut self) -> impl Iterator<Item = Wait> {
        let is_due = |(waking, wait, is_late): &mut (Waking, Wait, bool)| {
            wait.waker = self.wakers.remove(waking);
            let was_woken = wait.blocked.weight > 0 && wait.runnable.weight > 0;
            wait.waker.is_some() || !was_woken || std::mem::replace(is_late, true)
        };
        self.waits.extract_if(.., is_due).map(|(_, wait, _)| wait)
    }
}
