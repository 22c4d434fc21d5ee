//! What no real input comes near, and what a hostile one could otherwise multiply without bound.
//!
//! `docs/limits.md` lists them.

use crate::error::Cause;

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub most: u64,
    what: &'static str,
}

/// Forks, execs, mappings, names and symbols are all kept in memory.
pub const HISTORY_BYTES: Limit =
    Limit { most: 4 << 30, what: "bytes of records other than samples" };
/// A process that execs a small program takes about twenty.
pub const PROCESS_CHANGES: Limit =
    Limit { most: 50_000_000, what: "forks, execs, exits and mappings" };
/// One record can make many, from a file with many sections.
pub const MAPPINGS: Limit = Limit { most: 25_000_000, what: "mappings" };
pub const IMAGES: Limit = Limit { most: 250_000, what: "images" };
pub const COUNTERS: Limit = Limit { most: 65_536, what: "counters" };
/// The most logs that one file may hold.
pub const MAX_JOINED_LOGS: u64 = 1024;
pub const JOINED_LOGS: Limit = Limit { most: MAX_JOINED_LOGS, what: "logs joined in one file" };
pub const TEXT_LINE: Limit = Limit { most: 16 << 20, what: "bytes in one line" };
/// Beyond this, sums lose their precision in JSON.
pub const TEXT_SAMPLES: Limit = Limit { most: 1 << 53, what: "samples" };
pub const TEXT_FRAMES: Limit = Limit { most: 1 << 27, what: "frames in its stacks" };
pub const PERF_SWITCHES: Limit = Limit { most: 1 << 27, what: "records of context switches" };
pub const BRANCHES: Limit =
    Limit { most: 1 << 24, what: "distinct branches and runs between them" };
pub const PERF_FILES: Limit = Limit { most: 8192, what: "files in its folder" };
pub const PPROF_BYTES: Limit = Limit { most: 1 << 30, what: "bytes of pprof" };
pub const PPROF_MESSAGE: Limit = Limit { most: 4 << 20, what: "bytes in one entry" };
pub const PPROF_TEXT: Limit =
    Limit { most: 4 << 30, what: "bytes of names and labels, over all their uses" };
pub const STACK_FRAMES: Limit = Limit { most: 1 << 20, what: "frames in one stack" };
pub const PPROF_ENTRIES: Limit = Limit { most: 1 << 24, what: "strings, functions and locations" };
/// Of an input whose frames have names, these are all kept in memory.
pub const IMPORTED_ROWS: Limit = Limit { most: 1 << 25, what: "samples or distinct stacks" };

impl Limit {
    /// What `packed` compressed bytes may expand to.
    pub fn expansion(packed: u64) -> Self {
        let what = "bytes once decompressed, which is over 1,000 times its size";
        Self { most: packed.saturating_mul(1000).max(1 << 30), what }
    }

    pub fn check(self, count: u64) -> Result<(), Cause> {
        if count > self.most { Err(Cause::Limit(self.most, self.what)) } else { Ok(()) }
    }
}
