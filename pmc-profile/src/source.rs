//! Any input, recognised by its content.

use std::path::Path;

use crate::import::text;
use crate::{Error, Event, Imported, LogFile, Options, Profile, Query, Recording, Warning};

/// Where samples come from.
#[derive(Debug)]
#[non_exhaustive]
pub enum Source {
    /// A log, an archive or a perf.data file, which has every sample by itself.
    Log(Box<Recording>),
    /// A text that has only the sum of each stack.
    Text(Box<Imported>),
}

impl Source {
    /// Opens a file, plain or compressed; `-` is standard input. Joined logs give a source each.
    pub fn open(path: &Path, options: &Options) -> Result<Vec<Self>, Error> {
        let file = LogFile::open(path, &options.progress)?;
        Ok(match text::kind_of(&file.prefix()?) {
            Some(kind) => vec![Self::Text(text::read(&file, kind)?.into())],
            None => Recording::open(file, options)?
                .into_iter()
                .map(|log| Self::Log(log.into()))
                .collect(),
        })
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        match self {
            Self::Log(recording) => recording.log().name(),
            Self::Text(text) => &text.name,
        }
    }

    /// Its events.
    pub fn events(&self) -> &[Event] {
        match self {
            Self::Log(recording) => recording.events(),
            Self::Text(text) => &text.events,
        }
    }

    /// What was wrong with it.
    pub fn warnings(&self) -> &[Warning] {
        match self {
            Self::Log(recording) => &recording.facts().warnings,
            Self::Text(text) => &text.warnings,
        }
    }

    /// Its recording, unless it is a text.
    pub fn recording(&self) -> Option<&Recording> {
        match self {
            Self::Log(recording) => Some(recording),
            Self::Text(_) => None,
        }
    }

    /// Counts the samples that `query` selects. Of a text's, it can select only by event and frame.
    pub fn profile(&self, query: &Query) -> Result<Profile, Error> {
        match self {
            Self::Log(recording) => recording.profile(query),
            Self::Text(text) => Ok(text.profile(query)),
        }
    }
}
