//! Small groups of options that several views have.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use pmc_profile::Pruning;

use super::choice::Choice;
use super::files::Files;
use super::values;
use crate::output::Format;

const TEXT_ROWS: usize = 40;

#[derive(Debug, Args)]
pub struct Common {
    /// Logs, folders of segments, archives, perf.data, pprof, folded stacks, or the text of `pmcstat -G`, `perf script` or
    /// DTrace, plain or compressed; `-` is standard input. Several are merged
    #[arg(value_name = "LOG", required = true)]
    pub logs: Vec<PathBuf>,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub files: Files,
}

impl Common {
    pub fn paths(&self) -> Vec<&Path> {
        self.logs.iter().map(PathBuf::as_path).collect()
    }
}

#[derive(Debug, Args)]
pub struct Limit {
    /// The most rows to show; 0 for all [default: 40 for text, else all]
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
}

impl Limit {
    pub fn rows(&self, format: Format) -> usize {
        let rows = self.limit.or(format.is_for_people().then_some(TEXT_ROWS));
        rows.filter(|&rows| rows > 0).unwrap_or(usize::MAX)
    }

    /// Takes the rows beyond the limit out of `rows`, and returns them.
    pub fn split_off<T>(&self, rows: &mut Vec<T>, format: Format) -> Vec<T> {
        rows.split_off(self.rows(format).min(rows.len()))
    }
}

#[derive(Debug, Args)]
pub struct PruningOptions {
    /// Leave out what has less than this share [default: 0.5 for a text tree, else 0]
    #[arg(long, value_name = "PERCENT", value_parser = values::percentage)]
    pub min_percent: Option<f64>,
    /// Leave out what lies beyond so many levels
    #[arg(long, value_name = "LEVELS", alias = "max-depth")]
    pub depth: Option<NonZeroUsize>,
}

impl PruningOptions {
    /// For a tree whose whole is `total`.
    pub fn of(&self, total: u64, default_percent: f64) -> Pruning {
        let share = self.min_percent.unwrap_or(default_percent);
        let least = (total as f64 * share / 100.0).ceil() as u64;
        Pruning { least, levels: self.depth.map(Into::into) }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Annotation")]
pub struct Syntax {
    /// The syntax of x86 instructions
    #[arg(long, default_value = "att", value_parser = ["att", "intel"])]
    syntax: String,
}

impl Syntax {
    pub fn is_intel(&self) -> bool {
        self.syntax == "intel"
    }
}

#[derive(Debug, Args)]
pub struct Process {
    /// The process, if the log has several; -1 is the kernel
    #[arg(long, allow_negative_numbers = true)]
    pub pid: Option<i32>,
    /// Take its mappings so many seconds after the log's first record [default: its last]
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    pub time: Option<f64>,
}
