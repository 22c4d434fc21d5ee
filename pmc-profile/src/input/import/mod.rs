//! Other profilers' results, whose frames have names and no addresses.

mod builder;
mod call_graph;
mod dtrace;
mod folded;
mod graph_limit;
mod lines;
mod perf_script;
pub mod pprof;
mod read;

pub use read::{ImportKind, Imported, kind_of, read};
