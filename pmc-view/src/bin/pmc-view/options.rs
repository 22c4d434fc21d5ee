//! The options that mean the same in every view.

use std::env;
use std::num::NonZeroUsize;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use pmc_image::{Debuginfod, PageSize};
use pmc_profile::{Glob, Options, Query};
use pmc_view::{By, Format};
use pmclog_format::EventCode;
use regex::Regex;

use crate::{report, values};

const DEBUGINFOD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Write the result here
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The form of the result, which the suffix of the output's name also sets
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Fail if the input is damaged or an image is missing
    #[arg(long)]
    pub strict: bool,
    /// The threads to use [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = values::threads)]
    pub threads: Option<NonZeroUsize>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Finding files, and what the log omits")]
pub struct Files {
    /// A copy of the recording machine's files, used in place of this host's; repeatable
    #[arg(long, value_name = "DIR", env = "SYSROOT", value_parser = values::any_path)]
    pub sysroot: Vec<PathBuf>,
    /// The folder of the kernel and its modules; repeatable
    #[arg(long, value_name = "DIR")]
    pub kernel_dir: Vec<PathBuf>,
    /// A folder of debug files; repeatable
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// Source files whose path starts with FROM are in the folder TO; repeatable
    #[arg(long, value_name = "FROM=TO", value_parser = values::pair)]
    pub source_map: Vec<(String, String)>,
    /// The recording machine's page size, if the log lacks it
    #[arg(long, value_name = "BYTES", value_parser = values::page_size)]
    pub page_size: Option<PageSize>,
    /// Name the event that the log knows by this number; repeatable
    #[arg(long, value_name = "INDEX=NAME", value_parser = values::event_name)]
    pub event_name: Vec<(EventCode, String)>,
    /// The ticks of the log's clock in a second
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u64).range(1..))]
    pub tsc_freq: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Weight {
    #[default]
    Samples,
    Period,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Choosing samples and frames")]
pub struct Choice {
    /// This event, by name or by its number in the log; repeatable where a view takes several
    #[arg(long, value_name = "NAME")]
    pub event: Vec<String>,
    /// These processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pub pid: Vec<i32>,
    /// These threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    pub tid: Vec<u32>,
    /// Processes or threads with these names; * and ? are wildcards
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub comm: Vec<String>,
    /// These CPUs, such as 0,2,4-7
    #[arg(long, value_name = "CPU,...", value_delimiter = ',', value_parser = values::cpus)]
    pub cpu: Vec<RangeInclusive<u16>>,
    /// These seconds after the log's first record; repeatable
    #[arg(long, value_name = "A..B", value_parser = values::time_range)]
    pub time: Vec<Range<f64>>,
    /// Samples with this label, whose value may have wildcards; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    pub label: Vec<(String, String)>,
    /// Drop, instead of keep, what --pid, --tid, --comm, --cpu, --time and --label match
    #[arg(long)]
    pub invert: bool,
    /// Samples taken in user code
    #[arg(long)]
    pub user: bool,
    /// Samples taken in the kernel
    #[arg(long)]
    pub kernel: bool,
    /// Samples taken in an image with this path or file name; repeatable
    #[arg(long, value_name = "GLOB")]
    pub image: Vec<String>,
    /// Drop the samples in which a CPU had nothing to do
    #[arg(long)]
    pub no_idle: bool,
    /// Keep only the samples that have a matching frame; if repeated, all must match
    #[arg(long, value_name = "REGEX")]
    pub focus: Vec<Regex>,
    /// Drop the samples that have a matching frame; repeatable
    #[arg(long, value_name = "REGEX")]
    pub ignore: Vec<Regex>,
    /// Remove matching frames, and keep their samples; repeatable
    #[arg(long, value_name = "REGEX")]
    pub hide: Vec<Regex>,
    /// Give inlined functions no frames of their own
    #[arg(long)]
    pub no_inline: bool,
    /// Leave C++ and Rust names mangled
    #[arg(long)]
    pub no_demangle: bool,
    /// Add a root frame: process, comm, thread, cpu or label:KEY; repeatable
    #[arg(long, value_name = "WHAT", value_parser = values::group)]
    pub group_by: Vec<By>,
    /// Count samples, or the events that they stand for
    #[arg(long, value_enum, default_value_t)]
    pub weight: Weight,
}

impl Choice {
    /// Whether an option looks at a sample's process, thread, CPU or time.
    pub fn needs_records(&self) -> bool {
        !(self.pid.is_empty()
            && self.tid.is_empty()
            && self.comm.is_empty()
            && self.cpu.is_empty()
            && self.time.is_empty())
    }

    /// Whether an option other than --event may drop samples.
    pub fn filters(&self) -> bool {
        self.needs_records() || !self.label.is_empty() || !self.query().filter.is_empty()
    }

    /// The query for all events.
    pub fn query(&self) -> Query {
        let globs =
            |patterns: &[String]| patterns.iter().map(|pattern| Glob::from(&**pattern)).collect();
        let mut query = Query::default();
        (query.no_inline, query.no_demangle) = (self.no_inline, self.no_demangle);
        self.group_by.iter().for_each(|by| by.split(&mut query));

        let selection = &mut query.selection;
        (selection.pids, selection.tids, selection.names) =
            (self.pid.clone(), self.tid.clone(), globs(&self.comm));
        selection.cpus = self.cpu.iter().cloned().flatten().collect();
        (selection.seconds, selection.is_inverted) = (self.time.clone(), self.invert);
        for (key, value) in &self.label {
            match selection.labels.iter_mut().find(|label| label.0 == *key) {
                Some(label) => label.1.push((&**value).into()),
                None => selection.labels.push((key.clone(), vec![(&**value).into()])),
            }
        }
        let filter = &mut query.filter;
        (filter.focus, filter.ignore, filter.hide) =
            (self.focus.clone(), self.ignore.clone(), self.hide.clone());
        (filter.images, filter.no_idle) = (globs(&self.image), self.no_idle);
        filter.in_kernel = (self.user != self.kernel).then_some(self.kernel);
        query
    }
}

impl Files {
    /// Warns of folders that do not exist.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        let search = &mut options.search;
        search.sysroots =
            self.sysroot.iter().filter(|root| !root.as_os_str().is_empty()).cloned().collect();
        (search.kernel_dirs, search.debug_dirs) = (self.kernel_dir.clone(), self.debug_dir.clone());
        search.source_map =
            self.source_map.iter().map(|(from, to)| (from.clone(), to.into())).collect();
        search.debuginfod = debuginfod();
        // A kernel folder may lie inside a sysroot.
        let kernel_dirs = if search.sysroots.is_empty() { &search.kernel_dirs[..] } else { &[] };
        let options_with_folders = [
            ("--sysroot", &search.sysroots[..]),
            ("--kernel-dir", kernel_dirs),
            ("--debug-dir", &search.debug_dirs),
        ];
        for (option, folders) in options_with_folders {
            if let Some(absent) = folders.iter().find(|folder| !folder.is_dir()) {
                report("warning", &format!("{option} {}: no such folder", absent.display()));
            }
        }
        options.progress = crate::console::PROGRESS.clone();
        options.page_size = self.page_size;
        options.event_names = self.event_name.clone();
        options.stamps_per_second = self.tsc_freq;
        options
    }
}

/// The servers of `DEBUGINFOD_URLS`, with the cache and timeout that elfutils would use.
fn debuginfod() -> Option<Arc<Debuginfod>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let urls = variable("DEBUGINFOD_URLS")?;
    let cache = variable("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(|| {
        let caches = variable("XDG_CACHE_HOME").map(PathBuf::from);
        Some(caches.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("debuginfod_client"))
    })?;
    let seconds =
        variable("DEBUGINFOD_TIMEOUT").and_then(|text| text.to_str()?.parse::<u32>().ok());
    let timeout =
        seconds.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into()));
    Some(
        Debuginfod::new(&urls.to_string_lossy(), cache, timeout.unwrap_or(DEBUGINFOD_TIMEOUT))
            .into(),
    )
}
