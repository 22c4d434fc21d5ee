//! How long the targets ran, and on which CPUs.
//!
//! A thread's counter that is bound to a CPU, or to a kind of core, stands still while the thread
//! runs elsewhere, and its own times do not tell that from waiting for a hardware counter. A
//! software counter never waits, so its running time is what the other's should have been.

use std::collections::BTreeMap;
use std::io;

use kmod_shim::perf_event::{Counter, Features, Follow, Settings, Source};

use crate::linux::open::{Site, open_at};

/// Which time is meant. Events share a clock where this is the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clock {
    pub site: Site,
    pub follow: Follow,
}

/// The nanoseconds on each clock.
pub type Times = BTreeMap<Clock, u64>;

/// They are opened and started after the counters that they time, and read and stopped before
/// them. The moments between thus never look like time that a counter missed.
#[derive(Default)]
pub struct Clocks(BTreeMap<Clock, Counter>);

impl Clocks {
    pub fn add(&mut self, clock: Clock, features: Features) -> io::Result<()> {
        let settings = Settings {
            source: Source::NOTHING,
            exclude_kernel: true,
            follow: clock.follow,
            features,
            ..Settings::default()
        };
        if !self.0.contains_key(&clock)
            && let Some(counter) = open_at(&settings, clock.site, None)?
        {
            self.0.insert(clock, counter);
        }
        Ok(())
    }

    pub fn start(&self) -> io::Result<()> {
        let mut running = self.0.iter().filter(|(clock, _)| !clock.site.is_held);
        running.try_for_each(|(_, counter)| counter.start())
    }

    pub fn stop(&self) -> io::Result<()> {
        self.0.values().try_for_each(Counter::stop)
    }

    pub fn read(&self) -> io::Result<Times> {
        self.0.iter().map(|(&clock, counter)| Ok((clock, counter.read()?.running))).collect()
    }
}
