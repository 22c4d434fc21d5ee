use std::io::{self, Write};

use crate::extension::Extension;
use crate::{Format, Record};

/// Writes records in one format. Each is one write, so give it a buffered sink.
///
/// A log begins with [`Body::Initialize`](crate::Body::Initialize); the writer does not add it.
#[derive(Debug)]
pub struct Writer<W> {
    sink: W,
    format: Format,
    buffer: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// A writer that has written nothing yet.
    pub fn new(sink: W, format: Format) -> Self {
        Self { sink, format, buffer: Vec::new() }
    }

    /// Writes one record. See [`Record::encode`] for what is refused.
    pub fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.buffer.clear();
        record.encode(self.format, &mut self.buffer)?;
        self.sink.write_all(&self.buffer)
    }

    /// Writes an extension, as one record or as several if it is long.
    pub fn write_extension(&mut self, time: u64, extension: &Extension) -> io::Result<()> {
        self.buffer.clear();
        extension.encode(time, self.format, &mut self.buffer)?;
        self.sink.write_all(&self.buffer)
    }

    /// Gives the sink back.
    pub fn into_inner(self) -> W {
        self.sink
    }
}
