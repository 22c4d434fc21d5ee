//! Where a view's result and its messages go.

use std::cell::{OnceCell, RefCell};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use pmc_profile::Progress;

use crate::IndexSet;
use crate::error::Error;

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
    /// Several runs of one program give the same message, and once is enough.
    given: RefCell<HashSet<String>>,
    /// The warnings that a page has yet to repeat.
    kept: RefCell<IndexSet<String>>,
}

impl<'a> Messages<'a> {
    pub fn new(console: &'a dyn Console) -> Self {
        Self {
            console,
            defect: OnceCell::new(),
            given: RefCell::default(),
            kept: RefCell::default(),
        }
    }

    pub fn warn(&self, message: &str) {
        self.kept.borrow_mut().insert(message.into());
        self.report("warning", message);
    }

    /// For what a page says in its own way, or must not give away.
    pub fn warn_only_here(&self, message: &str) {
        self.report("warning", message);
    }

    /// The warnings since this was last called.
    pub fn take_warnings(&self) -> Vec<String> {
        self.kept.take().into_iter().collect()
    }

    pub fn note(&self, message: &str) {
        self.report("note", message);
    }

    fn report(&self, level: &str, message: &str) {
        if self.given.borrow_mut().insert(message.into()) {
            self.console.report(level, message);
        }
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
    Markdown,
}

impl Format {
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Text | Self::Markdown)
    }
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
    /// Where a view that [writes a folder](crate::view::View::writes_folder) is to do so.
    pub folder: Option<&'a Path>,
    /// How the run is to end once the result is written.
    pub failure: Option<Error>,
}

impl<'a> Output<'a> {
    /// For text that goes to no terminal.
    pub fn new(sink: &'a mut dyn Write, messages: &'a Messages<'a>) -> Self {
        let (format, sources_read) = (Format::Text, Vec::new());
        Self {
            sink,
            format,
            width: None,
            messages,
            is_private: false,
            sources_read,
            folder: None,
            failure: None,
        }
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
