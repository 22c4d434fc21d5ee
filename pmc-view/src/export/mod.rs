//! Profiles in the formats of other tools.

pub mod callgrind;
pub mod compiler;
pub mod data_set;
pub mod firefox;
pub mod parquet;
pub mod pprof;
pub mod speedscope;
