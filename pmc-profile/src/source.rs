//! Any input, recognised by its content.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::count::Query;
use crate::error::{Error, Warning};
use crate::history::{Event, Options, Recording};
use crate::input::import::{self, ImportKind, Imported};
use crate::input::{LogFile, perf};
use crate::model::{Contents, Profile};

/// Where samples come from.
#[derive(Debug)]
pub enum Source {
    /// A log, an archive or a perf.data file, whose samples have addresses.
    Log(Box<Recording>),
    /// Another profiler's result, whose frames have names.
    Import(Box<Import>),
}

/// The stacks of a text or a pprof file.
#[derive(Debug)]
pub struct Import {
    /// What messages call it.
    pub name: String,
    /// What it was.
    pub kind: ImportKind,
    /// Its events. Their samples count as those of CPU 0.
    pub events: Vec<Event>,
    /// What was wrong with it.
    pub warnings: Vec<Warning>,
    contents: Contents,
    stacks: Profile,
}

impl Source {
    /// Opens a file, plain or compressed; `-` is standard input. Joined logs give a source each.
    pub fn open(path: &Path, options: &Options) -> Result<Vec<Self>, Error> {
        Self::read(LogFile::open(path, &options.progress)?, options)
    }

    /// The same for an open file, pipe or socket. Messages call it `name`.
    pub fn from_file(name: &str, file: File, options: &Options) -> Result<Vec<Self>, Error> {
        Self::read(LogFile::from_file(name, file, &options.progress)?, options)
    }

    fn read(file: LogFile, options: &Options) -> Result<Vec<Self>, Error> {
        let prefix = file.prefix()?;
        if perf::is_perf_data(&prefix) {
            return Ok(vec![Self::Log(Recording::of_perf_data(file, options)?.into())]);
        }
        if let Some(kind) = import::kind_of(&prefix) {
            return Ok(vec![Self::Import(Import::read(&file, kind, options)?.into())]);
        }
        let logs = Recording::of_logs(file, options)?;
        Ok(logs.into_iter().map(|log| Self::Log(log.into())).collect())
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        match self {
            Self::Log(recording) => recording.log().name(),
            Self::Import(import) => &import.name,
        }
    }

    /// Its events.
    pub fn events(&self) -> &[Event] {
        match self {
            Self::Log(recording) => recording.events(),
            Self::Import(import) => &import.events,
        }
    }

    /// What was wrong with it.
    pub fn warnings(&self) -> &[Warning] {
        match self {
            Self::Log(recording) => &recording.facts().warnings,
            Self::Import(import) => &import.warnings,
        }
    }

    /// What it tells of its samples.
    pub fn contents(&self) -> Contents {
        match self {
            Self::Log(recording) => recording.facts().contents(),
            Self::Import(import) => import.contents,
        }
    }

    /// The seconds from its first sample to its last, if it has times.
    pub fn span(&self) -> Option<RangeInclusive<f64>> {
        match self {
            Self::Log(recording) => recording.facts().span(),
            Self::Import(import) => {
                let times = import.stacks.timed_samples.iter().map(|sample| sample.nanoseconds);
                times.max().filter(|_| import.contents.times).map(|last| 0.0..=last as f64 / 1e9)
            }
        }
    }

    /// Its recording, unless it is an import.
    pub fn recording(&self) -> Option<&Recording> {
        match self {
            Self::Log(recording) => Some(recording),
            Self::Import(_) => None,
        }
    }

    /// Counts the samples that `query` selects, as far as its [`Contents`] allow.
    pub fn profile(&self, query: &Query) -> Result<Profile, Error> {
        match self {
            Self::Log(recording) => recording.profile(query),
            Self::Import(import) => Ok(query.narrow(&import.stacks)),
        }
    }
}

impl Import {
    fn read(file: &LogFile, kind: ImportKind, options: &Options) -> Result<Self, Error> {
        let imported = import::read(file, kind, options.keeps_cores_apart);
        let Imported { events, contents, warnings, mut stacks } =
            imported.map_err(|cause| Error::new(file.name(), cause))?;
        let first = stacks.timed_samples.iter().map(|sample| sample.nanoseconds).min();
        for sample in &mut stacks.timed_samples {
            sample.nanoseconds -= first.unwrap_or(0);
        }
        let events = events.into_iter().map(|(name, requested, samples)| Event {
            unit: stacks.weight_unit(&name),
            name: name.to_string(),
            is_named: true,
            requested,
            cpus: [(0, samples)].into(),
            ..Event::default()
        });
        let events = events.collect();
        Ok(Self { name: file.name().into(), kind, events, warnings, contents, stacks })
    }
}
