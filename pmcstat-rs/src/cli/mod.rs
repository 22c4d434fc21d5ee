//! pmcstat's command line. The order of flags matters, so they are read one at a time.

mod check;
mod defaults;
mod parse;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use parse::{cpu_list, parse};
use pmclog_format::extension::Coverage;
use pmclog_format::{Mode, PmcFlags};

use crate::events::Spec;
use crate::rotation::Keep;

pub const HELP: &str = include_str!("help.txt");

/// One `-p`, `-P`, `-s` or `-S`, with the toggles that were in force at its place in the line.
#[derive(Clone, Debug)]
pub struct Request {
    pub spec: Spec,
    pub mode: Mode,
    pub toggles: Toggles,
    /// If the machine lacks the event, leave it out instead of failing.
    pub is_optional: bool,
    /// Whether the user named no event, and so need not be told which stands in for it.
    pub is_default: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Toggles {
    /// `-c`; `None` for all.
    pub cpus: Option<Vec<u32>>,
    /// `-n`.
    pub period: Option<u64>,
    /// `-C`.
    pub cumulative: bool,
    /// `-d`.
    pub descendants: bool,
    /// `-E`.
    pub logs_exits: bool,
    /// `-W`.
    pub logs_switches: bool,
    /// `-N`.
    pub no_call_chains: bool,
    /// `-U`, or on Linux the lack of `--no-user-callers`.
    pub user_call_chains: bool,
}

impl Request {
    /// Whether it writes records to the log.
    pub fn logs(&self) -> bool {
        self.mode.is_sampling() || self.logs_counts()
    }

    /// Its toggles as hwpmc's flags.
    pub fn flags(&self) -> PmcFlags {
        let (toggles, has_chains) = (&self.toggles, self.has_call_chains());
        let flags = [
            (toggles.descendants && !self.mode.is_system(), PmcFlags::DESCENDANTS),
            (toggles.logs_switches && self.logs_counts(), PmcFlags::LOG_CONTEXT_SWITCH),
            (toggles.logs_exits && self.logs_counts(), PmcFlags::LOG_EXIT),
            (has_chains, PmcFlags::CALL_CHAIN),
            (has_chains && toggles.user_call_chains, PmcFlags::USER_CALL_CHAIN),
        ];
        flags.iter().filter(|flag| flag.0).fold(PmcFlags(0), |all, flag| all | flag.1)
    }

    /// Whether it samples by time.
    pub fn is_clock(&self) -> bool {
        let name = self.spec.common().map(|event| event.name);
        self.mode.is_sampling() && matches!(name, Some("cpu-clock" | "task-clock"))
    }

    pub fn has_call_chains(&self) -> bool {
        self.mode.is_sampling() && !self.toggles.no_call_chains
    }

    pub fn logs_counts(&self) -> bool {
        self.mode == Mode::ProcessCounting
            && (self.toggles.logs_exits || self.toggles.logs_switches)
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    Pid(i32),
    Name(regex::bytes::Regex),
}

/// What to make of a log, other than the dump.
#[derive(Clone, Debug, Default)]
pub struct Analyses {
    /// `-G`.
    pub call_graph: Option<PathBuf>,
    /// `-F`.
    pub call_tree: Option<PathBuf>,
    /// `-m`.
    pub leaves: Option<PathBuf>,
    /// `-a`.
    pub frames: Option<PathBuf>,
    /// `-g`, with `-D`, `-e` and `-M`.
    pub gprof: bool,
    pub gprof_dir: Option<PathBuf>,
    pub wide_counters: bool,
    pub image_map: Option<PathBuf>,
    /// `-T`.
    pub top: bool,
    /// `-f`.
    pub threshold: Option<f64>,
    pub skip_links: bool,
    /// `-z`.
    pub depth: Option<usize>,
    /// `-A` and `-I`.
    pub by_address: bool,
    pub by_offset: bool,
    /// `-i`.
    pub thread: Option<u32>,
    /// `-r` and `-k`.
    pub root: Option<PathBuf>,
    pub kernel_dir: Option<PathBuf>,
}

impl Analyses {
    /// Whether one is asked for that needs the whole log.
    pub fn has_report(&self) -> bool {
        self.gprof
            || [&self.call_graph, &self.call_tree, &self.leaves, &self.frames]
                .iter()
                .any(|f| f.is_some())
    }
}

/// How callers are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unwind {
    /// By unwind tables where the system can copy stacks, and otherwise by frame pointers.
    #[default]
    Auto,
    FramePointers,
    /// By unwind tables, or not at all.
    Dwarf,
}

/// Whether this system can copy a thread's registers and stack for us to unwind.
pub const CAN_UNWIND: bool =
    cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));

