//! The list of formats: how each is recognised, and how its samples are read.

use pmc_image::Archive;
use pmclog_format::{ErrorKind, Preamble};

use super::{import, perf, pmclog};

/// Reads the samples in a chunk of an input.
#[derive(Debug)]
pub enum Decoder {
    Pmclog(pmclog::Decoder),
    Perf(Box<perf::Decoder>),
}

/// Whether a file that starts with `prefix` is in any of the formats.
pub fn is_known(prefix: &[u8]) -> bool {
    !Preamble::detect(prefix).is_err_and(|error| matches!(error.kind, ErrorKind::NotALog(_)))
        || Archive::is_tar(prefix)
        || perf::is_perf_data(prefix)
        || import::kind_of(prefix).is_some()
}
