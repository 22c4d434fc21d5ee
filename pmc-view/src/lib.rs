//! The views of `pmc-view`: each takes a recording or profile and writes to a sink.
//!
//! Whatever a log holds stays text: names are escaped for the terminal, JSON, CSV and SVG.

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the views that are left out use it"))]

pub mod advice;
pub mod archive;
#[cfg(feature = "cli")]
pub mod callgraph;
pub mod dump;
#[cfg(feature = "cli")]
pub mod flamegraph;
pub mod folded;
#[cfg(feature = "cli")]
pub mod info;
mod output;
pub mod pmcstat;
mod text;
#[cfg(feature = "cli")]
pub mod top;
mod tree;

pub use output::{Error, Format, OutputFile, Style};
pub use text::printable;
