use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How far the passes over a log have come, for another thread to show.
#[derive(Debug, Default)]
pub struct Progress {
    pass: AtomicU64,
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The passes that have begun.
    pub fn passes(&self) -> u64 {
        self.pass.load(Relaxed)
    }

    /// The bytes that the current pass has read, and those that it will have; 0 for a stream.
    pub fn bytes(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    pub(crate) fn begin(&self, total: u64) {
        self.pass.fetch_add(1, Relaxed);
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }
}
