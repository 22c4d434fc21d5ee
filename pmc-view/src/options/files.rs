//! The options that say where files are, and what a log omits.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use pmc_image::{Debuginfod, PageSize, Search};
use pmc_profile::Options;
use pmclog_format::EventCode;

use super::values;
use crate::output::Messages;

const DEBUGINFOD_TIMEOUT: Duration = Duration::from_secs(10);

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
    /// FreeBSD's lib/libpmc/pmu-events, which names the events of a stock log
    #[arg(long, value_name = "DIR", value_parser = event_tables)]
    pub event_tables: Option<PathBuf>,
    /// The ticks of the log's clock in a second
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u64).range(1..))]
    pub tsc_freq: Option<u64>,
}

impl Files {
    /// Warns of folders that do not exist.
    pub fn options(&self, messages: &Messages<'_>) -> Options {
        let mut search = Search::default();
        search.sysroots =
            self.sysroot.iter().filter(|root| !root.as_os_str().is_empty()).cloned().collect();
        search.kernel_dirs = self.kernel_dir.clone();
        search.debug_dirs = self.debug_dir.clone();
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
                messages.warn(&format!("{option} {}: no such folder", absent.display()));
            }
        }
        Options {
            search,
            page_size: self.page_size,
            event_names: self.event_name.clone(),
            event_tables: self.event_tables.clone(),
            stamps_per_second: self.tsc_freq,
            progress: messages.console.progress(),
            ..Options::default()
        }
    }
}

fn event_tables(folder: &str) -> Result<PathBuf, &'static str> {
    match pmc_profile::has_event_tables(folder.as_ref()) {
        true => Ok(folder.into()),
        false => Err("it lacks arch/*/mapfile.csv; give lib/libpmc/pmu-events of FreeBSD's source"),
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
