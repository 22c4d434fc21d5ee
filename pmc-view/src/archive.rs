//! Packs a log with the files that its samples need.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;

use pmc_image::ArchiveWriter;
use pmc_profile::{Detail, LogFile, Profile, Query, Recording};

use crate::text::lossy;
use crate::{Error, advice};

/// What to pack besides the files that the samples touch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The sampled source files that every user may read, or that lie in a folder that was given.
    pub sources: bool,
    /// Every image that was mapped, as the decoding of a trace needs.
    pub all_images: bool,
}

/// What went into an archive.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Images and debug files.
    pub files: usize,
    /// The source files, by the paths that DWARF gives them.
    pub sources: Vec<String>,
    /// Those that were left out, as not every user may read them and their folder was not given.
    pub private_sources: Vec<String>,
    /// The source files that were asked for and not found.
    pub missing_sources: Vec<String>,
    /// The sampled images that were not found, and whose function names the log holds.
    pub names_only: Vec<String>,
}

/// Resolves every sample down to its source line, which finds every file that any view needs.
pub fn survey(recording: &Recording) -> Result<Profile, Error> {
    let mut query = Query::default();
    (query.detail, query.no_demangle) = (Detail::Line, true);
    Ok(recording.profile(&query)?)
}

/// Writes `file` with the files that the [`survey`] of each log in it found.
pub fn write(
    file: &LogFile,
    logs: &[(&Recording, &Profile)],
    options: &Options,
    out: &mut dyn Write,
) -> Result<Summary, Error> {
    let mut writer = ArchiveWriter::new(out, file.reader(), file.size())?;
    let (mut summary, mut sources) = (Summary::default(), BTreeMap::new());
    let surveys = logs.iter().flat_map(|log| log.1.images());
    let touched: BTreeSet<_> = surveys.map(|used| Arc::as_ptr(&used.image)).collect();
    let mut entries: Vec<_> = logs.iter().flat_map(|log| log.0.images()).collect();
    // Of two entries for one image the later counts, and that must be the whole file.
    entries.sort_by_key(|entry| touched.contains(&Arc::as_ptr(&entry.image)));
    for entry in entries {
        if touched.contains(&Arc::as_ptr(&entry.image))
            || options.all_images && entry.image.bytes().is_some()
        {
            summary.files += writer.add_image(&entry.image)?;
            if advice::has_names_only(&entry.image) {
                summary.names_only.push(lossy(&entry.image.identity().path));
            }
        } else if entry.logged_id.is_none() {
            // A stock log does not say how far this reached, nor which run-time linker it used.
            writer.add_headers(&entry.image)?;
        }
    }
    for (recording, survey) in logs.iter().filter(|_| options.sources) {
        sources.extend(
            survey
                .frames()
                .iter()
                .filter_map(|frame| Some((frame.file.as_deref()?, recording.search()))),
        );
    }
    for (path, search) in sources {
        match search.shareable_source_file(path) {
            Some(content) => {
                writer.add_source(path, content.as_ref())?;
                summary.sources.push(path.into());
            }
            None if search.source_file(path).is_some() => summary.private_sources.push(path.into()),
            None => summary.missing_sources.push(path.into()),
        }
    }
    writer.finish()?;
    Ok(summary)
}
