//! The list of formats: how each is recognised, and how its samples are read.

use pmc_image::Archive;
use pmclog_format::{ErrorKind, Preamble};

use super::sample::RawSample;
use super::{perf, pmclog, text};

/// Reads the samples in a chunk of an input.
#[derive(Debug)]
pub enum Decoder {
    Pmclog(pmclog::Decoder),
    Perf(Box<perf::Header>),
}

impl Decoder {
    /// `bytes` are whole records, and start at `offset` in their file.
    #[inline(always)]
    pub fn for_each_sample<'a>(
        &self,
        bytes: &'a [u8],
        offset: u64,
        visit: impl FnMut(RawSample<'a>),
    ) {
        match self {
            Self::Pmclog(decoder) => decoder.for_each_sample(bytes, offset, visit),
            Self::Perf(header) => perf::for_each_sample(header, bytes, offset, visit),
        }
    }
}

/// Whether a file that starts with `prefix` is in any of the formats.
pub fn is_known(prefix: &[u8]) -> bool {
    !Preamble::detect(prefix).is_err_and(|error| matches!(error.kind, ErrorKind::NotALog(_)))
        || Archive::is_tar(prefix)
        || perf::is_perf_data(prefix)
        || text::kind_of(prefix).is_some()
}
