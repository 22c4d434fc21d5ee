//! Leaves nothing behind when a signal ends a program that has no handlers of its own.

use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Makes SIGHUP, SIGINT and SIGTERM remove the staged files before they end the process as usual.
/// A signal that is ignored, as under `nohup`, stays ignored.
pub fn clean_up_on_signals() -> io::Result<()> {
    let wanted = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = Signals::new(wanted)?;
    let wait = move || {
        for signal in signals.forever() {
            crate::unfinished::remove_all_and(|| {
                _ = signal_hook::low_level::emulate_default_handler(signal);
            });
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
}

#[allow(unsafe_code, reason = "neither std nor signal-hook tells a signal's disposition")]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
