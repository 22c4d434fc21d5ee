//! Tells the kinds of text apart, and reads them.

use super::lines::{Line, for_each_line};
use super::stacks::Stacks;
use super::{call_graph, folded};
use crate::error::{Error, Warning};
use crate::input::file::LogFile;
use crate::model::{Profile, Unit};

/// The kinds of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// What `pmcstat -G` writes.
    CallGraph,
    /// A line for each stack, with its count.
    Folded,
}

pub struct Imported {
    /// The name and the samples of each.
    pub events: Vec<(String, u64)>,
    pub warnings: Vec<Warning>,
    pub stacks: Profile,
}

/// What kind of text starts with `prefix`, if any.
pub fn kind_of(prefix: &[u8]) -> Option<TextKind> {
    if pmclog_format::Preamble::detect(prefix).is_ok() {
        return None;
    }
    let (mut has_section, mut guess) = (false, folded::Guess::default());
    let visit = |line: Line<'_>| {
        has_section |= call_graph::is_heading(line.text);
        guess.add(&line);
        Ok(())
    };
    for_each_line(prefix, visit).ok()?;
    has_section.then_some(TextKind::CallGraph).or(guess.is_folded().then_some(TextKind::Folded))
}

pub fn read(file: &LogFile, kind: TextKind) -> Result<Imported, Error> {
    let mut stacks = Stacks::new(file.name());
    let outcome = match kind {
        TextKind::CallGraph => {
            let mut parser = call_graph::Parser::default();
            let outcome = for_each_line(file.reader(), |line| parser.add(&line, &mut stacks));
            outcome.and_then(|()| parser.end_section(&mut stacks))
        }
        TextKind::Folded => for_each_line(file.reader(), |line| folded::add(&line, &mut stacks)),
    };
    outcome.map_err(|cause| Error::new(file.name(), cause))?;
    let Stacks { mut profile, events, mut warnings, bad_lines, .. } = stacks;
    warnings.extend(file.warning.clone());
    warnings.extend(bad_lines.map(|(count, first)| Warning::BadLines(count, first)));
    profile.weight_units.extend(events.keys().map(|name| (name.as_str().into(), Unit::Samples)));
    let events = events.into_iter().map(|(name, (_, samples))| (name, samples)).collect();
    Ok(Imported { events, warnings, stacks: profile.normalized() })
}
