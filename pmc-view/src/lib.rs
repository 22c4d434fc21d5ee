//! The views of `pmc-view`: each takes a recording or profile and writes to a sink.
//!
//! Whatever a log holds stays text: names are escaped for the terminal, JSON, CSV and SVG.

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
mod text;
#[cfg(feature = "cli")]
pub mod top;
#[cfg(feature = "cli")]
mod tree;

pub use output::{Error, Format, OutputFile, Style};
pub use text::printable;
