//! Any input, recognised by its content.

use std::fs::File;
use std::path::Path;

use pmc_image::demangle;

use crate::count::Query;
use crate::error::{Error, Warning};
use crate::history::{Event, Options, Recording};
use crate::input::text::{self, Imported, TextKind};
use crate::input::{LogFile, is_known, perf};
use crate::model::Profile;

/// Where samples come from.
#[derive(Debug)]
pub enum Source {
    /// A log, an archive or a perf.data file, which has every sample by itself.
    Log(Box<Recording>),
    /// A text that has only the sum of each stack.
    Text(Box<Text>),
}

/// The stacks of a text.
#[derive(Debug)]
pub struct Text {
    /// What messages call it.
    pub name: String,
    /// What it was.
    pub kind: TextKind,
    /// Its events. Their samples count as those of CPU 0.
    pub events: Vec<Event>,
    /// What was wrong with it.
    pub warnings: Vec<Warning>,
    stacks: Profile,
}

impl Source {
    /// Opens a file, plain or compressed; `-` is standard input. Joined logs give a source each.
    pub fn open(path: &Path, options: &Options) -> Result<Vec<Self>, Error> {
        Self::read(LogFile::open(path, is_known, &options.progress)?, options)
    }

    /// The same for an open file, pipe or socket. Messages call it `name`.
    pub fn from_file(name: &str, file: File, options: &Options) -> Result<Vec<Self>, Error> {
        Self::read(LogFile::from_file(name, file, is_known, &options.progress)?, options)
    }

    fn read(file: LogFile, options: &Options) -> Result<Vec<Self>, Error> {
        let prefix = file.prefix()?;
        if perf::is_perf_data(&prefix) {
            return Ok(vec![Self::Log(Recording::of_perf_data(file, options)?.into())]);
        }
        let Some(kind) = text::kind_of(&prefix) else {
            let logs = Recording::of_logs(file, options)?;
            return Ok(logs.into_iter().map(|log| Self::Log(log.into())).collect());
        };
        let Imported { events, warnings, stacks } = text::read(&file, kind)?;
        let event = |(name, samples)| Event {
            name,
            is_named: true,
            cpus: [(0, samples)].into(),
            ..Event::default()
        };
        let events = events.into_iter().map(event).collect();
        let text = Text { name: file.name().into(), kind, events, warnings, stacks };
        Ok(vec![Self::Text(text.into())])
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

    /// Counts the samples that `query` selects. Of a text's, it can select only by event, frame
    /// and host.
    pub fn profile(&self, query: &Query) -> Result<Profile, Error> {
        match self {
            Self::Log(recording) => recording.profile(query),
            Self::Text(text) => Ok(text.profile(query)),
        }
    }
}

impl Text {
    fn profile(&self, query: &Query) -> Profile {
        let mut profile = self.stacks.clone();
        profile.weighting = query.weighting;
        let is_taken = profile.groups.map(|group| {
            query.takes_event(&group.event) && query.selection.takes_labels(&group.labels)
        });
        profile.rows.retain(|row| is_taken[row.group]);
        for function in profile.functions.values_mut().iter_mut().filter(|_| !query.no_demangle) {
            function.name = demangle(&function.name).into();
        }
        profile.mark_idle();
        profile.filter(&query.filter);
        profile.normalized()
    }
}
