//! Makes any input a file that can be read twice and at any position.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use pmc_image::{Archive, Compression};
use pmclog_format::Preamble;

use super::decoder::is_known;
use super::packing;
use crate::error::{Cause, Error, Warning};
use crate::limits::Limit;
use crate::progress::Progress;

const SNIFF_SIZE: u64 = 512;
const COPY_SIZE: usize = 256 << 10;
/// The first file in a folder of `perf record --threads` or `--kcore`.
const PERF_DATA: &str = "data";

/// An input, ready to be read. Pipes and compressed input are first copied to a temporary file that
/// has no name, and so cannot be left behind.
#[derive(Clone, Debug)]
pub struct LogFile {
    pub(crate) name: String,
    /// Its files back to back, each with the position at which it starts.
    files: Vec<(u64, Arc<File>)>,
    range: Range<u64>,
    /// The folder in which perf keeps the rest of it.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) archive: Option<Arc<Archive>>,
    pub(crate) warning: Option<Warning>,
    pub(crate) progress: Arc<Progress>,
}

impl LogFile {
    /// Opens a file, plain or compressed. `-` is standard input.
    pub(crate) fn open(path: &Path, progress: &Arc<Progress>) -> Result<Self, Error> {
        if path == Path::new("-") {
            let name = "standard input";
            let spilled = Self::spill(name, io::stdin().lock(), progress);
            return spilled.and_then(Self::unpacked).map_err(|cause| Error::new(name, cause));
        }
        let (name, inside) = (path.display().to_string(), path.join(PERF_DATA));
        let path = if inside.is_file() { &inside } else { path };
        let file = File::open(path).map_err(|cause| Error::new(&name, cause))?;
        let folder = path.ends_with(PERF_DATA).then(|| path.with_file_name("."));
        Ok(Self { folder, ..Self::from_file(&name, file, progress)? })
    }

    /// Takes an open file, pipe or socket. Messages call it `name`.
    pub(crate) fn from_file(
        name: &str,
        mut file: File,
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
            Self::spill(name, file, progress)
        };
        open().and_then(Self::unpacked).map_err(|cause| Error::new(name, cause))
    }

    /// The same input in another form.
    pub(crate) fn replaced_by(&self, file: File) -> Result<Self, Cause> {
        let replacement = Self::from_plain(&self.name, file, &self.progress)?;
        Ok(Self { warning: self.warning.clone(), ..replacement })
    }

    /// The log of an archive, or the one file of another tar file.
    fn unpacked(mut self) -> Result<Self, Cause> {
        let prefix = sniff(&mut self.reader())?;
        packing::refuse_unknown(&prefix)?;
        if !Archive::is_tar(&prefix) || Preamble::detect(&prefix).is_ok() {
            return Ok(self);
        }
        let Some(range) = packing::only_file_in_tar(&self.files[0].1)? else {
            let archive = Archive::open(&self.files[0].1)?;
            return Ok(Self { range: archive.log_range(), archive: Some(archive.into()), ..self });
        };
        self.range = range;
        if Compression::detect(&sniff(&mut self.reader())?).is_none() {
            return Ok(self);
        }
        let inner = Self::spill(&self.name, self.reader(), &self.progress)?;
        Ok(Self { warning: self.warning.or(inner.warning), ..inner })
    }

    fn spill(name: &str, mut stream: impl Read, progress: &Arc<Progress>) -> Result<Self, Cause> {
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
                packing::refuse_unknown(&buffer)?;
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
        Ok(Self { warning, ..Self::from_plain(name, file, progress)? })
    }

    fn from_plain(name: &str, file: File, progress: &Arc<Progress>) -> Result<Self, Cause> {
        let (name, range, progress) = (name.into(), 0..file.metadata()?.len(), progress.clone());
        let (files, (folder, archive, warning)) = (vec![(0, file.into())], Default::default());
        Ok(Self { name, files, range, folder, archive, warning, progress })
    }

    /// Lets the bytes of `file` follow its own, and returns their offsets.
    pub(crate) fn append(&mut self, file: File) -> io::Result<Range<u64>> {
        let (start, length) = (self.size(), file.metadata()?.len());
        self.files.push((self.range.end, file.into()));
        self.range.end += length;
        Ok(start..self.size())
    }

    /// When its file was created, and when it was last written.
    pub(crate) fn lifetime(&self) -> Option<(SystemTime, SystemTime)> {
        let metadata = self.files[0].1.metadata().ok()?;
        metadata.created().ok().zip(metadata.modified().ok())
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
        let at = self.range.start + offset.min(self.size());
        let next = self.files.partition_point(|(start, _)| *start <= at);
        let end = self.files.get(next).map_or(self.range.end, |(start, _)| *start);
        let length = (end - at).min(buffer.len() as u64) as usize;
        let (start, file) = &self.files[next - 1];
        let (buffer, offset) = (&mut buffer[..length], at - start);
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(&**file, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(&**file, buffer, offset);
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
