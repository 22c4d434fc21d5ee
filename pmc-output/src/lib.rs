//! What `pmcstat-rs` and `pmc-view` share for writing: safe text, advice, and outputs that are
//! opened so that no slip of the hand destroys data.
//!
//! A [`Plan`] learns the inputs of a run and checks each output against them, against the other
//! outputs, and against what the file now holds. A checked output is then written in one of two
//! ways: as an [`OutputFile`], which appears under its name only when it is whole, or as a
//! [`LiveFile`], which others can read while it grows. `docs/outputs.md` in the repository gives
//! the rules.
//!
//! ```no_run
//! use std::io::Write;
//!
//! use pmc_output::{Kind, Plan};
//!
//! let mut plan = Plan::default();
//! plan.input("out.pmclog".as_ref());
//! let mut report = plan.output("report.txt".as_ref(), Kind::Report)?.stage()?;
//! writeln!(report, "100.0% main")?;
//! report.commit()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod advice;
mod content;
mod error;
mod heap;
mod live;
mod mode;
pub mod names;
mod parallel;
mod place;
mod plan;
pub mod privacy;
mod progress;
pub mod segments;
#[cfg(unix)]
mod signals;
mod staged;
pub mod text;
mod unfinished;

pub use content::{Content, Kind, names_format};
pub use error::Error;
pub use heap::return_freed_memory;
pub use live::{LiveFile, LiveOptions};
pub use parallel::write_parts;
pub use place::Standard;
pub use plan::Plan;
pub use progress::ProgressBar;
#[cfg(unix)]
pub use signals::clean_up_on_signals;
pub use staged::{OutputFile, Target};
pub use unfinished::remove_staged_files;
