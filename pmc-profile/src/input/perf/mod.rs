//! Linux's perf.data.

mod changes;
mod events;
mod extras;
mod images;
mod kernel;
mod parts;
mod records;
mod samples;
mod scan;
mod trace;
mod waits;

pub use perf_format::is_perf_data;
pub use samples::{Decoded, Decoder, StackCopy, machine_of};
pub use scan::{Scanned, scan};
pub use trace::{HardwareTrace, Switch, TraceStream, read as read_trace};
