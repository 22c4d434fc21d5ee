//! Packs a log with the files that its samples need.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use pmc_image::ArchiveWriter;
use pmc_profile::{Detail, Profile, Query, Recording};

use crate::Error;

/// What went into an archive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Images and debug files.
    pub files: usize,
    /// Source files.
    pub sources: usize,
    /// The source files that were asked for and not found.
    pub missing_sources: usize,
}

/// Resolves every sample down to its source line, which finds every file that any view needs.
pub fn survey(recording: &Recording) -> Result<Profile, Error> {
    let mut query = Query::default();
    (query.detail, query.no_demangle) = (Detail::Line, true);
    Ok(recording.profile(&query)?)
}

/// Writes the log and the files that its [`survey`] found, and the sampled sources if asked.
pub fn write(
    recording: &Recording,
    survey: &Profile,
    with_sources: bool,
    out: &mut dyn Write,
) -> Result<Summary, Error> {
    let log = recording.log();
    let mut writer = ArchiveWriter::new(out, log.reader(), log.size())?;
    let mut summary = Summary::default();
    let touched: BTreeSet<_> =
        survey.images().iter().map(|used| Arc::as_ptr(&used.image)).collect();
    for entry in recording.images() {
        if touched.contains(&Arc::as_ptr(&entry.image)) {
            summary.files += writer.add_image(&entry.image)?;
        } else if entry.logged_id.is_none() {
            // A stock log does not say how far this reached, nor which run-time linker it used.
            writer.add_headers(&entry.image)?;
        }
    }
    let frames = survey.frames().iter().filter(|_| with_sources);
    for path in frames.filter_map(|frame| frame.file.as_deref()).collect::<BTreeSet<_>>() {
        match recording.search().source_file(path) {
            Some(content) => {
                writer.add_source(path, content.as_ref())?;
                summary.sources += 1;
            }
            None => summary.missing_sources += 1,
        }
    }
    writer.finish()?;
    Ok(summary)
}
