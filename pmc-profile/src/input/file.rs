//! Makes any input a file that can be read twice and at any position.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use pmc_image::{Archive, Compression};
use pmclog_format::Preamble;

use crate::error::{Cause, Error, Warning};
use crate::limits::Limit;
use crate::progress::Progress;

const SNIFF_SIZE: u64 = 512;
const COPY_SIZE: usize = 256 << 10;

/// Tells by its start whether an input is in a format that can be read.
type Test = fn(&[u8]) -> bool;

/// An input, ready to be read. Pipes and compressed input are first copied to a temporary file that
/// has no name, and so cannot be left behind.
#[derive(Clone, Debug)]
pub struct LogFile {
    pub(crate) name: String,
    file: Arc<File>,
    range: Range<u64>,
    pub(crate) archive: Option<Arc<Archive>>,
    pub(crate) warning: Option<Warning>,
    pub(crate) progress: Arc<Progress>,
}

impl LogFile {
    /// Opens a file, plain or compressed. `-` is standard input.
    pub(crate) fn open(
        path: &Path,
        is_known: Test,
        progress: &Arc<Progress>,
    ) -> Result<Self, Error> {
        if path == Path::new("-") {
            let name = "standard input";
            return Self::spill(name, io::stdin().lock(), is_known, progress)
                .map_err(|cause| Error::new(name, cause));
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|cause| Error::new(&name, cause))?;
        Self::from_file(&name, file, is_known, progress)
    }

    /// Takes an open file, pipe or socket. Messages call it `name`.
    pub(crate) fn from_file(
        name: &str,
        mut file: File,
        is_known: Test,
        progress: &Arc<Progress>,
    ) -> Result<Self, Error> {
        let open = || -> Result<Self, Cause> {
            if file.metadata()?.is_file() && file.stream_position()? == 0 {
                let is_plain = Compression::detect(&sniff(&mut file)?).is_none();
                file.rewind()?;
                if is_plain {
                    return Self::from_plain(name, file, progress);
                }
            }
            Self::spill(name, file, is_known, progress)
        };
        open().map_err(|cause| Error::new(name, cause))
    }

    /// The same input in another form.
    pub(crate) fn replaced_by(&self, file: File) -> Result<Self, Cause> {
        let replacement = Self::from_plain(&self.name, file, &self.progress)?;
        Ok(Self { warning: self.warning.clone(), ..replacement })
    }

    fn spill(
        name: &str,
        mut stream: impl Read,
        is_known: Test,
        progress: &Arc<Progress>,
    ) -> Result<Self, Cause> {
        let prefix = sniff(&mut stream)?;
        let (compression, packed) = (Compression::detect(&prefix), Cell::new(0));
        let stream = Counted(prefix.as_slice().chain(stream), &packed);
        let mut stream = match compression {
            Some(method) => method.reader(BufReader::with_capacity(COPY_SIZE, stream)),
            None => Box::new(stream),
        };
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let (mut buffer, mut length) = (Vec::with_capacity(COPY_SIZE), 0);
        progress.begin(0);
        let warning = loop {
            buffer.clear();
            let outcome = stream.by_ref().take(COPY_SIZE as u64).read_to_end(&mut buffer);
            // An endless stream of something else must not fill the disk.
            if length == 0 && !is_known(&buffer) {
                Preamble::detect(&buffer).map_err(|error| error.kind)?;
            }
            file.write_all(&buffer).map_err(no_room)?;
            length += buffer.len() as u64;
            progress.advance(buffer.len() as u64);
            Limit::expansion(packed.get()).check(length)?;
            match outcome {
                Ok(0) => break None,
                Ok(_) => {}
                Err(error) if compression.is_none() || length == 0 => return Err(error.into()),
                Err(error) => break Some(Warning::BadCompression(length, error.to_string())),
            }
        };
        file.rewind()?;
        Ok(Self { warning, ..Self::from_plain(name, file, progress)? })
    }

    fn from_plain(name: &str, mut file: File, progress: &Arc<Progress>) -> Result<Self, Cause> {
        let prefix = sniff(&mut file)?;
        let is_archive = Archive::is_tar(&prefix) && Preamble::detect(&prefix).is_err();
        let archive = is_archive.then(|| Archive::open(&file)).transpose()?.map(Arc::new);
        let range = archive.as_ref().map_or(0..file.metadata()?.len(), |a| a.log_range());
        let (name, file, progress) = (name.into(), file.into(), progress.clone());
        Ok(Self { name, file, range, archive, warning: None, progress })
    }

    /// Ends the log at `offset`, and returns what follows.
    pub(crate) fn split_off(&mut self, offset: u64) -> Self {
        let rest = self.range.start + offset..self.range.end;
        self.range.end = rest.start;
        Self { range: rest, warning: self.warning.take(), ..self.clone() }
    }

    /// This log with those that follow it in its file, up to the end of `last`.
    pub fn through(&self, last: &Self) -> Self {
        Self { range: self.range.start..last.range.end.max(self.range.end), ..self.clone() }
    }

    pub(crate) fn begin_pass(&self) {
        self.progress.begin(self.size());
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of the log in bytes, uncompressed.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The log's bytes from the start, uncompressed.
    pub fn reader(&self) -> impl Read {
        self.reader_from(0)
    }

    pub(crate) fn reader_from(&self, offset: u64) -> impl Read {
        Cursor { log: self, offset }
    }

    /// Enough of its start to tell its format.
    pub(crate) fn prefix(&self) -> Result<Vec<u8>, Error> {
        let mut prefix = Vec::new();
        let outcome = self.reader().take(COPY_SIZE as u64).read_to_end(&mut prefix);
        outcome.map(|_| prefix).map_err(|cause| Error::new(&self.name, cause))
    }

    pub(crate) fn preamble(&self) -> Result<Preamble, Error> {
        let mut prefix = Vec::new();
        let outcome = self.reader().take(Preamble::ENOUGH as u64).read_to_end(&mut prefix);
        outcome.map_err(|cause| Error::new(&self.name, cause))?;
        Preamble::detect(&prefix).map_err(|error| Error::new(&self.name, error.kind))
    }

    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = self.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (buffer, offset) = (&mut buffer[..length], self.range.start + offset.min(self.size()));
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(&*self.file, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, offset);
    }
}

fn sniff(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut prefix = Vec::new();
    stream.take(SNIFF_SIZE).read_to_end(&mut prefix).map(|_| prefix)
}

struct Cursor<'a> {
    log: &'a LogFile,
    offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.log.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

/// Blames the temporary folder, as the input is not at fault.
pub fn no_room(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot write a temporary file in {}: {error}; \
         make room there, or set TMPDIR to another folder",
        tempfile::env::temp_dir().display()
    ))
}

/// Adds up the bytes that pass.
struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.set(self.1.get() + count as u64))
    }
}
