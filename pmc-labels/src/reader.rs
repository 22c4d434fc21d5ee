//! The recorder's side. The files are their programs' to write, so they are read and never mapped.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use crate::layout::*;
use crate::system::now;

const SEARCH_INTERVAL: Duration = Duration::from_millis(10);
/// A sample must be asked about within this time.
const MEMORY: Duration = Duration::from_secs(3);
const MAX_PUBLISHERS: usize = 4096;
/// For each thread.
const MAX_SPANS: usize = 1 << 18;

/// Follows the labels of every program that uses this crate and whose file the caller may open.
#[derive(Debug)]
pub struct Watcher {
    /// By process, then oldest first.
    publishers: HashMap<i32, Vec<Publisher>>,
    is_owner: fn(i32, u32) -> bool,
    last_search: Option<Instant>,
    /// The recent polls, on both clocks.
    polls: VecDeque<(Instant, u64)>,
}

/// The stamps between which a thread is known to have had some labels.
#[derive(Debug)]
struct Span {
    number: u64,
    tid: u32,
    stamps: std::ops::Range<u64>,
    text: Box<[u8]>,
}

#[derive(Debug)]
struct Publisher {
    file: File,
    inode: u64,
    changes_read: u64,
    /// By the position of a thread's entry.
    spans: Vec<VecDeque<Span>>,
    position_of: HashMap<u32, usize>,
    ended: Option<u64>,
}

impl Watcher {
    /// `is_owner` tells whether a process runs as a user. Anyone can make a file with its name.
    pub fn new(is_owner: fn(i32, u32) -> bool) -> Self {
        Self { publishers: HashMap::new(), is_owner, last_search: None, polls: VecDeque::new() }
    }

    /// Takes the changes since the last call. A ring holds 8,192, so call it every few milliseconds.
    pub fn poll(&mut self) {
        if self.last_search.is_none_or(|last| last.elapsed() >= SEARCH_INTERVAL) {
            self.last_search = Some(Instant::now());
            self.search();
        }
        let mut horizon = 0;
        while let Some(&(_, stamp)) = self.polls.front().filter(|poll| poll.0.elapsed() > MEMORY) {
            horizon = stamp;
            self.polls.pop_front();
        }
        self.polls.push_back((Instant::now(), now()));
        self.publishers.retain(|_, publishers| {
            publishers.retain_mut(|publisher| {
                publisher.poll(horizon).is_ok()
                    && publisher.ended.is_none_or(|ended| ended >= horizon)
            });
            !publishers.is_empty()
        });
    }

    /// The keys and values that a thread had at `stamp`. None, if a change around then was lost.
    pub fn labels_at(
        &mut self,
        pid: i32,
        tid: u32,
        stamp: u64,
    ) -> impl Iterator<Item = (&[u8], &[u8])> {
        if self.publishers.contains_key(&pid)
            && self.polls.back().is_none_or(|poll| poll.1 <= stamp)
        {
            self.poll();
        }
        let span = self.publishers.get(&pid).into_iter().flatten().find_map(|publisher| {
            let spans = &publisher.spans[*publisher.position_of.get(&tid)?];
            let span =
                &spans[spans.partition_point(|span| span.stamps.start <= stamp).checked_sub(1)?];
            (span.tid == tid && span.stamps.contains(&stamp)).then_some(span)
        });
        unpack(span.map_or(&[], |span| &span.text))
    }

    fn search(&mut self) {
        for entry in fs::read_dir(FOLDER).into_iter().flatten().flatten() {
            let pid =
                entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
            let is_known = |pid: &i32| {
                self.publishers
                    .get(pid)
                    .into_iter()
                    .flatten()
                    .any(|known| known.inode == entry.ino())
            };
            let Some(pid) =
                pid.filter(|pid| !is_known(pid) && self.publishers.len() < MAX_PUBLISHERS)
            else {
                continue;
            };
            if let Some(publisher) = Publisher::open(&entry, |user| (self.is_owner)(pid, user)) {
                self.publishers.entry(pid).or_default().push(publisher);
            }
        }
    }
}

impl Publisher {
    fn open(entry: &fs::DirEntry, is_owner: impl Fn(u32) -> bool) -> Option<Self> {
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        let file = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(entry.path())
            .ok()?;
        let is_fit = |found: &fs::Metadata| {
            found.is_file()
                && found.nlink() == 1
                && found.len() == SIZE as u64
                && is_owner(found.uid())
        };
        file.metadata().ok().filter(is_fit)?;
        let header = read(&file, 0, 1).ok()?[0];
        (header[header::MAGIC] == MAGIC && is_alive(&file)).then(|| Self {
            file,
            inode: entry.ino(),
            changes_read: header[header::CHANGES],
            spans: Vec::new(),
            position_of: HashMap::new(),
            ended: None,
        })
    }

    fn watch(&self, is_watched: bool) -> io::Result<()> {
        self.file.write_all_at(&u64::from(is_watched).to_ne_bytes(), 8 * header::IS_WATCHED as u64)
    }

