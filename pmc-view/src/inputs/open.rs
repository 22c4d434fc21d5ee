//! Opens one input, and refuses it for views that need more than it has.

use std::path::Path;

use pmc_profile::{Detail, Event, Facts, Options, Query, Recording, Source, Weighting};

use crate::error::Error;
use crate::output::Messages;

/// What is known of an input while it is closed.
pub struct Summary {
    pub name: String,
    pub events: Vec<Event>,
    /// `None` for a text.
    pub facts: Option<Facts>,
}

impl Summary {
    pub fn of(source: &Source) -> Self {
        let facts = source.recording().map(|log| log.facts().clone());
        Self { name: source.name().into(), events: source.events().to_vec(), facts }
    }

    /// Fails unless it has what `query` asks for.
    pub fn check(&self, query: &Query) -> Result<(), Error> {
        let Query { selection, split, .. } = query;
        let input = || self.name.clone();
        let Some(facts) = &self.facts else {
            let wanted = if query.keeps_samples || split.time.is_some() {
                RECORDS
            } else if selection.needs_records() || split.process || split.cpu {
                "processes, threads, CPUs or times"
            } else if query.weighting == Weighting::Period {
                "periods"
            } else if query.detail == Detail::Line {
                "source lines"
            } else {
                return Ok(());
            };
            return Err(Error::OnlySums { input: input(), wanted });
        };
        if facts.lacks_cpus && (split.cpu || !selection.cpus.is_empty()) {
            return Err(Error::NoCpus { input: input() });
        }
        if facts.stamps_per_second == 0 && !selection.seconds.is_empty() {
            return Err(Error::NoTimeScale { input: input() });
        }
        Ok(())
    }

    pub fn require_log(&self) -> Result<&Facts, Error> {
        self.facts
            .as_ref()
            .ok_or_else(|| Error::OnlySums { input: self.name.clone(), wanted: RECORDS })
    }
}

const RECORDS: &str = "records, times or addresses";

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
    source
        .recording()
        .ok_or_else(|| Error::OnlySums { input: source.name().into(), wanted: RECORDS })
}

pub fn require_times(name: &str, facts: &Facts) -> Result<(), Error> {
    match facts.stamps_per_second {
        0 => Err(Error::NoTimeScale { input: name.into() }),
        _ => Ok(()),
    }
}
