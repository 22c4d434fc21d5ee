//! `--rotate`: a recording as a folder of segments, each of which stands alone.

mod folder;
mod ledger;
mod schedule;
mod segment;
mod sink;

use std::time::Duration;

pub use schedule::{Boundary, Clock, Schedule};
pub use sink::Segments;

/// Samples a second. A server's day then takes a few hundred megabytes at most, and a minute still
/// has over a thousand samples of each busy CPU.
pub const FREQUENCY: u64 = 19;

/// `--keep`. A segment goes when either limit says so.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keep {
    pub time: Option<Duration>,
    pub bytes: Option<u64>,
}
