//! Finds the programs' files and copies what is new in them, without looking into it. The files
//! are their programs' to write, so they are read and never mapped.

use std::collections::HashMap;
use std::fs::{DirEntry, File};
use std::io;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::files;
use crate::layout::*;
use crate::system::{now, pid_namespace};

const SEARCH_INTERVAL: Duration = Duration::from_millis(10);
const MAX_PUBLISHERS: usize = 4096;
/// While so many bytes wait to be taken, the rings are left to overrun.
const MAX_WAITING: usize = 256 << 20;

pub type Word = [u8; 8];

/// One look at a file.
#[derive(Debug)]
pub struct Snapshot {
    pub pid: i32,
    /// Tells apart the files that a process has had.
    pub file: u64,
    pub version: Version,
    /// The words that have gone into the ring since the last look, as far as it still has them.
    pub changes: Vec<Word>,
    /// If it had lost some, the stamp of the last look.
    pub overran_since: Option<u64>,
    /// The threads' entries, and stamps from before and after they were read.
    pub current: Vec<Word>,
    pub before: u64,
    pub after: u64,
    pub is_alive: bool,
}

#[derive(Debug)]
pub struct Drain {
    folder: PathBuf,
    is_owner: fn(i32, u32) -> bool,
    namespace: u64,
    /// By inode.
    publishers: HashMap<u64, Publisher>,
    files_opened: u64,
    last_search: Option<Instant>,
    waiting: Vec<Snapshot>,
    waiting_bytes: usize,
    is_closed: bool,
}

#[derive(Debug)]
struct Publisher {
    pid: i32,
    number: u64,
    file: File,
    version: Version,
    /// [`header::WRITTEN`] at the last look.
    read_until: u64,
    last_look: u64,
}

impl Drain {
    pub fn new(folder: &Path, is_owner: fn(i32, u32) -> bool) -> Self {
        files::remove_dead(folder);
        Self {
            folder: folder.into(),
            is_owner,
            namespace: pid_namespace(),
            publishers: HashMap::new(),
            files_opened: 0,
            last_search: None,
            waiting: Vec::new(),
            waiting_bytes: 0,
            is_closed: false,
        }
    }

    /// Looks at each file, and keeps the snapshots for [`Self::take`].
    pub fn copy(&mut self) {
        if !self.is_closed {
            self.look();
        }
    }

    /// All snapshots in order, up to new ones.
    pub fn take(&mut self) -> Vec<Snapshot> {
        self.look();
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting)
    }

    #[cfg(test)]
    pub fn has_looked_since(&self, stamp: u64) -> bool {
        self.waiting.last().is_some_and(|snapshot| snapshot.before > stamp)
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.publishers.clear();
        files::remove_dead(&self.folder);
    }

    fn look(&mut self) {
        if self.last_search.is_none_or(|last| last.elapsed() >= SEARCH_INTERVAL) {
            self.search();
            self.last_search = Some(Instant::now());
        }
        self.publishers.retain(|_, publisher| {
            if self.waiting_bytes >= MAX_WAITING {
                return true;
            }
            let snapshot = publisher.look().unwrap_or_else(|_| publisher.last_snapshot());
            let is_alive = snapshot.is_alive;
            let words = snapshot.changes.len() + snapshot.current.len();
            self.waiting_bytes += size_of::<Snapshot>() + words * size_of::<Word>();
            self.waiting.push(snapshot);
            is_alive
        });
    }

    fn search(&mut self) {
        for (name, entry) in files::list(&self.folder) {
            // Its process id would be another process's here.
            let is_foreign =
                name.namespace != self.namespace && name.namespace != 0 && self.namespace != 0;
            if is_foreign
                || self.publishers.contains_key(&entry.ino())
                || self.publishers.len() >= MAX_PUBLISHERS
            {
                continue;
            }
            if let Some(publisher) = self.open(name.pid, &entry) {
                self.files_opened += 1;
                self.publishers.insert(entry.ino(), publisher);
            }
        }
    }

    fn open(&self, pid: i32, entry: &DirEntry) -> Option<Publisher> {
        let file = files::open(entry).ok()?;
        let found = file.metadata().ok()?;
        if !found.is_file() || found.nlink() != 1 || !(self.is_owner)(pid, found.uid()) {
            return None;
        }
        let header = read_header(&file).ok()?;
        let version = [VERSION_1, VERSION_2].into_iter().find(|version| {
            version.magic == header[header::MAGIC] && version.file_size() as u64 == found.len()
        })?;
        // What was written before the first search is older than any sample.
        let read_until = if self.last_search.is_none() { header[header::WRITTEN] } else { 0 };
        files::is_alive(&file).then(|| Publisher {
            pid,
            number: self.files_opened,
            file,
            version,
            read_until,
            last_look: 0,
        })
    }
}

impl Publisher {
    fn watch(&self, is_watched: bool) -> io::Result<()> {
        self.file.write_all_at(&u64::from(is_watched).to_ne_bytes(), 8 * header::IS_WATCHED as u64)
    }

    fn look(&mut self) -> io::Result<Snapshot> {
        let before = now();
        let header = read_header(&self.file)?;
        if header[header::IS_WATCHED] == 0 {
            self.watch(true)?;
        }
        let threads = header[header::THREADS_USED].min(THREADS as u64) as usize;
        let mut current = vec![Word::default(); threads * WORDS];
        read(&self.file, FIRST_THREAD * WORDS, &mut current)?;
        let after = now();
        let is_alive = files::is_alive(&self.file);
        let changes = self.read_ring()?;
        let last_look = std::mem::replace(&mut self.last_look, before);
        Ok(Snapshot {
            overran_since: (changes.len() == self.version.ring_words).then_some(last_look),
            changes,
            current,
            before,
            after,
            is_alive,
            ..self.last_snapshot()
        })
    }

    /// One that says only that no more will come.
    fn last_snapshot(&self) -> Snapshot {
        let stamp = now();
        Snapshot {
            pid: self.pid,
            file: self.number,
            version: self.version,
            changes: Vec::new(),
            overran_since: None,
            current: Vec::new(),
            before: stamp,
            after: stamp,
            is_alive: false,
        }
    }

    fn read_ring(&mut self) -> io::Result<Vec<Word>> {
        let Version { ring_words, step, .. } = self.version;
        let steps = (ring_words / step) as u64;
        let end = read_header(&self.file)?[header::WRITTEN];
        let count = end.wrapping_sub(self.read_until).min(steps);
        self.read_until = end;
        let first = (end.wrapping_sub(count) % steps) as usize * step;
        let mut words = vec![Word::default(); count as usize * step];
        let before_wrap = words.len().min(ring_words - first);
        let (older, newer) = words.split_at_mut(before_wrap);
        read(&self.file, RING_START + first, older)?;
        read(&self.file, RING_START, newer)?;
        Ok(words)
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        _ = self.watch(false);
    }
}

fn read(file: &File, first: usize, words: &mut [Word]) -> io::Result<()> {
    file.read_exact_at(words.as_flattened_mut(), (first * size_of::<Word>()) as u64)
}

fn read_header(file: &File) -> io::Result<[u64; WORDS]> {
    let mut words = [Word::default(); WORDS];
    read(file, 0, &mut words)?;
    Ok(words.map(u64::from_ne_bytes))
}
