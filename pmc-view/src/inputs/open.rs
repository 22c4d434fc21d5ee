//! Opens one input, and refuses it for views that need more than it has.

use std::io::{BufWriter, Seek, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use pmc_profile::{
    Contents, Event, Facts, ImportKind, MAX_JOINED_LOGS, Options, Recording, Source, Warning,
};
use pmclog_format::extension::Coverage;

use super::chosen::Chosen;
use super::folders::{Listed, expand, is_folder_of_logs};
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
    /// Whether it is one of the segments that count as one recording.
    pub is_segment: bool,
    /// Whether a recorder may still be writing it.
    pub is_newest: bool,
    pub folder: Option<PathBuf>,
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
            is_segment: false,
            is_newest: false,
            folder: None,
            span: source.span(),
        }
    }

    pub fn with_place(self, listed: &Listed) -> Self {
        let (is_segment, is_newest) = (listed.start.is_some(), listed.is_newest());
        Self { is_segment, is_newest, folder: listed.folder.clone(), ..self }
    }

    /// Its name, or its folder's.
    pub fn title(&self) -> String {
        self.folder.as_ref().map_or(self.name.clone(), |folder| folder.display().to_string())
    }

    pub fn coverage(&self) -> Coverage {
        let capture = self.facts.as_ref().and_then(|facts| facts.capture.as_ref());
        capture.map(|capture| capture.coverage).unwrap_or_default()
    }

    /// The seconds in which it could have had samples, as far as that is known.
    pub fn covered(&self) -> Option<RangeInclusive<f64>> {
        // What `filter` makes of a segment has its ends, but not all that lay between.
        let is_whole =
            self.is_segment && self.folder.is_some() && self.coverage() == Coverage::Segment;
        let Some(facts) = self.facts.as_ref().filter(|_| is_whole) else {
            return self.span();
        };
        let last = facts.closed_at.or(facts.sample_stamps.map(|stamps| stamps.1));
        Some(facts.seconds(facts.first_stamp)?..=facts.seconds(last.unwrap_or(0))?)
    }

    /// The seconds from its first sample to its last, on the inputs' clock.
    pub fn span(&self) -> Option<RangeInclusive<f64>> {
        self.facts.as_ref().map_or(self.span.clone(), Facts::span)
    }
}

/// Warns of what is wrong with the input. A segment that cannot be read gives no source.
pub fn open(
    listed: &Listed,
    options: &Options,
    messages: &Messages<'_>,
) -> Result<Vec<Source>, Error> {
    let sources = match Source::open(&listed.path, options) {
        // `--keep` has removed it since the folder was listed.
        Err(_) if listed.start.is_some() && !listed.path.exists() => Vec::new(),
        Err(error) if listed.start.is_some() && std::fs::File::open(&listed.path).is_ok() => {
            messages.warn(&format!("left out {error}"));
            messages.add_defect(format!("{} is damaged", listed.path.display()));
            Vec::new()
        }
        outcome => outcome?,
    };
    for source in &sources {
        let is_growing =
            listed.is_newest() && source.recording().is_some_and(|log| !log.facts().is_closed());
        let is_of_end = |warning: &&Warning| {
            matches!(warning, Warning::CutShort(_) | Warning::BadCompression(..))
        };
        for warning in
            source.warnings().iter().filter(|warning| !(is_growing && is_of_end(warning)))
        {
            messages.warn(&format!("{}: {warning}", source.name()));
            if warning.is_damage() {
                messages.add_defect(format!("{} is damaged", source.name()));
            }
        }
    }
    Ok(sources)
}

/// The logs of a file or a folder, all open at once and joined in one file.
pub fn open_all(
    path: &Path,
    options: &Options,
    messages: &Messages<'_>,
) -> Result<Vec<Source>, Error> {
    let listed = expand(&[path.into()])?;
    if !is_folder_of_logs(path) {
        return open(&listed[0], options, messages);
    }
    refuse_too_many(listed.len(), path)?;
    let mut joined = BufWriter::new(tempfile::tempfile().map_err(pmc_output::Error::temporary)?);
    for own in &listed {
        for source in open(own, options, messages)? {
            let mut write =
                |bytes: &[u8]| joined.write_all(bytes).map_err(pmc_output::Error::temporary);
            Chosen::all(require_log(&source)?).for_each_record(|raw| Ok(write(raw.bytes())?))?;
        }
    }
    let rewound = joined.rewind().and_then(|()| joined.into_inner().map_err(Into::into));
    let file = rewound.map_err(pmc_output::Error::temporary)?;
    Ok(Source::from_file(&path.display().to_string(), file, options)?)
}

/// Fails if so many logs could not be read back from one file.
pub fn refuse_too_many(logs: usize, input: &Path) -> Result<(), Error> {
    match logs as u64 > MAX_JOINED_LOGS {
        true => Err(Error::TooManyToJoin { path: input.into(), most: MAX_JOINED_LOGS }),
        false => Ok(()),
    }
}

pub fn open_one_log(
    path: &Path,
    options: &Options,
    messages: &Messages<'_>,
) -> Result<Box<Recording>, Error> {
    let mut sources = open_all(path, options, messages)?;
    require_log(&sources[0])?;
    match sources.pop() {
        Some(Source::Log(recording)) if sources.is_empty() => Ok(recording),
        _ => Err(Error::SeveralLogs { path: path.into() }),
    }
}

pub fn require_log(source: &Source) -> Result<&Recording, Error> {
    source.recording().ok_or_else(|| Summary::of(source).lack(Need::Records))
}
