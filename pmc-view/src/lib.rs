//! The views of `pmc-view`: each takes a recording or profile and writes to a sink.
//!
//! Whatever a log holds stays text: names are escaped for the terminal, JSON, CSV and SVG.

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the views that are left out use it"))]

pub mod advice;
pub mod archive;
pub mod dump;
pub mod filter;
pub mod folded;
mod output;
pub mod pmcstat;
pub mod privacy;
mod progress;
mod text;
mod tree;

// The recorder does without these, and without their dependencies.
#[cfg(feature = "cli")]
pub mod annotate;
#[cfg(feature = "cli")]
pub mod browse;
#[cfg(feature = "cli")]
mod by;
#[cfg(feature = "cli")]
pub mod callgraph;
#[cfg(feature = "cli")]
pub mod diff;
#[cfg(feature = "cli")]
pub mod export;
#[cfg(feature = "cli")]
pub mod flamegraph;
#[cfg(feature = "cli")]
pub mod html;
#[cfg(feature = "cli")]
pub mod ibs;
#[cfg(feature = "cli")]
pub mod info;
#[cfg(feature = "cli")]
pub mod maps;
#[cfg(feature = "cli")]
pub mod summary;
#[cfg(feature = "cli")]
mod table;
#[cfg(feature = "cli")]
pub mod timeline;
#[cfg(feature = "cli")]
pub mod top;
#[cfg(feature = "cli")]
pub mod trace;

#[cfg(feature = "cli")]
pub use by::By;
pub use output::{Error, Format, Style};
use pmc_output::OutputFile;
pub use progress::ProgressBar;
pub use text::{printable, shorten};

type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
