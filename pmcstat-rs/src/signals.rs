//! The requests to stop early.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

use crate::failure::{Doing, Result};

/// Holds the signal that asks for the end, or that a key in `-T` stands for.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicUsize>);

impl Stop {
    pub fn on_signals() -> Result<Self> {
        let stop = Self::default();
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            signal_hook::flag::register_usize(signal, stop.0.clone(), signal as usize)
                .doing("catch signals")?;
        }
        // The first only has to cut a wait short. The second turns into an error of the write.
        for signal in [SIGCHLD, SIGXFSZ] {
            signal_hook::flag::register(signal, Arc::default()).doing("catch signals")?;
        }
        Ok(stop)
    }

    pub fn interrupt(&self) {
        self.0.store(SIGINT as usize, Ordering::Relaxed);
    }

    pub fn signal(&self) -> Option<i32> {
        Some(self.0.load(Ordering::Relaxed) as i32).filter(|&signal| signal != 0)
    }
}
