//! Where a view's result and its messages go.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use pmc_profile::Progress;

/// What the program gives the views to speak through.
pub trait Console {
    fn report(&self, level: &str, message: &str);

    /// The same, for work that goes on in other threads.
    fn for_threads(&self) -> Box<dyn Console + Send + Sync>;

    fn progress(&self) -> Arc<Progress>;

    /// Makes way for a view that takes the whole terminal.
    fn hide_progress(&self);
}

pub struct Messages<'a> {
    pub console: &'a dyn Console,
    /// The first reason for `--strict` to fail.
    pub defect: OnceCell<String>,
}

impl Messages<'_> {
    pub fn warn(&self, message: &str) {
        self.console.report("warning", message);
    }

    pub fn note(&self, message: &str) {
        self.console.report("note", message);
    }

    pub fn add_defect(&self, defect: String) {
        self.defect.get_or_init(|| defect);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

pub struct Output<'a> {
    pub sink: &'a mut dyn Write,
    pub format: Format,
    /// The columns of the terminal, to which long names are shortened; `None` leaves them whole.
    pub width: Option<usize>,
    pub messages: &'a Messages<'a>,
    /// Whether the result holds kernel addresses, so that only its owner may read it.
    pub is_private: bool,
    /// The source files that the view has read, which the result must not replace.
    pub sources_read: Vec<PathBuf>,
}

impl<'a> Output<'a> {
    /// For text that goes to no terminal.
    pub fn new(sink: &'a mut dyn Write, messages: &'a Messages<'a>) -> Self {
        let (format, sources_read) = (Format::Text, Vec::new());
        Self { sink, format, width: None, messages, is_private: false, sources_read }
    }

    pub fn is_text(&self) -> bool {
        self.format == Format::Text
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
