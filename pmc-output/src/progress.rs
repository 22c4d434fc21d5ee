//! A progress bar for work that lasts.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError::Timeout, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::ProgressStyle;
use pmc_profile::Progress;

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const BAR: &str = "pass {msg} {wide_bar} {bytes} of {total_bytes}";
const STREAM: &str = "reading {spinner} {bytes}";

/// Shows on standard error, if that is a terminal, how far work of over a second has come.
/// Dropping it clears its line.
#[derive(Debug)]
pub struct ProgressBar(Option<(Sender<()>, JoinHandle<()>)>);

impl ProgressBar {
    /// Starts to watch `progress`.
    pub fn start(progress: &Arc<Progress>) -> Self {
        let ((stop, stopped), progress) = (mpsc::channel(), progress.clone());
        let watch = move || {
            if stopped.recv_timeout(DELAY) != Err(Timeout) {
                return;
            }
            let bar = indicatif::ProgressBar::no_length();
            loop {
                let (done, total) = progress.bytes();
                if let Ok(style) =
                    ProgressStyle::with_template(if total > 0 { BAR } else { STREAM })
                {
                    bar.set_style(style);
                }
                bar.update(|state| {
                    state.set_len(total.max(done));
                    state.set_pos(done);
                });
                bar.set_message(progress.passes().to_string());
                if stopped.recv_timeout(TICK) != Err(Timeout) {
                    return bar.finish_and_clear();
                }
            }
        };
        Self(std::io::stderr().is_terminal().then(|| (stop, std::thread::spawn(watch))))
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
