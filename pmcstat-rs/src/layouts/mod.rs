//! The outputs of FreeBSD's pmcstat, in the layouts that existing tools read.
//!
//! `docs/pmcstat.md` lists where they differ on purpose.

mod analysis;
mod call_graph;
mod call_tree;
mod counters;
pub mod dump;
mod gprof;
mod listings;
mod statistics;
pub mod top;

pub use analysis::{Analysis, Error, Layout, Settings};
