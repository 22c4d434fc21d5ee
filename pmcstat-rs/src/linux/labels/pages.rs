//! Brings in the pages of labels that the eBPF program could not read.
//!
//! An interrupt cannot wait for a page, and a program may never touch a constant text to which it
//! only points. A read from outside maps the page in the program as its own read would.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use foldhash::HashSet;

/// A wild pointer fails at every sample, so within this time a place is tried once, and only so
/// many places are.
const INTERVAL: Duration = Duration::from_millis(100);
const MAX_PLACES: usize = 256;

#[derive(Default)]
pub struct Pages {
    tried: HashSet<(i32, u64)>,
    since: Option<Instant>,
}

impl Pages {
    /// `size` is at most a page.
    pub fn bring_in(&mut self, pid: i32, address: u64, size: u64) {
        if self.since.is_none_or(|since| since.elapsed() >= INTERVAL) {
            self.since = Some(Instant::now());
            self.tried.clear();
        }
        if self.tried.len() < MAX_PLACES
            && self.tried.insert((pid, address))
            && let Ok(memory) = File::open(format!("/proc/{pid}/mem"))
        {
            for byte in [address, address.saturating_add(size.saturating_sub(1))] {
                _ = memory.read_at(&mut [0], byte);
            }
        }
    }
}
