//! The files of the segments: how they are made, and which are removed.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, GzBuilder};
use pmc_output::segments;

use super::Keep;
use crate::failure::{Doing, Result, Status};

/// The comment in a segment's gzip header, without which `--keep` leaves a file alone.
const MARK: &str = "pmcstat-rs segment";
/// How much a killed recorder may lose, and how much a crash of the machine.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const SYNC_INTERVAL: Duration = Duration::from_secs(5);

pub struct Folder {
    pub path: PathBuf,
    /// Locked.
    handle: File,
    host: String,
    keep: Keep,
}

impl Folder {
    pub fn open(path: &Path, keep: Keep) -> Result<Self> {
        let name = path.display();
        if path.exists() && !path.is_dir() {
            return Err(
                Status::Usage.because(format!("--rotate needs a folder, and {name} is a file"))
            );
        }
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        let handle =
            made.and_then(|()| File::open(path)).doing(format_args!("make the folder {name}"))?;
        if let Err(TryLockError::WouldBlock) = handle.try_lock() {
            return Err(Status::System
                .because(format!("another recorder writes to {name}; give another folder")));
        }
        match tempfile::tempfile_in(path) {
            Err(error) if is_lack_of_room(&error) => {}
            outcome => drop(outcome.doing(format_args!("write in {name}"))?),
        }
        let host = segments::plain_host(&kmod_shim::os::names().host);
        Ok(Self { path: path.into(), handle, host, keep })
    }

    /// A segment gets its name only once `head` is on the disk, so that each is a log.
    pub fn create(&self, start: Duration, head: &[u8]) -> io::Result<SegmentFile> {
        let hidden = tempfile::Builder::new().prefix(".segment").tempfile_in(&self.path)?;
        let packer = GzBuilder::new()
            .comment(MARK)
            .write(hidden.as_file().try_clone()?, Compression::best());
        let mut file = SegmentFile {
            packer,
            flushed: Instant::now(),
            synced: Instant::now(),
            is_dirty: false,
        };
        file.packer.write_all(head)?;
        file.packer.flush()?;
        hidden.as_file().sync_data()?;
        // Two may be asked for in one millisecond, and the clock may be set back.
        let names =
            (0..1000).map(|late| segments::name(start + Duration::from_millis(late), &self.host));
        let path = names.map(|name| self.path.join(name)).find(|path| !path.exists());
        hidden.persist(path.ok_or(io::ErrorKind::AlreadyExists)?)?;
        // Some file systems refuse this for a folder.
        _ = self.handle.sync_all();
        Ok(file)
    }

    /// Removes this host's oldest segments, as far as `--keep` asks at the Unix time `now`.
    pub fn prune(&self, now: Duration) -> io::Result<()> {
        let Keep { time, bytes } = self.keep;
        if time.is_none() && bytes.is_none() {
            return Ok(());
        }
        let (mut total, mut outcome) = (0, Ok(()));
        for segment in
            segments::list(&self.path)?.0.iter().rev().filter(|own| own.host == self.host)
        {
            if bytes.is_some() {
                total += segment.path.symlink_metadata().map_or(0, |metadata| metadata.len());
            }
            let Some(end) = segment.next else { continue };
            let is_old = time.is_some_and(|time| now.saturating_sub(end) >= time);
            if (is_old || bytes.is_some_and(|bytes| total > bytes)) && self.is_ours(segment) {
                outcome = outcome.and(fs::remove_file(&segment.path));
            }
        }
        outcome
    }

    fn is_ours(&self, segment: &segments::Segment) -> bool {
        let has_mark = |file| {
            let unpacker = GzDecoder::new(BufReader::new(file));
            unpacker.header().and_then(|header| header.comment()) == Some(MARK.as_bytes())
        };
        segment.path.ends_with(segments::name(segment.start, &self.host))
            && segment.path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
            && File::open(&segment.path).is_ok_and(has_mark)
    }
}

fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// One gzip stream, all of which can be read up to its last flush.
pub struct SegmentFile {
    packer: GzEncoder<File>,
    flushed: Instant,
    synced: Instant,
    is_dirty: bool,
}

impl SegmentFile {
    /// Returns whether all so far has reached the file.
    pub fn write(&mut self, records: &[u8]) -> io::Result<bool> {
        self.packer.write_all(records)?;
        self.is_dirty |= !records.is_empty();
        if self.is_dirty && self.flushed.elapsed() >= FLUSH_INTERVAL {
            self.packer.flush()?;
            (self.flushed, self.is_dirty) = (Instant::now(), false);
        }
        if self.synced < self.flushed && self.synced.elapsed() >= SYNC_INTERVAL {
            self.packer.get_ref().sync_data()?;
            self.synced = Instant::now();
        }
        Ok(!self.is_dirty)
    }

    pub fn finish(mut self, records: &[u8]) -> io::Result<()> {
        self.packer.write_all(records)?;
        self.packer.finish()?.sync_data()
    }
}
