//! Makes any input a file that can be read twice and at any position.

pub mod scan;
mod window;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use pmc_image::{Archive, Compression};
use pmclog_format::{ErrorKind, Preamble};
pub use window::Window;

use crate::{Error, Warning};

const SNIFF_SIZE: u64 = 512;
const COPY_SIZE: usize = 256 << 10;

/// A log, ready to be read. Pipes and compressed input are first copied to a temporary file that
/// has no name, and so cannot be left behind.
#[derive(Debug)]
pub struct LogFile {
    name: String,
    file: File,
    range: Range<u64>,
    pub(crate) archive: Option<Arc<Archive>>,
    pub(crate) warning: Option<Warning>,
}

impl LogFile {
    /// Opens a log or an archive, plain or compressed. `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path == Path::new("-") {
            return Self::from_stream("standard input", io::stdin().lock());
        }
        let name = path.display().to_string();
        Self::from_file(&name, File::open(path).map_err(|cause| Error::new(&name, cause))?)
    }

    /// Takes an open file, pipe or socket. Messages call it `name`.
    pub fn from_file(name: &str, mut file: File) -> Result<Self, Error> {
        let open = || -> Result<Self, ErrorKind> {
            if file.metadata()?.is_file() && file.stream_position()? == 0 {
                let is_plain = Compression::detect(&sniff(&mut file)?).is_none();
                file.rewind()?;
                if is_plain {
                    return Self::from_plain(name, file, None);
                }
            }
            Self::spill(name, file)
        };
        open().map_err(|cause| Error::new(name, cause))
    }

    /// Reads `stream` to its end. Messages call it `name`.
    pub fn from_stream(name: &str, stream: impl Read) -> Result<Self, Error> {
        Self::spill(name, stream).map_err(|cause| Error::new(name, cause))
    }

    fn spill(name: &str, mut stream: impl Read) -> Result<Self, ErrorKind> {
        let prefix = sniff(&mut stream)?;
        let compression = Compression::detect(&prefix);
        let stream = prefix.as_slice().chain(stream);
        let mut stream = match compression {
            Some(method) => method.reader(BufReader::with_capacity(COPY_SIZE, stream)),
            None => Box::new(stream),
        };
        let no_room = |error: io::Error| {
            io::Error::other(format!(
                "cannot keep a copy in a temporary file ({error}); set TMPDIR"
            ))
        };
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let (mut buffer, mut length) = (Vec::with_capacity(COPY_SIZE), 0);
        let warning = loop {
            buffer.clear();
            let outcome = stream.by_ref().take(COPY_SIZE as u64).read_to_end(&mut buffer);
            // An endless stream of something else must not fill the disk.
            if length == 0
                && !Archive::is_tar(&buffer)
                && let Err(error) = Preamble::detect(&buffer)
                && matches!(error.kind, ErrorKind::NotALog(_))
            {
                return Err(error.kind);
            }
            file.write_all(&buffer).map_err(no_room)?;
            length += buffer.len() as u64;
            match outcome {
                Ok(0) => break None,
                Ok(_) => {}
                Err(error) if compression.is_none() || length == 0 => return Err(error.into()),
                Err(error) => break Some(Warning::BadCompression(length, error.to_string())),
            }
        };
        file.rewind()?;
        Self::from_plain(name, file, warning)
    }

    fn from_plain(name: &str, mut file: File, warning: Option<Warning>) -> Result<Self, ErrorKind> {
        let prefix = sniff(&mut file)?;
        let is_archive = Archive::is_tar(&prefix) && Preamble::detect(&prefix).is_err();
        let archive = is_archive.then(|| Archive::open(&file)).transpose()?.map(Arc::new);
        let range = archive.as_ref().map_or(0..file.metadata()?.len(), |a| a.log_range());
        Ok(Self { name: name.into(), file, range, archive, warning })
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
        Cursor { log: self, offset: 0 }
    }

    pub(crate) fn preamble(&self) -> Result<Preamble, Error> {
        let mut window = Window::default();
        let prefix = window.read(self, 0, Preamble::ENOUGH)?;
        Preamble::detect(prefix).map_err(|error| Error::new(&self.name, error.kind))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = self.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (buffer, offset) = (&mut buffer[..length], self.range.start + offset);
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(&self.file, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(&self.file, buffer, offset);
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
