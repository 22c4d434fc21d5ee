//! The requests to stop early, which end the recorder even if its output is stuck.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::Duration;

use kmod_shim::os::{self, signals};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

use crate::failure::{Doing, Result, say};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// A recorder that was told to stop is stuck if, over so many intervals, it works for less than this.
const PATIENCE: u32 = 30;
const LEAST_WORK: Duration = Duration::from_millis(10);

/// Holds the signal that asks for the end, or that a key in `-T` stands for.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    signal: Option<i32>,
    /// The last one from the keyboard, even if it was left to the command.
    typed: Option<i32>,
    /// The command, until it has been told to stop or has been waited for.
    command: Option<i32>,
    /// Whether the recording lasts until the command has done with a Ctrl-C.
    leaves_keys_to_command: bool,
    /// Whether there is nothing left to save, so that a further signal ends the process.
    is_finished: bool,
}

impl Stop {
    pub fn on_signals() -> Result<Self> {
        let hang_up = Some(SIGHUP).filter(|&signal| !signals::is_ignored(signal));
        for signal in [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hang_up) {
            signals::catch(signal).doing("catch signals")?;
        }
        // The first only has to cut a wait short. The second turns into an error of the write.
        for signal in [SIGCHLD, SIGXFSZ] {
            signal_hook::flag::register(signal, Arc::default()).doing("catch signals")?;
        }
        let stop = Self::default();
        let watched = stop.clone();
        std::thread::spawn(move || watched.watch());
        Ok(stop)
    }

    /// Passes the signal on to `command`, unless the terminal has sent it there too.
    pub fn share_with(&self, command: i32, leaves_keys_to_command: bool) {
        let mut state = self.state();
        state.command = Some(command);
        state.leaves_keys_to_command = leaves_keys_to_command;
    }

    /// Call this before the command is waited for, as its id may then become another's.
    pub fn forget_command(&self) {
        self.state().command = None;
    }

    /// Says that the log is complete.
    pub fn finish(&self) {
        self.signal();
        self.state().is_finished = true;
    }

    pub fn interrupt(&self) {
        self.state().request(SIGINT);
    }

    pub fn signal(&self) -> Option<i32> {
        let mut state = self.state();
        if let Some(signal) = signals::take_typed() {
            state.typed = Some(signal);
            let has_reached_command = state
                .command
                .is_some_and(|command| signals::shares_group(command) && !os::has_exited(command));
            if has_reached_command && !state.leaves_keys_to_command {
                state.command = None;
            }
            if !(has_reached_command && state.leaves_keys_to_command) {
                state.request(signal);
            }
        }
        if let Some(signal) = signals::take_sent() {
            state.request(signal);
        }
        state.signal
    }

    /// The signal with which the user stopped the recorder or its command.
    pub fn users_signal(&self) -> Option<i32> {
        self.signal().or_else(|| self.state().typed)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A write to a pipe or a socket that nobody reads would otherwise wait for ever.
    fn watch(&self) {
        let signal = loop {
            match self.signal() {
                Some(signal) => break signal,
                // Seldom, so as to stay out of a profile of the whole machine.
                None => sleep(5 * WATCH_INTERVAL),
            }
        };
        loop {
            let before = os::cpu_time();
            for _ in 0..PATIENCE {
                sleep(WATCH_INTERVAL);
                self.signal();
            }
            if os::cpu_time() - before < LEAST_WORK {
                // Standard error may be what is stuck.
                std::thread::spawn(|| say("ERROR: nothing reads the output, so its end is lost"));
                sleep(WATCH_INTERVAL);
                die(signal);
            }
        }
    }
}

impl State {
    fn request(&mut self, signal: i32) {
        if let Some(command) = self.command.take() {
            signals::send(command, signal);
        }
        if self.is_finished {
            die(signal);
        }
        self.signal.get_or_insert(signal);
    }
}

fn die(signal: i32) {
    pmc_output::remove_staged_files();
    _ = signal_hook::low_level::emulate_default_handler(signal);
}
