//! Where a view's result goes, and in what form.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Why a view failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log could not be read.
    #[error(transparent)]
    Log(#[from] pmc_profile::Error),
    /// The result could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// The input lacks what the view needs.
    #[error("{0}")]
    Lacking(String),
}

/// The form of a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all, and docs would clutter --help")]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

/// How a view is to be written.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// The form.
    pub format: Format,
    /// The columns of the terminal, to which long names are shortened; `None` leaves them whole.
    pub width: Option<usize>,
}

/// A file that appears under its name only when it is whole.
#[derive(Debug)]
pub struct OutputFile {
    sink: BufWriter<File>,
    /// The temporary file and its final name. A device or pipe is written directly.
    staged: Option<(NamedTempFile, PathBuf)>,
}

impl OutputFile {
    /// Starts a file that will replace `path`. Only its owner can read a private one.
    pub fn create(path: &Path, is_private: bool) -> io::Result<Self> {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let existing = path.metadata().ok();
        if path.starts_with("/dev") && path != target
            || existing.as_ref().is_some_and(|m| !m.is_file())
        {
            return Ok(Self { sink: BufWriter::new(File::create(path)?), staged: None });
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(match is_private {
            true => 0o600,
            false => 0o666,
        }));
        if let Some(existing) = existing.filter(|_| !is_private) {
            builder.permissions(existing.permissions());
        }
        let folder =
            target.parent().filter(|folder| *folder != Path::new("")).unwrap_or(".".as_ref());
        // The error would name the temporary file, which means nothing to the user.
        let file = builder.prefix(".pmc-").tempfile_in(folder).map_err(|error| error.kind())?;
        let sink = BufWriter::with_capacity(64 << 10, file.as_file().try_clone()?);
        Ok(Self { sink, staged: Some((file, target)) })
    }

    /// Puts the file in place. If it is dropped instead, what was there stays.
    pub fn commit(mut self) -> io::Result<()> {
        self.sink.flush()?;
        self.staged
            .map_or(Ok(()), |(file, target)| file.persist(target).map(drop).map_err(Into::into))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
