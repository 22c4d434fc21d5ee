use std::path::PathBuf;
use std::sync::Arc;

use pmc_image::{ImageCache, PageSize, Search};
use pmclog_format::EventCode;

use crate::progress::Progress;

/// What the user adds to a log.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where its files are.
    pub search: Search,
    /// The files that other logs have had found with the same `search`.
    pub cache: Option<Arc<ImageCache>>,
    /// The page size, if the log does not record it.
    pub page_size: Option<PageSize>,
    /// Names for events of which the log has only a number.
    pub event_names: Vec<(EventCode, String)>,
    /// FreeBSD's `lib/libpmc/pmu-events`, which names the rest of those.
    pub event_tables: Option<PathBuf>,
    /// Its stamps in a second.
    pub stamps_per_second: Option<u64>,
    /// Whether to read the hardware trace that a perf.data file may hold.
    pub with_trace: bool,
    /// Whether its records are wanted, so that a perf.data file must first be written as a log.
    pub with_records: bool,
    /// Whether a hybrid CPU has an event for each kind of core, as in perf.
    pub keeps_cores_apart: bool,
    /// Where to note how far the work has come.
    pub progress: Arc<Progress>,
}
