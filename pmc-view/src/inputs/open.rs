//! Opens one input, and refuses it for views that need more than it has.

use std::ops::RangeInclusive;
use std::path::Path;

use pmc_profile::{Contents, Event, Facts, ImportKind, Options, Recording, Source};

use super::needs::Need;
use crate::error::Error;
use crate::output::Messages;

/// What is known of an input while it is closed.
pub struct Summary {
    pub name: String,
    pub events: Vec<Event>,
    pub contents: Contents,
    /// `None` for an import.
    pub facts: Option<Facts>,
    /// `None` for a log.
    pub kind: Option<ImportKind>,
    /// On its own clock.
    span: Option<RangeInclusive<f64>>,
}

impl Summary {
    pub fn of(source: &Source) -> Self {
        Self {
            name: source.name().into(),
            events: source.events().to_vec(),
            contents: source.contents(),
            facts: source.recording().map(|log| log.facts().clone()),
            kind: if let Source::Import(import) = source { Some(import.kind) } else { None },
            span: source.span(),
        }
    }

    /// The seconds from its first sample to its last, on the inputs' clock.
    pub fn span(&self) -> Option<RangeInclusive<f64>> {
        self.facts.as_ref().map_or(self.span.clone(), Facts::span)
    }
}

/// Warns of what is wrong with the input.
pub fn open(path: &Path, options: &Options, messages: &Messages<'_>) -> Result<Vec<Source>, Error> {
    let sources = Source::open(path, options)?;
    for source in &sources {
        for warning in source.warnings() {
            messages.warn(&format!("{}: {warning}", source.name()));
            if warning.is_damage() {
                messages.add_defect(format!("{} is damaged", source.name()));
            }
        }
    }
    Ok(sources)
}

pub fn open_one_log(
    path: &Path,
    options: &Options,
    messages: &Messages<'_>,
) -> Result<Box<Recording>, Error> {
    let mut sources = open(path, options, messages)?;
    require_log(&sources[0])?;
    match sources.pop() {
        Some(Source::Log(recording)) if sources.is_empty() => Ok(recording),
        _ => Err(Error::SeveralLogs { path: path.into() }),
    }
}

pub fn require_log(source: &Source) -> Result<&Recording, Error> {
    source.recording().ok_or_else(|| Summary::of(source).lack(Need::Records))
}
