//! Standard error: messages, and the progress bar that must make way for them.

use std::io::{self, Write};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use pmc_profile::Progress;
use pmc_view::{ProgressBar, printable};

pub static PROGRESS: LazyLock<Arc<Progress>> = LazyLock::new(Arc::default);
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Starts or ends the progress bar. Returns whether it was running.
pub fn show_progress(is_wanted: bool) -> bool {
    let mut bar = BAR.lock().unwrap_or_else(PoisonError::into_inner);
    std::mem::replace(&mut *bar, is_wanted.then(|| ProgressBar::start(&PROGRESS))).is_some()
}

pub fn report(level: &str, message: &str) {
    let had_bar = show_progress(false);
    // With standard error gone there is nobody to tell.
    _ = writeln!(io::stderr(), "pmc-view: {level}: {}", printable(message));
    show_progress(had_bar);
}

/// Standard output. On a terminal, the first result ends the progress bar.
pub struct Results {
    pub is_terminal: bool,
}

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_terminal {
            show_progress(false);
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
