//! Where the files of a process may be that has another root, and is gone already.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::procfs;

/// Looking at every process takes a while.
const LIFETIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Roots(RefCell<Option<(Instant, Vec<PathBuf>)>>);

impl Roots {
    /// Its own root while it runs. After that those of all others, as a container outlives most of
    /// its processes.
    pub fn possible_for(&self, pid: i32) -> Vec<PathBuf> {
        if procfs::has_memory(pid) {
            return vec![root_of(pid)];
        }
        let mut known = self.0.borrow_mut();
        known.take_if(|(time, _)| time.elapsed() > LIFETIME);
        known.get_or_insert_with(|| (Instant::now(), other_roots())).1.clone()
    }
}

pub fn root_of(pid: i32) -> PathBuf {
    format!("/proc/{pid}/root").into()
}

/// Each through its oldest process.
fn other_roots() -> Vec<PathBuf> {
    let key = |pid: i32| {
        let (root, mounts) =
            (root_of(pid).metadata().ok()?, std::fs::read_link(format!("/proc/{pid}/ns/mnt")).ok());
        Some((root.dev(), root.ino(), mounts))
    };
    let pids = procfs::pids().into_iter().rev();
    let mut roots: BTreeMap<_, _> =
        pids.filter_map(|pid| Some((key(pid)?, root_of(pid)))).collect();
    key(std::process::id().cast_signed()).and_then(|own| roots.remove(&own));
    roots.into_values().collect()
}
