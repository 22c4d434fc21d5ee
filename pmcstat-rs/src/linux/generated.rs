//! Names the code that a process generates, from its jitdump and its `/tmp/perf-PID.map`.
//!
//! Both grow as the process runs, so they are read at the end of a log or segment.

use std::fs::{File, Metadata};
use std::io::{BufReader, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use kmod_shim::os;
use pmc_image::{ElfAddress, Generated};
use pmclog_format::extension::Symbol;

use super::procfs;
use crate::log::{FILE_CLOCK_LAG, NameSource};

const MAX_PERF_MAP: u64 = 1 << 30;

/// Set once the process has mapped one.
pub type JitDump = OnceLock<File>;

pub struct GeneratedNames {
    jitdump: Arc<JitDump>,
    /// The process's own `/tmp`, held open as it may be a container's.
    folder: Option<File>,
    map_name: String,
    /// The process's user; `None` if it had exited before that could be learnt.
    owner: Option<u32>,
    /// A map that was last written before this is another process's.
    since: Option<SystemTime>,
    /// Stamps, and the map's length at each.
    growth: Vec<(u64, u64)>,
}

impl GeneratedNames {
    /// The process generated no code before `since`.
    pub fn new(pid: i32, since: Option<SystemTime>, jitdump: Arc<JitDump>) -> Self {
        let open =
            |path: &str| File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path);
        let mut names = Self {
            jitdump,
            folder: open(&format!("/proc/{pid}/root/tmp")).or_else(|_| open("/tmp")).ok(),
            map_name: format!("perf-{}.map", procfs::own_pid(pid).unwrap_or(pid)),
            owner: procfs::owner(pid),
            since: since.map(|time| time - FILE_CLOCK_LAG),
            growth: Vec::new(),
        };
        names.note_growth();
        names
    }

    /// For the log, so that a reader too refuses an older map.
    pub fn unix_nanoseconds(&self) -> u64 {
        let since = self.since.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        since.map_or(0, |time| time.as_nanos() as u64)
    }

    /// Anyone can put a file or a link in `/tmp`, so only the process's user's or ours is read.
    fn open_map(&self) -> Option<(File, Metadata)> {
        let path = format!("/proc/self/fd/{}/{}", self.folder.as_ref()?.as_raw_fd(), self.map_name);
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
        let metadata = file.metadata().ok()?;
        let is_trusted = [self.owner, Some(os::user_id())].contains(&Some(metadata.uid()))
            && metadata.nlink() == 1;
        (metadata.is_file() && is_trusted && metadata.modified().ok() >= self.since)
            .then_some((file, metadata))
    }

    fn note_growth(&mut self) {
        let length = self.open_map().map_or(0, |(_, metadata)| metadata.len());
        // A map that has shrunk was written anew.
        self.growth.retain(|&(_, earlier)| earlier <= length);
        if self.growth.iter().rev().take(2).filter(|mark| mark.1 == length).count() == 2 {
            self.growth.pop();
        }
        self.growth.push((os::monotonic_nanoseconds(), length));
    }

    fn read_map(&self) -> Option<Vec<Generated>> {
        let mut text = Vec::new();
        self.open_map()?.0.take(MAX_PERF_MAP).read_to_end(&mut text).ok()?;
        Some(Generated::from_perf_map(&text, &self.growth))
    }
}

impl NameSource for GeneratedNames {
    fn functions_at(&mut self, addresses: &[ElfAddress], is_last: bool) -> Option<Vec<Symbol>> {
        self.note_growth();
        is_last.then_some(())?;
        let mut functions = self.read_map().unwrap_or_default();
        if let Some(mut file) = self.jitdump.get()
            && file.rewind().is_ok()
        {
            let dumped = Generated::from_jitdump(BufReader::new(file));
            // Its times are exact, but its end may still be in the runtime's buffer.
            let end = dumped.iter().map(|function| function.since).max().unwrap_or(0);
            functions.retain(|function| function.since == 0 || function.since > end);
            functions.extend(dumped);
        }
        let mut addresses = addresses.to_vec();
        addresses.sort_unstable();
        let is_sampled = |function: &Generated| {
            let next =
                addresses.get(addresses.partition_point(|address| address.0 < function.start));
            next.is_some_and(|address| address.0 - function.start < function.size)
        };
        let symbol = |Generated { start, size, name, since }| {
            let mut symbol = Symbol::default();
            (symbol.address, symbol.size, symbol.name, symbol.since) = (start, size, name, since);
            symbol
        };
        Some(functions.into_iter().filter(is_sampled).map(symbol).collect())
    }
}
