//! Opens the runs of both sides, and counts them alike.

use std::path::PathBuf;

use pmc_profile::{ImportKind, Profile, Query};

use super::builds::inlined_on_one_side;
use crate::error::{Error, refuse_if};
use crate::inputs::{Caption, Doubts, Inputs, expand};
use crate::options::{By, Choice, Files};
use crate::output::Messages;

pub const SIDES: [&str; 2] = ["before", "after"];
pub const TWO_INPUTS: &str = "diff takes two inputs, BEFORE and AFTER; or --before and --after; \
                              or one input with --time for each side";

/// Where one side's runs come from.
pub struct Side<'a> {
    pub paths: &'a [PathBuf],
    pub choice: Choice,
    pub files: Files,
}

/// One input, counted.
pub struct Run {
    /// 0 before and 1 after.
    pub side: usize,
    pub name: String,
    pub caption: Caption,
    pub warnings: Vec<String>,
    /// The time that it covers, if that is known.
    pub seconds: Option<f64>,
    /// Whether it covers a piece of work from its start to its end, as far as it tells.
    pub is_of_whole_work: bool,
}

struct Counter<'a> {
    sides: &'a [Side<'a>; 2],
    /// Whether the only input is folded stacks with two counts.
    is_pair: bool,
    by: &'a By,
    messages: &'a Messages<'a>,
}

pub fn count<'a>(
    sides: &'a [Side<'a>; 2],
    is_pair: bool,
    by: &'a By,
    messages: &'a Messages<'a>,
) -> Result<(Vec<Run>, Vec<Profile>), Error> {
    let counter = Counter { sides, is_pair, by, messages };
    let (mut runs, mut profiles) = counter.count_all(false)?;
    if let Some(image) = inlined_on_one_side(&profiles) {
        let note =
            format!("only one side has DWARF for {image}, so inlined frames are left out of both");
        messages.note(&note);
        drop(profiles);
        (runs, profiles) = counter.count_all(true)?;
    }
    if let Some(other) =
        runs.iter().find(|run| run.caption.event != runs[0].caption.event && !is_pair)
    {
        let events = format!("{} and {}", runs[0].caption.event, other.caption.event);
        messages.warn(&format!("comparing different events: {events}"));
    }
    Ok((runs, profiles))
}

/// A folder of segments is one run, but in a folder of other logs each is one.
fn one_for_each_run(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut runs = Vec::new();
    for path in paths {
        match expand(std::slice::from_ref(path))? {
            listed if listed[0].start.is_some() => runs.push(path.clone()),
            listed => runs.extend(listed.into_iter().map(|own| own.path)),
        }
    }
    Ok(runs)
}

impl<'a> Counter<'a> {
    fn count_all(&self, no_inline: bool) -> Result<(Vec<Run>, Vec<Profile>), Error> {
        let (mut runs, mut profiles) = (Vec::<Run>::new(), Vec::new());
        for (side, own) in self.sides.iter().enumerate() {
            for path in &one_for_each_run(own.paths)? {
                let inputs = self.open(side, path, runs.first().map(|run| &*run.caption.event))?;
                let (query, mut doubts) = (self.query(&inputs, no_inline), Doubts::default());
                let profile = inputs.profile_with(&query, &query, |source, profile| {
                    doubts.add_input(source, profile);
                    Ok(())
                })?;
                let mut warnings = self.messages.take_warnings();
                warnings.extend(doubts.by_event(&profile).into_values().flatten());
                let name = match path.to_str() {
                    Some("-") => inputs.summaries[0].title(),
                    _ => path.display().to_string(),
                };
                runs.push(Run {
                    side,
                    name,
                    caption: inputs.caption(&profile),
                    warnings,
                    seconds: inputs.chosen_seconds(),
                    is_of_whole_work: inputs.is_of_whole_work(),
                });
                profiles.push(profile);
            }
        }
        Ok((runs, profiles))
    }

    /// Takes the event of the first run, where the input has it.
    fn open(&self, side: usize, path: &PathBuf, event: Option<&str>) -> Result<Inputs<'a>, Error> {
        let Side { choice, files, .. } = &self.sides[side];
        let options = files.options(self.messages);
        let mut inputs = Inputs::open(std::slice::from_ref(path), choice, options, self.messages)?;
        if self.is_pair {
            refuse_if(inputs.summaries[0].kind != Some(ImportKind::FoldedPair), TWO_INPUTS)?;
            refuse_if(!path.is_file(), "save folded stacks with two counts to a file first")?;
            inputs.take_only(SIDES[side].into());
            return Ok(inputs);
        }
        let Some(event) = event else { return inputs.with_one_event() };
        let same = inputs.find_event(event).ok().filter(|_| choice.event.is_empty());
        inputs.take_only(same.unwrap_or_else(|| inputs.event().to_owned()));
        Ok(inputs)
    }

    fn query(&self, inputs: &Inputs<'_>, no_inline: bool) -> Query {
        let mut query = inputs.query();
        self.by.prepare_with_idle(&mut query);
        query.no_inline |= no_inline;
        query
    }
}
