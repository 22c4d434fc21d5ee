//! The form of a view's result, and why there may be none.

use std::io;

/// Why a view failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log could not be read.
    #[error(transparent)]
    Log(#[from] pmc_profile::Error),
    /// The result could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// An output was refused, or could not be opened.
    #[error(transparent)]
    Output(#[from] pmc_output::Error),
    /// The input lacks what the view needs.
    #[error("{0}")]
    Lacking(String),
}

/// The form of a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all, and docs would clutter --help")]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

/// How a view is to be written.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// The form.
    pub format: Format,
    /// The columns of the terminal, to which long names are shortened; `None` leaves them whole.
    pub width: Option<usize>,
}
