//! The options that say where files are, and what a log omits.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use pmc_image::{Debuginfod, PageSize, Search};
use pmc_profile::Options;
use pmclog_format::EventCode;

use super::values;
use crate::output::Messages;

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
        let console = messages.console.for_threads();
        let on_download = move |url: &str, size: Option<u64>| {
            let size =
                size.map_or(String::new(), |bytes| format!(" ({:.1} MB)", bytes as f64 / 1e6));
            console.report("note", &format!("downloading {url}{size}"));
        };
        search.debuginfod = Debuginfod::from_environment(Box::new(on_download)).map(Arc::new);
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
