//! Why an output is refused.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Content, Kind};

/// Why an output cannot be written. Each message names the file, the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Error {
    #[error("will not write {output}: it is the same file as the input, {input}; write elsewhere")]
    IsInput { output: String, input: String },
    #[error(
        "will not write {output}: it is the same file as another output, {other}; \
         give each its own file"
    )]
    IsOtherOutput { output: String, other: String },
    #[error(
        "will not replace {path} with {kind}: it is {content}; \
         choose another name, or remove it first"
    )]
    Holds { path: PathBuf, kind: Kind, content: Content },
    #[error(
        "will not replace {path}: a running recorder or another program has locked it; \
         choose another name, or wait for that to end"
    )]
    Locked { path: PathBuf },
    #[error(
        "will not replace {path}: it cannot be read to tell what it holds ({source}); \
         choose another name, or remove it first"
    )]
    Unreadable { path: PathBuf, source: io::Error },
    #[error(
        "will not write {path}: others may read it, and its mode cannot be changed ({source}); \
         choose another name, or remove it first"
    )]
    NotPrivate { path: PathBuf, source: io::Error },
    #[error("cannot keep the previous log as {path}: that is no regular file; remove it")]
    NotAFile { path: PathBuf },
    #[error("cannot write {path}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error(
        "cannot write a temporary file in {folder}: {source}; \
         make room there, or set TMPDIR to another folder"
    )]
    Temporary { folder: PathBuf, source: io::Error },
}

impl Error {
    /// For a failure to make or fill a file in the system's temporary folder.
    pub fn temporary(source: io::Error) -> Self {
        Self::Temporary { folder: tempfile::env::temp_dir(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Write { path: path.into(), source }
    }
}
