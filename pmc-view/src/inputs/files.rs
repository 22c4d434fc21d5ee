//! Takes a first look at the files that the chosen times need, and opens them again in their turn.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use pmc_profile::{Options, Source};

use super::clock;
use super::folders::Listed;
use super::open::{Summary, open};
use crate::error::Error;
use crate::options::Choice;
use crate::output::Messages;

/// Further files are closed after a first look.
const KEPT_OPEN: usize = 8;

struct InputFile {
    listed: Listed,
    /// `None` while it is closed.
    sources: Option<Vec<Source>>,
    /// Its part of the summaries.
    summaries: Range<usize>,
}

pub struct InputFiles {
    files: Vec<InputFile>,
    pub options: Options,
    /// The Unix time at which their clock starts, if all of them tell a date.
    pub started: Option<Duration>,
    /// The seconds from then to their end, also of the files that were left closed.
    pub end: f64,
    /// The seconds that the user chose; none for all.
    pub ranges: Vec<Range<f64>>,
}

/// A file after its first look.
type Seen = (Option<Vec<Source>>, Vec<Summary>);

impl InputFiles {
    pub fn open(
        all: Vec<Listed>,
        choice: &Choice,
        options: Options,
        messages: &Messages<'_>,
    ) -> Result<(Self, Vec<Summary>), Error> {
        let (mut open_count, title) = (0, all[0].folder.as_ref().unwrap_or(&all[0].path).clone());
        let mut look = |listed: &Listed| -> Result<Seen, Error> {
            let sources = open(listed, &options, messages)?;
            let summaries =
                sources.iter().map(|source| Summary::of(source).with_place(listed)).collect();
            let can_reopen = listed.path != Path::new("-") && listed.path.is_file();
            open_count += 1;
            Ok(((open_count <= KEPT_OPEN || !can_reopen).then_some(sources), summaries))
        };
        // These tell where the input ends, which its names do not.
        let first_look = |listed: &Listed| listed.next.is_none().then(|| look(listed)).transpose();
        let mut seen = all.iter().map(first_look).collect::<Result<Vec<_>, _>>()?;
        let earliest = all.iter().filter_map(|listed| listed.start).min();
        let mut known = Vec::from_iter(seen.iter_mut().flatten().flat_map(|seen| &mut seen.1));
        let started = clock::align(&mut known, earliest);
        let ends = known.iter().filter_map(|summary| summary.covered()).map(|own| *own.end());
        let named_ends =
            all.iter().filter_map(|own| Some(own.start?.saturating_sub(started?).as_secs_f64()));
        let end = ends.chain(named_ends).fold(0.0, f64::max);
        let ranges = choice.ranges(started, end);
        let ranges = ranges.ok_or_else(|| Error::NoDate { input: title.display().to_string() })?;

        let takes_all = ranges.is_empty() || choice.is_inverted();
        let is_needed =
            |own: &Listed| takes_all || own.may_touch(&ranges, started.unwrap_or_default());
        // With no other, the last can still say what there is.
        let has_any = all.iter().any(is_needed);
        let (mut files, mut summaries, last) = (Vec::new(), Vec::new(), all.len() - 1);
        for (index, (listed, seen)) in all.into_iter().zip(seen).enumerate() {
            if is_needed(&listed) || listed.start.is_none() || !has_any && index == last {
                let (sources, own) = seen.map_or_else(|| look(&listed), Ok)?;
                files.push(InputFile {
                    listed,
                    sources,
                    summaries: summaries.len()..summaries.len() + own.len(),
                });
                summaries.extend(own);
            }
        }
        if summaries.is_empty() {
            return Err(Error::EmptyFolder { path: title });
        }
        let started = clock::align(
            &mut Vec::from_iter(&mut summaries),
            started.filter(|_| earliest.is_some()),
        );
        for file in &mut files {
            file.sources
                .iter_mut()
                .for_each(|own| set_clocks(own, &summaries[file.summaries.clone()]));
        }
        Ok((Self { files, options, started, end, ranges }, summaries))
    }

    /// Visits the files that `takes` chooses by their summaries.
    pub fn for_each(
        &self,
        summaries: &[Summary],
        takes: impl Fn(&Summary) -> bool,
        mut visit: impl FnMut(&Source) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for file in
            self.files.iter().filter(|file| summaries[file.summaries.clone()].iter().any(&takes))
        {
            let own = &summaries[file.summaries.clone()];
            let mut visit_all = |sources: &[Source]| sources.iter().try_for_each(&mut visit);
            if let Some(sources) = &file.sources {
                visit_all(sources)?;
                continue;
            }
            match Source::open(&file.listed.path, &self.options) {
                // `--keep` has removed it since the first look.
                Err(_) if file.listed.start.is_some() && !file.listed.path.exists() => {}
                outcome => {
                    let mut sources = outcome?;
                    set_clocks(&mut sources, own);
                    visit_all(&sources)?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for InputFiles {
    /// Freeing a large history piece by piece takes longer than the process's end does.
    fn drop(&mut self) {
        let is_large =
            |source: &Source| source.recording().is_some_and(|log| log.log().size() > 64 << 20);
        for sources in self.files.iter_mut().filter_map(|file| file.sources.take()) {
            if sources.iter().any(is_large) {
                std::mem::forget(sources);
            }
        }
    }
}

fn set_clocks(sources: &mut [Source], summaries: &[Summary]) {
    for (source, summary) in sources.iter_mut().zip(summaries) {
        if let (Source::Log(log), Some(facts)) = (source, &summary.facts) {
            log.set_clock_offset(facts.clock_offset);
        }
    }
}
