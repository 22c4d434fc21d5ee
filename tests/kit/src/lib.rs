//! What the tests and benchmarks share: scratch folders, compilers, made-up logs and real ones.

mod elf;
mod log;
mod perf_file;
mod perf_trace;
mod real;
mod run;
mod terminal;

pub use elf::Linked;
pub use log::{LogBuilder, PID};
pub use perf_file::PerfFile;
pub use perf_trace::perf_data;
pub use real::{in_repository, in_shared, read_text, stand_in_root, truth};
pub use run::{
    Counts, Outcome, Scratch, assert_near, assert_shares, assert_split, counts, has_frame,
    parse_folded, share,
};
pub use terminal::Terminal;
