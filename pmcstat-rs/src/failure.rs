//! Errors with pmcstat's exit statuses, and other messages.

use std::fmt::Display;
use std::io::{self, Write};

use pmc_output::text::printable;

/// The statuses of sysexits(3) that pmcstat uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Usage = 64,
    /// An unreadable log, or no process to attach to.
    Data = 65,
    /// The kernel has no profiling interface.
    Unavailable = 69,
    /// A file, socket or counter operation failed.
    System = 71,
}

#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
    /// Whether only the reader of an output has left, which needs no word.
    pub is_closed_pipe: bool,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Status {
    pub fn because(self, message: impl Display) -> Failure {
        Failure { status: self, message: message.to_string(), is_closed_pipe: false }
    }
}

/// Says what was being done when a system call failed.
pub trait Doing<T> {
    fn doing(self, what: impl Display) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, what: impl Display) -> Result<T> {
        self.map_err(|error| Failure {
            is_closed_pipe: error.kind() == io::ErrorKind::BrokenPipe,
            ..Status::System.because(format!("cannot {what}: {}", with_cure(&error)))
        })
    }
}

/// An error's text, and the cure where it is the same whatever was being done.
pub fn with_cure(error: &io::Error) -> String {
    if cfg!(unix) && error.raw_os_error() == Some(libc::EMFILE) {
        format!("{error}; raise `ulimit -n`")
    } else {
        error.to_string()
    }
}

pub fn say(message: &str) {
    // With standard error gone there is nobody to tell.
    _ = writeln!(io::stderr(), "pmcstat-rs: {}", printable(message));
}

/// Gathers warnings, each once, for whoever owns the terminal to print.
#[derive(Debug, Default)]
pub struct Warnings(Vec<String>);

impl Warnings {
    pub fn add(&mut self, warning: impl Display) {
        let warning = warning.to_string();
        if !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.0)
    }

    /// `-q`, which makes `verbosity` 0, silences them.
    pub fn print(&mut self, verbosity: u32) {
        self.take()
            .iter()
            .filter(|_| verbosity > 0)
            .for_each(|text| say(&format!("WARNING: {text}")));
    }
}
