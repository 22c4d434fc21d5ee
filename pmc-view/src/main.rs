//! The `pmc-view` program: gives the views a terminal, and prints their messages.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use pmc_output::ProgressBar;
use pmc_output::text::printable;
use pmc_profile::Progress;
use pmc_view::{Console, Error};

/// Standard error: messages, and the progress bar that must make way for them.
#[derive(Clone, Default)]
struct StandardError {
    progress: Arc<Progress>,
    bar: Arc<Mutex<Option<ProgressBar>>>,
}

impl StandardError {
    /// Starts or ends the progress bar. Returns whether it was running.
    fn show_progress(&self, is_wanted: bool) -> bool {
        let mut bar = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
        let new = is_wanted.then(|| ProgressBar::start(&self.progress));
        std::mem::replace(&mut *bar, new).is_some()
    }
}

impl Console for StandardError {
    fn report(&self, level: &str, message: &str) {
        let had_bar = self.show_progress(false);
        // With standard error gone there is nobody to tell.
        _ = writeln!(io::stderr(), "pmc-view: {level}: {}", printable(message));
        self.show_progress(had_bar);
    }

    fn for_threads(&self) -> Box<dyn Console + Send + Sync> {
        Box::new(self.clone())
    }

    fn progress(&self) -> Arc<Progress> {
        self.progress.clone()
    }

    fn hide_progress(&self) {
        self.show_progress(false);
    }
}

/// Standard output. On a terminal, the first result ends the progress bar.
struct Results<'a>(Option<&'a StandardError>);

impl Write for Results<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(console) = self.0 {
            console.hide_progress();
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

fn main() -> ExitCode {
    pmc_image::survive_truncation();
    pmc_output::return_freed_memory();
    let mut invocation = pmc_view::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let console = StandardError::default();
    let is_terminal = io::stdout().is_terminal();
    let size = terminal_size::terminal_size().filter(|_| is_terminal);
    let width = is_terminal.then(|| size.map_or(usize::MAX, |(width, _)| width.0.into()));
    let mut stdout = BufWriter::with_capacity(64 << 10, Results(is_terminal.then_some(&console)));
    console.show_progress(true);
    let outcome =
        invocation.prepare_process().and_then(|()| invocation.run(&mut stdout, width, &console));
    console.hide_progress();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Usage(reason)) => invocation.usage_error(&reason).exit(),
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        Err(error) => {
            console.report("error", &error.to_string());
            ExitCode::from(if matches!(error, Error::Grew { .. }) { 3 } else { 1 })
        }
    }
}
