//! Profiles in the formats of other tools.

pub mod callgrind;
pub mod firefox;
#[cfg(feature = "parquet")]
pub mod parquet;
pub mod pprof;
pub mod speedscope;
