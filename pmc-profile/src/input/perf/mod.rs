//! Linux's perf.data.
//!
//! The crates for this format assert on their input and drop hardware traces, so it is read here.

mod changes;
mod file;
mod header;
mod read;
mod samples;
mod trace;

pub use header::{Header, is_perf_data};
pub use read::{outline, to_pmclog};
pub use samples::{for_each_sample, is_address};
pub use trace::{HardwareTrace, Switch, TraceStream, read as read_trace};
