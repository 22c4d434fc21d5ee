//! What an existing file holds, and what may replace it.

use std::fmt;
use std::fs::{File, TryLockError};
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use pmc_image::{Archive, Compression};
use pmclog_format::{ErrorKind, Preamble};

use crate::Error;

/// Enough for a tar header, and for a log's first record.
const PREFIX_SIZE: u64 = 512;
/// A compressed stream that gives nothing in so many bytes is not one of ours.
const MAX_PACKED_SIZE: u64 = 16 << 20;

const FORMAT_SUFFIXES: &str = "avif bmp bz2 csv gif gz htm html jpeg jpg json jsonl ndjson parquet \
    pdf pmclog png svg tgz tsv webp xlsx xz yaml zip zst";

/// Whether a name that ends in this suffix, in lower case, promises more than plain text.
pub fn names_format(suffix: &str) -> bool {
    FORMAT_SUFFIXES.split(' ').any(|known| known == suffix)
}

/// What an output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Anything that can be made again from a log. It replaces no log and no ELF file.
    Report,
    /// A pmclog. It replaces only a pmclog or an empty file.
    Log,
    /// A log with its files. It replaces only an archive or an empty file.
    Archive,
}

/// What a file holds, after any decompression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Content {
    Empty,
    Log,
    Archive,
    /// Any other tar file. It may be an archive that was unpacked and packed again.
    Tar,
    PerfData,
    Elf,
    Other,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Report => "a report",
            Self::Log => "a log",
            Self::Archive => "an archive",
        })
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "empty",
            Self::Log => "a log",
            Self::Archive => "an archive of a log",
            Self::Tar => "a tar file",
            Self::PerfData => "a perf.data file",
            Self::Elf => "a program or library (ELF)",
            Self::Other => "some other kind of file",
        })
    }
}

impl Kind {
    fn may_replace(self, content: Content) -> bool {
        matches!(
            (self, content),
            (_, Content::Empty)
                | (Self::Report, Content::Other)
                | (Self::Log, Content::Log)
                | (Self::Archive, Content::Archive)
        )
    }
}

/// Fails unless `path` is absent, or a file that `kind` may replace and that nobody has locked.
pub fn check_path(path: &Path, kind: Kind) -> Result<(), Error> {
    let file = match File::open(path) {
        Ok(file) => file,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(source) => return Err(Error::Unreadable { path: path.into(), source }),
    };
    refuse_if_locked(file.try_lock_shared(), path)?;
    check_file(&file, path, kind)
}

/// A file system without locks is no reason to refuse.
pub fn refuse_if_locked(attempt: Result<(), TryLockError>, path: &Path) -> Result<(), Error> {
    match attempt {
        Err(TryLockError::WouldBlock) => Err(Error::Locked { path: path.into() }),
        _ => Ok(()),
    }
}

/// Fails unless `kind` may replace what `file` holds. Messages call the file `path`.
pub fn check_file(file: &File, path: &Path, kind: Kind) -> Result<(), Error> {
    match identify(file) {
        Ok(content) if kind.may_replace(content) => Ok(()),
        Ok(content) => Err(Error::Holds { path: path.into(), kind, content }),
        Err(source) => Err(Error::Unreadable { path: path.into(), source }),
    }
}

fn identify(mut file: &File) -> io::Result<Content> {
    let mut prefix = Vec::new();
    file.take(PREFIX_SIZE).read_to_end(&mut prefix)?;
    if prefix.is_empty() {
        return Ok(Content::Empty);
    }
    if let Some(method) = Compression::detect(&prefix) {
        file.rewind()?;
        prefix.clear();
        let unpacked = method.reader(BufReader::new(file.take(MAX_PACKED_SIZE)));
        let outcome = unpacked.take(PREFIX_SIZE).read_to_end(&mut prefix);
        // A stream that was cut short is still told by its start.
        if prefix.is_empty() {
            outcome?;
        }
    }
    Ok(by_prefix(&prefix))
}

fn by_prefix(prefix: &[u8]) -> Content {
    if prefix.starts_with(b"\x7fELF") {
        Content::Elf
    } else if prefix.starts_with(b"PERFILE2") || prefix.starts_with(b"2ELIFREP") {
        Content::PerfData
    } else if is_log(prefix) {
        Content::Log
    } else if Archive::starts_with_log(prefix) {
        Content::Archive
    } else if Archive::is_tar(prefix) {
        Content::Tar
    } else {
        Content::Other
    }
}

/// A log that is damaged, or newer than this program, is still a log.
fn is_log(prefix: &[u8]) -> bool {
    // The magic number of `pmc record` is four letters, with which a text may start too.
    prefix.contains(&0)
        && !Preamble::detect(prefix).is_err_and(|error| matches!(error.kind, ErrorKind::NotALog(_)))
}
