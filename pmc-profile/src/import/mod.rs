//! The formats of other tools.

mod call_graph;
mod folded;
pub mod perf;
pub mod text;

pub use perf::{HardwareTrace, Switch, TraceStream};
pub use text::{Imported, TextKind};

/// Whether a file that starts with `prefix` is in one of them.
pub fn is_importable(prefix: &[u8]) -> bool {
    perf::is_perf_data(prefix) || text::kind_of(prefix).is_some()
}
