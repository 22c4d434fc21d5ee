//! Gets hwpmc to count new threads.
//!
//! The kernel loads a process's counters when a thread returns to a CPU, but not when it first
//! runs. One that keeps its CPU would never be counted, so it is taken off it for a moment.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

use super::process_events::ProcessEvents;
use super::{Native, System};
use crate::hwpmc::Hwpmc;

/// Nothing reports a new thread, so they are looked for.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// That takes at most this part of the time.
const PART: u32 = 100;
/// A child is reported a little before it runs.
const START: Duration = Duration::from_micros(200);

/// It ends with the last of the processes.
pub fn watch(pids: &[i32], with_children: bool) -> io::Result<()> {
    let notes = libc::NOTE_EXIT | if with_children { libc::NOTE_TRACK } else { 0 };
    let events = ProcessEvents::new(pids, notes)?;
    // The threads of each that have been dealt with.
    let mut known: HashMap<_, _> = pids.iter().map(|&pid| (pid, HashSet::new())).collect();
    let work = move || -> Option<()> {
        let (hwpmc, mut next) = (Native.hwpmc().ok()?, Instant::now());
        while !known.is_empty() {
            for (pid, notes) in
                events.wait(Some(next.saturating_duration_since(Instant::now()))).ok()?
            {
                if notes & libc::NOTE_EXIT != 0 {
                    known.remove(&pid);
                } else if notes & libc::NOTE_CHILD != 0 {
                    std::thread::sleep(START);
                    interrupt_new(&hwpmc, pid, known.entry(pid).or_default());
                }
            }
            let start = Instant::now();
            if start >= next {
                known.iter_mut().for_each(|(&pid, tids)| interrupt_new(&hwpmc, pid, tids));
                next = Instant::now()
                    + SHORTEST_INTERVAL.max(start.elapsed() * PART).min(SHORTEST_INTERVAL * PART);
            }
        }
        Some(())
    };
    std::thread::Builder::new().spawn(work).map(drop)
}

fn interrupt_new(hwpmc: &Hwpmc, pid: i32, known: &mut HashSet<u32>) {
    let threads = Native.threads(pid);
    // To list a CPU's counters, the driver runs there ahead of any other thread.
    let is_done = threads.iter().filter(|thread| {
        known.contains(&thread.tid) || thread.cpu.is_some_and(|cpu| hwpmc.rows(cpu).is_ok())
    });
    *known = is_done.map(|thread| thread.tid).collect();
}
