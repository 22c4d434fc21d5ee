//! The recorder's side: gives each sample the labels that its thread had published.

mod drain;
mod history;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use drain::Drain;
use history::History;

use crate::layout::FOLDER;
use crate::system::now;

const DRAIN_INTERVAL: Duration = Duration::from_millis(5);
/// How late a sample may come, beyond the time for which the caller was busy.
const MEMORY: Duration = Duration::from_secs(3);

/// A thread's labels are not known, because the changes around that time were not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lost;

/// Follows the labels of every program that uses this crate and whose file the caller may open.
///
/// When it starts and ends, it removes the files that killed programs of the caller's user left.
#[derive(Debug)]
pub struct Watcher {
    drain: Arc<Mutex<Drain>>,
    /// By process, then oldest first, with the numbers of their files.
    histories: HashMap<i32, Vec<(u64, History)>>,
    /// The histories have all changes before this stamp.
    known_until: u64,
    /// The recent polls, on both clocks.
    polls: VecDeque<(Instant, u64)>,
}

impl Watcher {
    /// `is_owner` tells whether a process runs as a user. Anyone can make a file with its name.
    pub fn new(is_owner: fn(i32, u32) -> bool) -> Self {
        Self::in_folder(FOLDER.as_ref(), is_owner)
    }

    fn in_folder(folder: &Path, is_owner: fn(i32, u32) -> bool) -> Self {
        Self {
            drain: Arc::new(Mutex::new(Drain::new(folder, is_owner))),
            histories: HashMap::new(),
            known_until: 0,
            polls: VecDeque::new(),
        }
    }

    /// Starts a thread that empties the programs' rings every few milliseconds.
    ///
    /// It only copies bytes, so a small share of a crowded CPU is enough for it, however far behind
    /// the caller falls.
    pub fn drain_in_background(&self) -> io::Result<()> {
        let drain = Arc::downgrade(&self.drain);
        let work = move || {
            while let Some(drain) = drain.upgrade() {
                lock(&drain).copy();
                drop(drain);
                thread::sleep(DRAIN_INTERVAL);
            }
        };
        thread::Builder::new().name("labels".into()).spawn(work).map(drop)
    }

    /// Takes in the latest changes, and forgets old ones. Call it after each batch of samples.
    pub fn poll(&mut self) {
        // The batch that has just ended had the samples from before the previous call.
        let previous = self.polls.back().map_or_else(Instant::now, |poll| poll.0);
        let mut horizon = 0;
        while let Some(&(_, stamp)) = self.polls.front().filter(|poll| poll.0 + MEMORY < previous) {
            horizon = stamp;
            self.polls.pop_front();
        }
        self.polls.push_back((Instant::now(), now()));
        self.catch_up();
        self.histories.retain(|_, histories| {
            histories.retain_mut(|(_, history)| history.forget_before(horizon));
            !histories.is_empty()
        });
    }

    /// The keys and values that a thread had at `stamp`.
    pub fn labels_at(
        &mut self,
        pid: i32,
        tid: u32,
        stamp: u64,
    ) -> Result<impl Iterator<Item = (&[u8], &[u8])>, Lost> {
        if self.known_until <= stamp {
            self.catch_up();
        }
        // A process has a history for each program that it has run.
        let mut found = Ok(&[][..]);
        for (_, history) in self.histories.get(&pid).into_iter().flatten() {
            match history.text_at(tid, stamp) {
                Ok([]) => {}
                Ok(text) => return Ok(unpack(text)),
                Err(lost) => found = Err(lost),
            }
        }
        found.map(unpack)
    }

    fn catch_up(&mut self) {
        self.known_until = now();
        let snapshots = lock(&self.drain).take();
        for snapshot in snapshots {
            let histories = self.histories.entry(snapshot.pid).or_default();
            let position = histories.iter().position(|(file, _)| *file == snapshot.file);
            let position = position.unwrap_or_else(|| {
                histories.push((snapshot.file, History::default()));
                histories.len() - 1
            });
            histories[position].1.add(&snapshot);
        }
    }
}

impl Drop for Watcher {
    /// The thread may hold the drain until the process has ended, so this cannot be left to that.
    fn drop(&mut self) {
        lock(&self.drain).close();
    }
}

fn lock(drain: &Mutex<Drain>) -> MutexGuard<'_, Drain> {
    drain.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The keys and values in `text`, which has each behind a byte with its length.
pub fn unpack(mut text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut part = move || {
        let (&length, rest) = text.split_first()?;
        let part;
        (part, text) = rest.split_at_checked(length.into())?;
        Some(part)
    };
    std::iter::from_fn(move || part().zip(part()))
}
