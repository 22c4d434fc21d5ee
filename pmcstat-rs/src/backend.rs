//! What recording and counting need of a kernel.

use std::time::Duration;

use pmclog_format::{ByteOrder, Format, Version, Width};

use crate::cli::{Options, Request};
use crate::events::Listed;
use crate::failure::{Result, Status, Warnings};
use crate::log::Journal;
use crate::rotation::Clock;

/// The processes that per-process events watch.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    /// The command, forked and waiting to exec.
    pub command: Option<i32>,
    pub attached: Vec<i32>,
    /// The living descendants of `attached`, for events with `-d`.
    pub descendants: Vec<i32>,
}

impl Targets {
    /// Those of `request` that were already running.
    pub fn running(&self, request: &Request) -> impl Iterator<Item = i32> {
        let descendants = self.descendants.iter().filter(|_| request.toggles.descendants);
        self.attached.iter().chain(descendants).copied()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub name: Vec<u8>,
    /// Whether it only waits for its parent.
    pub has_exited: bool,
    pub cpu_time: Duration,
    /// That of the children that it has waited for.
    pub children_time: Duration,
}

/// What one counting event has counted, on one CPU or in all targets.
#[derive(Clone, Debug)]
pub struct Count {
    /// A position in [`Options::requests`].
    pub request: usize,
    /// What is really counted.
    pub name: String,
    pub cpu: Option<u32>,
    /// The width of the counter.
    pub bits: u32,
    /// Since the start. It never falls.
    pub total: u64,
    /// The share of the time in which it had a counter. Below 1, `total` is scaled up, and at 0
    /// nothing is known.
    pub coverage: f64,
    pub is_user_only: bool,
    pub unit: Unit,
}

/// What one step of a counter stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub scale: f64,
    /// Such as `Joules`; empty for events.
    pub name: String,
}

impl Default for Unit {
    fn default() -> Self {
        Self { scale: 1.0, name: String::new() }
    }
}

impl Unit {
    /// `steps` in this unit, if that is always a whole number.
    pub fn whole(&self, steps: u64) -> Option<u64> {
        (self.scale.fract() == 0.0).then(|| steps.saturating_mul(self.scale as u64))
    }

    pub fn amount(&self, steps: u64) -> f64 {
        steps as f64 * self.scale
    }

    /// `steps` in this unit, without its name.
    pub fn format(&self, steps: u64) -> String {
        match self.whole(steps) {
            Some(whole) => whole.to_string(),
            None => format!("{:.6}", self.amount(steps)),
        }
    }
}

/// A kernel's profiling interface.
pub trait Kernel {
    fn events(&self) -> Result<Vec<Listed>>;

    fn processes(&self) -> Vec<Process>;

    /// A test of whether a process runs as a user.
    fn owner_test(&self) -> fn(i32, u32) -> bool;

    /// Opens every counter that `options` asks for, stopped.
    fn open(
        &self,
        options: &Options,
        targets: &Targets,
        warnings: &mut Warnings,
    ) -> Result<Box<dyn Counters>>;
}

/// The open counters of one run. Each call that takes a journal adds records in time order.
pub trait Counters {
    fn format(&self) -> Format;

    fn clock(&self) -> Clock;

    fn start(&mut self, journal: &mut Journal) -> Result<()>;

    /// Waits for records for at most `timeout`, and takes them.
    fn collect(&mut self, timeout: Duration, journal: &mut Journal) -> Result<()>;

    /// In the order of the requests, and of the CPUs of each. It works after [`Self::stop`] too.
    fn counts(&mut self) -> Result<Vec<Count>>;

    fn is_running(&self, pid: i32) -> bool;

    /// What the user should know at the end.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Stops the counters, and takes their last records and the count of those that were lost.
    fn stop(&mut self, journal: &mut Journal) -> Result<()>;
}

/// The CPUs of `request` that are among `online`.
pub fn chosen_cpus(request: &Request, online: &[u32], warnings: &mut Warnings) -> Result<Vec<u32>> {
    let wanted = request.toggles.cpus.as_deref().unwrap_or(online);
    let (chosen, absent): (Vec<u32>, Vec<u32>) =
        wanted.iter().partition(|cpu| online.contains(cpu));
    let list = |cpus: &[u32]| cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    if chosen.is_empty() {
        let reason = format!("-c names no CPU that is online; these are: {}", list(online));
        return Err(Status::System.because(reason));
    }
    if !absent.is_empty() {
        warnings.add(format!("leaving out CPU {}: offline or absent", list(&absent)));
    }
    Ok(chosen)
}

/// The format in which this machine's driver of `version` writes.
pub fn native_format(version: Version) -> Result<Format> {
    let order = if cfg!(target_endian = "big") { ByteOrder::Big } else { ByteOrder::Little };
    Format::new(version, order, Width::Bits64).map_err(|error| Status::Unavailable.because(error))
}
