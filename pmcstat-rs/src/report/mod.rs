//! All that is printed of a run or a log.

pub mod analyses;
mod hottest;
pub mod rows;
pub mod stat;
pub mod summary;
pub mod top;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmc_output::{Kind, LiveFile, LiveOptions, Plan, Standard};
use pmclog_format::{Format, Records};

use crate::cli::Options;
use crate::failure::{Doing, Result};
use crate::log::Sink;
use crate::outputs::explain_write;

/// pmcstat's print stream: the file of `-o`, or else standard output or error. It has no buffer.
/// A file keeps its old content until the first write, or until [`Self::finish`].
#[derive(Clone, Debug)]
pub struct Printer {
    file: Arc<Mutex<LiveFile>>,
    name: String,
}

impl Printer {
    /// `dumps` says that it will take the log's records.
    pub fn open(options: &Options, dumps: bool, plan: &mut Plan) -> Result<Self> {
        let logs_to_stdout = options.log_to.as_ref().is_some_and(|name| name == "-");
        let stream = match &options.print_to {
            Some(path) if path == Path::new("-") => Standard::Output,
            Some(path) => {
                // Any frame of -T may come to show a kernel address.
                let is_private = dumps || options.analyses.top;
                let how = LiveOptions { kind: Kind::Report, is_private, keeps_previous: false };
                return Ok(Self::new(plan.live(path, how)?, path.display().to_string()));
            }
            None if options.log_from.is_some() => Standard::Output,
            None if options.analyses.top && !logs_to_stdout => Standard::Output,
            None => Standard::Error,
        };
        let file = stream.duplicate().doing(format_args!("open {} for writing", stream.name()))?;
        Ok(Self::new(file.into(), stream.name().into()))
    }

    fn new(file: LiveFile, name: String) -> Self {
        Self { file: Arc::new(Mutex::new(file)), name }
    }

    fn file(&self) -> MutexGuard<'_, LiveFile> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn print(&mut self, text: &str) -> Result<()> {
        explain_write(self.write_all(text.as_bytes()), &self.name)
    }

    /// Ends a run that has succeeded. If it printed nothing, the file is now empty.
    pub fn finish(&self) -> Result<()> {
        Ok(self.file().begin()?)
    }

    /// The number of its rows, if it is a terminal.
    fn height(&self) -> Option<usize> {
        let file = self.file();
        let file = file.as_file();
        let size = file.is_terminal().then(|| terminal_size::terminal_size_of(file))?;
        Some(size.map_or(24, |(_, height)| height.0.into()))
    }
}

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints records as they come.
pub struct Dump {
    format: Format,
    printer: Printer,
    lines: Vec<u8>,
}

impl Dump {
    pub fn new(format: Format, printer: Printer) -> Self {
        Self { format, printer, lines: Vec::new() }
    }
}

impl Sink for Dump {
    fn take(&mut self, records: &[u8]) -> io::Result<()> {
        self.lines.clear();
        pmcstat_rs::layouts::dump::render(
            Records::new(self.format, records, 0).flatten(),
            &mut self.lines,
        );
        self.printer.write_all(&self.lines)
    }
}
