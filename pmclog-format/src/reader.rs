//! Walks the records of a log in memory or from a stream.

use std::io::{self, Read};

use crate::{Error, ErrorKind, Format, Preamble, RawRecord};

/// A whole log in memory.
#[derive(Clone, Debug)]
pub struct Log<'a> {
    bytes: &'a [u8],
    preamble: Preamble,
}

impl<'a> Log<'a> {
    /// Recognises the format. The records are read only when asked for.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let prefix = &bytes[..bytes.len().min(Preamble::ENOUGH)];
        Ok(Self { bytes, preamble: Preamble::detect(prefix)? })
    }

    /// The format, and the container if there is one.
    pub fn preamble(&self) -> &Preamble {
        &self.preamble
    }

    /// The records in file order, to the end of the input.
    pub fn records(&self) -> Records<'a> {
        let start = self.preamble.records_start;
        Records::new(self.preamble.format, &self.bytes[start as usize..], start)
    }
}

/// An iterator over records that lie back to back. It ends after its first error.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    format: Format,
    rest: &'a [u8],
    offset: u64,
}

impl<'a> Records<'a> {
    /// Walks `bytes`, which begin with a record and lie at `offset` in their log.
    pub fn new(format: Format, bytes: &'a [u8], offset: u64) -> Self {
        Self { format, rest: bytes, offset }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<RawRecord<'a>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let record = self.format.frame(self.rest, self.offset);
        let length = record.as_ref().map_or(self.rest.len(), |raw| raw.bytes.len());
        self.rest = &self.rest[length..];
        self.offset += length as u64;
        Some(record)
    }
}

/// Reads records from a pipe, socket or file as they arrive, in bounded memory.
///
/// ```no_run
/// let mut reader = pmclog_format::Reader::new(std::io::stdin())?;
/// while let Some(raw) = reader.next_record()? {
///     println!("{}", raw.kind().name());
/// }
/// # Ok::<(), pmclog_format::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader<R> {
    input: Buffered<R>,
    preamble: Preamble,
}

impl<R: Read> Reader<R> {
    /// Reads until the format is known.
    pub fn new(source: R) -> Result<Self, Error> {
        let mut input = Buffered { source, bytes: Vec::new(), start: 0, end: 0, offset: 0 };
        let preamble = loop {
            let has_more = input.end < Preamble::ENOUGH && input.fill()?;
            match Preamble::detect(input.unread()) {
                Ok(preamble) if has_more && !preamble.settled => {}
                Err(Error { kind: ErrorKind::Truncated, .. }) if has_more => {}
                outcome => break outcome?,
            }
        };
        input.consume(preamble.records_start as usize);
        Ok(Self { input, preamble })
    }

    /// The format, and the container if there is one.
    pub fn preamble(&self) -> &Preamble {
        &self.preamble
    }

    /// Whether [`Self::next_record`] would return a record without waiting for input.
    pub fn has_record_ready(&self) -> bool {
        self.preamble.format.frame(self.input.unread(), 0).is_ok()
    }

    /// The next record, or `None` at the end of the input.
    pub fn next_record(&mut self) -> Result<Option<RawRecord<'_>>, Error> {
        let (format, offset) = (self.preamble.format, self.input.offset);
        let length = loop {
            match format.frame(self.input.unread(), offset).map(|raw| raw.bytes.len()) {
                Err(Error { kind: ErrorKind::Truncated, .. }) if self.input.fill()? => {}
                Err(_) if self.input.unread().is_empty() => return Ok(None),
                outcome => break outcome?,
            }
        };
        Ok(Some(RawRecord { bytes: self.input.consume(length), format, offset }))
    }
}

#[derive(Debug)]
struct Buffered<R> {
    source: R,
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// Where `bytes[start]` lies in the input.
    offset: u64,
}

impl<R: Read> Buffered<R> {
    const READ_SIZE: usize = 256 << 10;

    fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    fn consume(&mut self, length: usize) -> &[u8] {
        self.start += length;
        self.offset += length as u64;
        &self.bytes[self.start - length..self.start]
    }

    /// Reads once. False at the end of the input.
    fn fill(&mut self) -> Result<bool, Error> {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        self.bytes.resize(self.bytes.len().max(self.end + Self::READ_SIZE), 0);
        loop {
            match self.source.read(&mut self.bytes[self.end..]) {
                Ok(count) => {
                    self.end += count;
                    return Ok(count > 0);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(ErrorKind::Io(error).at(self.offset)),
            }
        }
    }
}
