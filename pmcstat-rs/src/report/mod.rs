//! All that is printed of a run or a log.

pub mod analyses;
pub mod rows;
pub mod stat;
pub mod summary;
pub mod top;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;

use pmclog_format::{Format, Records};

use crate::cli::Options;
use crate::failure::{Doing, Result};
use crate::log::Sink;

/// pmcstat's print stream: the file of `-o`, or else standard output or error. It has no buffer.
#[derive(Clone, Debug)]
pub struct Printer {
    file: Arc<File>,
    name: String,
}

impl Printer {
    pub fn open(options: &Options) -> Result<Self> {
        let logs_to_stdout = options.log_to.as_ref().is_some_and(|name| name == "-");
        let is_stdout = match &options.print_to {
            Some(path) => path == Path::new("-"),
            None => options.log_from.is_some() || options.analyses.top && !logs_to_stdout,
        };
        let copy = |stream: BorrowedFd<'_>| stream.try_clone_to_owned().map(File::from);
        let (name, file) = match &options.print_to {
            _ if is_stdout => ("standard output".into(), copy(io::stdout().as_fd())),
            Some(path) => (path.display().to_string(), File::create(path)),
            None => ("standard error".into(), copy(io::stderr().as_fd())),
        };
        Ok(Self { file: file.doing(format_args!("open {name} for writing"))?.into(), name })
    }

    pub fn print(&mut self, text: &str) -> Result<()> {
        self.write_all(text.as_bytes()).doing(format_args!("write {}", self.name))
    }

    /// The number of its rows, if it is a terminal.
    fn height(&self) -> Option<usize> {
        let size = self.file.is_terminal().then(|| terminal_size::terminal_size_of(&self.file))?;
        Some(size.map_or(24, |(_, height)| height.0.into()))
    }
}

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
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
        pmc_view::pmcstat::dump::render(
            Records::new(self.format, records, 0).flatten(),
            &mut self.lines,
        );
        self.printer.write_all(&self.lines)
    }
}