/// What is done in place of measuring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    Help,
    Version,
    /// `-L`.
    List,
    /// `-u`.
    Describe(String),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub query: Option<Query>,
    pub requests: Vec<Request>,
    /// As they stand at the end of the line.
    pub toggles: Toggles,
    pub targets: Vec<Target>,
    pub command: Vec<OsString>,
    /// `-l` and `-w`.
    pub duration: Option<Duration>,
    pub interval: Option<Duration>,
    /// `-O`, `-R` and `-o`.
    pub log_to: Option<OsString>,
    pub log_from: Option<OsString>,
    pub print_to: Option<PathBuf>,
    pub analyses: Analyses,
    pub verbosity: u32,
    pub frequency: Option<u64>,
    pub buffer_size: Option<u64>,
    pub no_symbols: bool,
    pub labels: bool,
    /// `--tls`: symbols, and the bytes to take of each.
    pub variables: Vec<(String, Option<u32>)>,
    pub unwind: Unwind,
    pub stack_size: Option<u32>,
    pub no_user_callers: bool,
    pub off_cpu: bool,
    /// The length of a segment.
    pub rotate: Option<Duration>,
    pub keep: Keep,
    /// `--all`.
    pub whole_machine: bool,
    /// Whether the command line names no event, but only what to profile.
    pub is_short_form: bool,
    /// Whether an older log of the same name is renamed, as the user did not choose that name.
    pub keeps_previous_log: bool,
    pub stat: bool,
    pub json: bool,
    /// What is allowed but probably not meant.
    pub warnings: Vec<String>,
}

/// The most bytes that `--tls` takes of a variable, and the most variables.
pub const MAX_VARIABLE_SIZE: u32 = 256;
pub const MAX_VARIABLES: usize = 8;

impl Options {
    pub fn copies_stacks(&self) -> bool {
        CAN_UNWIND
            && self.unwind != Unwind::FramePointers
            && self.requests.iter().any(Request::has_call_chains)
    }

    /// Whether to exit with the command's status, which pmcstat's own forms do not.
    pub fn passes_status_on(&self) -> bool {
        self.is_short_form || self.stat
    }

    /// With `--off-cpu`, the event whose threads' waits are recorded.
    pub fn waits_like(&self) -> Option<&Request> {
        self.requests.iter().find(|request| self.off_cpu && request.is_clock())
    }

    pub fn coverage(&self) -> Coverage {
        if self.rotate.is_some() {
            Coverage::Segment
        } else if self.command.is_empty() || self.duration.is_some() {
            Coverage::Interval
        } else {
            Coverage::Command
        }
    }

    pub fn reads_labels(&self) -> bool {
        self.labels || !self.variables.is_empty()
    }

    pub fn samples(&self) -> bool {
        self.requests.iter().any(|request| request.mode.is_sampling())
    }

    pub fn logs(&self) -> bool {
        self.requests.iter().any(Request::logs)
    }

    /// Whether a live run's records are printed, for want of anywhere else to go.
    pub fn dumps(&self) -> bool {
        self.logs() && self.log_to.is_none() && !self.analyses.top && !self.analyses.has_report()
    }

    /// The time between rows and frames.
    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(5))
    }
}