    /// Forgets what ended before `horizon`.
    fn poll(&mut self, horizon: u64) -> io::Result<()> {
        if self.ended.is_some() {
            return Ok(());
        }
        let (before, header) = (now(), read(&self.file, 0, 1)?[0]);
        if header[header::IS_WATCHED] == 0 {
            self.watch(true)?;
        }
        let current = read(
            &self.file,
            FIRST_THREAD,
            header[header::THREADS_USED].min(THREADS as u64) as usize,
        )?;
        let (after, is_alive) = (now(), is_alive(&self.file));

        let end = read(&self.file, 0, 1)?[0][header::CHANGES];
        let count = end
            .wrapping_sub(std::mem::replace(&mut self.changes_read, end))
            .min(RING as u64) as usize;
        let first = end.wrapping_sub(count as u64) as usize % RING;
        let before_wrap = count.min(RING - first);
        for words in [
            read(&self.file, FIRST_CHANGE + first, before_wrap)?,
            read(&self.file, FIRST_CHANGE, count - before_wrap)?,
        ]
        .concat()
        {
            self.add(&words, words[entry::STAMP], None);
        }
        // These give the labels of threads that seldom change, and show that no change was missed.
        current.iter().filter(|_| is_alive).for_each(|words| self.add(words, after, Some(before)));
        self.ended = (!is_alive).then_some(after);

        for spans in &mut self.spans {
            let old = spans
                .iter()
                .take(spans.len().saturating_sub(1))
                .take_while(|span| span.stamps.end < horizon)
                .count();
            spans.drain(..old.max(spans.len().saturating_sub(MAX_SPANS)));
        }
        if self.position_of.len() > 4 * THREADS {
            let owners =
                self.spans.iter().zip(0..).flat_map(|(spans, position)| {
                    spans.iter().map(move |span| (span.tid, position))
                });
            self.position_of = owners.collect();
        }
        Ok(())
    }

    /// Takes an entry that holds from `since`. With `still`, it was its thread's latest at that stamp.
    fn add(&mut self, words: &[u64; WORDS], since: u64, still: Option<u64>) {
        let (number, owner) = (words[entry::NUMBER], words[entry::OWNER]);
        let (tid, position, words) =
            (owner as u32, usize::from((owner >> 32) as u16), &words[..used_words(owner)]);
        if checksum(words) != words[entry::CHECKSUM] || position >= THREADS {
            return;
        }
        self.spans.resize_with(self.spans.len().max(position + 1), VecDeque::new);
        let (spans, mut since) = (&mut self.spans[position], since);
        if let Some(last) = spans.back_mut() {
            since = since.max(last.stamps.start);
            match (number.saturating_sub(last.number), still) {
                (0, Some(still)) if number == last.number => return last.stamps.end = still,
                (0, _) => return,
                (1, None) => last.stamps.end = since,
                _ => {}
            }
        }
        let text = words[entry::TEXT..]
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .take((owner >> 48) as usize);
        spans.push_back(Span { number, tid, stamps: since..since, text: text.collect() });
        self.position_of.insert(tid, position);
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        _ = self.watch(false);
    }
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

fn is_alive(file: &File) -> bool {
    file.try_lock_shared().and_then(|()| file.unlock().map_err(fs::TryLockError::Error)).is_err()
}

fn read(file: &File, first: usize, count: usize) -> io::Result<Vec<[u64; WORDS]>> {
    let mut entries = vec![[[0; 8]; WORDS]; count];
    file.read_exact_at(entries.as_flattened_mut().as_flattened_mut(), (first * ENTRY_SIZE) as u64)?;
    Ok(entries.into_iter().map(|entry| entry.map(u64::from_ne_bytes)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stamp_has_its_labels_and_an_overrun_has_none() {
        let (pid, tid) = (std::process::id().cast_signed(), crate::system::thread_id());
        let change = |value: &str| (crate::set(&[("n", value)]), now()).1;
        let unwatched = change("unwatched");
        let mut watcher = Watcher::new(|pid, _| pid.cast_unsigned() == std::process::id());
        watcher.poll();
        let stamps = [now(), change("a"), change("bb")];
        watcher.poll();
        let flood: Vec<_> = (0..RING + 100).map(|index| change(&index.to_string())).collect();
        assert!(!crate::set(&[("long", &"x".repeat(TEXT_SIZE))]));
        let refused = now();

        let mut at = |stamp| {
            watcher
                .labels_at(pid, tid, stamp)
                .map(|label| String::from_utf8_lossy(label.1).into_owned())
                .collect::<String>()
        };
        assert_eq!(at(refused), "");
        assert_eq!(
            [at(unwatched), at(stamps[0]), at(stamps[1]), at(stamps[2])],
            ["", "unwatched", "a", "bb"]
        );
        assert_eq!([at(flood[0]), at(flood[100]), at(flood[200])], ["", "", "200"]);
    }
}
