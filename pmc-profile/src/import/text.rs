//! Profiles that come as text, in whatever way it was saved.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use pmc_image::demangle;

use super::{call_graph, folded};
use crate::profile::Draft;
use crate::*;

/// The kinds of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextKind {
    /// What `pmcstat -G` writes.
    CallGraph,
    /// A line for each stack, with its count.
    Folded,
}

/// The stacks of a text.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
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

impl Imported {
    pub(crate) fn profile(&self, query: &Query) -> Profile {
        let chosen = &query.selection.events;
        let is_chosen = |group: &Group| {
            chosen.is_empty()
                || chosen
                    .iter()
                    .filter_map(|id| self.events.get(id.0))
                    .any(|event| *event.name == *group.event)
        };
        let shown = |frame: &Frame| match query.no_demangle {
            true => frame.clone(),
            false => Frame { name: demangle(&frame.name).into(), ..frame.clone() },
        };
        self.stacks.redraft(shown, |group| is_chosen(group).then(Vec::new), &query.filter)
    }
}

/// One line, without its ending.
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    pub has_ending: bool,
}

fn for_each_line(
    source: impl Read,
    mut visit: impl FnMut(Line<'_>) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let (mut reader, mut bytes, mut number) = (BufReader::new(decoded), Vec::new(), 0);
    loop {
        bytes.clear();
        if reader.by_ref().take(limits::TEXT_LINE.most + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(());
        }
        limits::TEXT_LINE.check(bytes.len() as u64)?;
        let text = String::from_utf8_lossy(&bytes);
        let has_ending = text.ends_with(['\n', '\r']);
        for text in text.trim_end_matches(['\n', '\r']).split('\r') {
            number += 1;
            // Files that were joined have a byte-order mark each.
            visit(Line {
                number,
                text: text.trim_start_matches('\u{feff}').trim_end(),
                has_ending,
            })?;
        }
    }
}

/// What kind of text starts with `prefix`, if any.
pub fn kind_of(prefix: &[u8]) -> Option<TextKind> {
    if pmclog_format::Preamble::detect(prefix).is_ok() || super::perf::is_perf_data(prefix) {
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
    let host = Labels::from_iter([(Labels::HOST, file.name())]);
    let mut stacks = Stacks { host, ..Stacks::default() };
    let outcome = match kind {
        TextKind::CallGraph => {
            let mut parser = call_graph::Parser::default();
            let outcome = for_each_line(file.reader(), |line| parser.add(&line, &mut stacks));
            outcome.and_then(|()| parser.end_section(&mut stacks))
        }
        TextKind::Folded => for_each_line(file.reader(), |line| folded::add(&line, &mut stacks)),
    };
    outcome.map_err(|cause| Error::new(file.name(), cause))?;
    let Stacks { draft, events, mut warnings, bad_lines, .. } = stacks;
    warnings.extend(file.warning.clone());
    warnings.extend(bad_lines.map(|(count, first)| Warning::BadLines(count, first)));
    let event = |(name, samples)| Event {
        name,
        is_named: true,
        cpus: [(0, samples)].into(),
        ..Event::default()
    };
    let (events, stacks) =
        (events.into_iter().map(event).collect(), draft.finish(&FrameFilter::default()));
    Ok(Imported { name: file.name().into(), kind, events, warnings, stacks })
}

/// What the parsers fill.
#[derive(Default)]
pub struct Stacks {
    pub draft: Draft,
    pub warnings: Vec<Warning>,
    /// The number of lines that were not understood, and the first.
    bad_lines: Option<(u64, u64)>,
    host: Labels,
    events: IndexMap<String, u64>,
    samples: u64,
    frames: u64,
}

impl Stacks {
    /// `stack` is root first.
    pub fn add(&mut self, event: &str, stack: Vec<u32>, samples: u64) -> Result<(), Cause> {
        self.samples = self.samples.saturating_add(samples);
        self.frames += stack.len() as u64;
        limits::TEXT_SAMPLES.check(self.samples)?;
        limits::TEXT_FRAMES.check(self.frames)?;
        *self.events.entry(event.into()).or_default() += samples;
        limits::COUNTERS.check(self.events.len() as u64)?;
        if samples > 0 {
            let group =
                Group { event: event.into(), labels: self.host.clone(), ..Group::default() };
            let group = self.draft.group(group);
            self.draft.add(group, stack, samples);
        }
        Ok(())
    }

    pub fn skip(&mut self, line: &Line<'_>) {
        self.bad_lines.get_or_insert((0, line.number)).0 += 1;
    }
}
