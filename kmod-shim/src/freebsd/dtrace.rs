//! A running D program, whose records are read as bytes.

use std::fmt;

/// One firing of a clause.
#[derive(Clone, Copy, Debug)]
pub struct Firing<'a> {
    /// Where it fired.
    pub cpu: u16,
    /// DTrace's `timestamp`.
    pub nanoseconds: u64,
    /// What each of its actions recorded.
    pub fields: &'a [&'a [u8]],
}

/// What DTrace failed to record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drops {
    /// Firings for which a CPU's buffer had no room.
    pub buffer_full: u64,
    /// Assignments for which the memory for variables had none.
    pub variables_full: u64,
}

/// Why DTrace does not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The caller is not root, or is in a jail.
    NotPermitted,
    /// In libdtrace's words.
    Other(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotPermitted => "it needs root, outside a jail",
            Self::Other(reason) => reason,
        })
    }
}

/// A compiled program. Dropping it removes its probes.
pub trait Tracer {
    /// Enables its probes.
    fn start(&mut self) -> Result<(), Refusal>;

    /// Calls `ftruncate(-1, stamp)` with [`System::stamp`](super::System::stamp), so that a probe
    /// can tell how that clock lies to DTrace's.
    fn tell_time(&self);

    /// Calls `ftruncate(-1 - phase, 0)`, so that a probe can tell what the caller does next.
    fn tell_phase(&self, phase: i32);

    /// Visits what has fired since the last call, CPU by CPU.
    fn take(&mut self, visit: &mut dyn FnMut(Firing<'_>)) -> Result<Drops, Refusal>;

    /// Disables its probes. Their last firings can still be taken.
    fn stop(&mut self) -> Result<(), Refusal>;
}
