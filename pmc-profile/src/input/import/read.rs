//! Tells the kinds of import apart, and reads them.

use std::sync::Arc;

use super::builder::Builder;
use super::lines::{Line, for_each_line};
use super::{call_graph, dtrace, folded, perf_script, pprof};
use crate::error::{Cause, Warning};
use crate::input::file::LogFile;
use crate::model::{Contents, Profile};

/// The kinds of import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportKind {
    /// What `pmcstat -G` writes.
    CallGraph,
    /// A line for each stack, with its count.
    Folded,
    /// The same with the counts of two profiles.
    FoldedPair,
    /// An aggregation of stacks, as `dtrace` prints it.
    Dtrace,
    /// What `perf script` prints.
    PerfScript,
    /// pprof's `profile.proto`.
    Pprof,
}

impl ImportKind {
    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::CallGraph => "pmcstat -G",
            Self::Folded | Self::FoldedPair => "folded stacks",
            Self::Dtrace => "DTrace",
            Self::PerfScript => "perf script",
            Self::Pprof => "pprof",
        }
    }
}

pub struct Imported {
    /// The name of each, another that it answers to, and its samples.
    pub events: Vec<(Arc<str>, Option<String>, u64)>,
    pub contents: Contents,
    pub warnings: Vec<Warning>,
    /// With every group and line that the input tells, and each sample if it has those.
    pub stacks: Profile,
}

/// What kind of import starts with `prefix`, if any.
pub fn kind_of(prefix: &[u8]) -> Option<ImportKind> {
    if pmclog_format::Preamble::detect(prefix).is_ok() {
        return None;
    } else if pprof::is_pprof(prefix) {
        return Some(ImportKind::Pprof);
    }
    let Guesses { has_section, folded, dtrace, script } = guess(prefix).ok()?;
    (has_section.then_some(ImportKind::CallGraph))
        .or(script.is_perf_script().then_some(ImportKind::PerfScript))
        .or(dtrace.is_dtrace().then_some(ImportKind::Dtrace))
        .or(folded.kind())
}

/// What each reader of text makes of its start.
#[derive(Default)]
struct Guesses {
    has_section: bool,
    folded: folded::Guess,
    dtrace: dtrace::Guess,
    script: perf_script::Guess,
}

fn guess(prefix: &[u8]) -> Result<Guesses, Cause> {
    let mut all = Guesses::default();
    let visit = |line: Line<'_>| {
        all.has_section |= call_graph::is_heading(line.text);
        all.folded.add(&line);
        all.dtrace.add(&line);
        all.script.add(&line);
        Ok(())
    };
    for_each_line(prefix, visit).map(|()| all)
}

pub fn read(file: &LogFile, kind: ImportKind, keeps_cores_apart: bool) -> Result<Imported, Cause> {
    let (mut builder, text) = (Builder::new(file.name()), file.reader());
    let (to, prefix) = (&mut builder, || file.prefix().map_err(|error| error.cause));
    match kind {
        ImportKind::CallGraph => {
            let mut parser = call_graph::Parser::default();
            for_each_line(text, |line| parser.add(&line, to))?;
            parser.finish(to)?;
        }
        ImportKind::Folded => for_each_line(text, |line| folded::add(&line, &folded::ONE, to))?,
        ImportKind::FoldedPair => {
            for_each_line(text, |line| folded::add(&line, &folded::PAIR, to))?
        }
        ImportKind::Dtrace => {
            let mut parser = dtrace::Parser::new(guess(&prefix()?)?.dtrace);
            for_each_line(text, |line| parser.add(&line, to))?;
            parser.finish(to);
        }
        ImportKind::PerfScript => {
            let mut parser =
                perf_script::Parser::new(&guess(&prefix()?)?.script, keeps_cores_apart)?;
            for_each_line(text, |line| parser.add(&line, to))?;
            parser.finish(to)?;
        }
        ImportKind::Pprof => pprof::read(file, to)?,
    }
    builder.warnings.extend(file.warning.clone());
    Ok(builder.finish())
}
