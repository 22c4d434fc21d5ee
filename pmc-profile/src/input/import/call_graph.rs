//! The text of `pmcstat -G`: for each counter and sampled function, a tree of its callers.
//!
//! The samples that a node has beyond those of its callers are chains that end there.

use std::sync::Arc;

use super::builder::{Builder, NamedFrame, is_address};
use super::graph_limit::mark_cut_stacks;
use super::lines::Line;
use crate::error::{Cause, Warning};
use crate::model::{Function, GroupId, LocationId, Unit};

/// `@ EVENT [N samples]`.
fn heading(line: &str) -> Option<(&str, u64)> {
    let rest = line.trim_start().strip_prefix("@ ")?.strip_suffix(" samples]")?;
    let (event, samples) = rest.rsplit_once('[')?;
    Some((event.trim(), samples.parse().ok()?))
}

pub fn is_heading(line: &str) -> bool {
    heading(line).is_some()
}

/// What follows the share in `SHARE%  [N]  NAME @ IMAGE`.
fn after_share(line: &str) -> Option<&str> {
    let (share, rest) = line.trim_start().split_once('%')?;
    share.parse::<f64>().ok().and(rest.trim_start().strip_prefix('['))
}

fn node(line: &str) -> Option<(u64, &str, Option<&str>)> {
    let (samples, rest) = after_share(line)?.split_once(']')?;
    let (name, image) =
        rest.split_once(" @ ").map_or((rest, None), |(name, path)| (name, Some(path.trim())));
    Some((samples.parse().ok()?, Some(name.trim()).filter(|name| !name.is_empty())?, image))
}

#[derive(Default)]
pub struct Parser {
    /// That of the section; `None` before the first.
    group: Option<GroupId>,
    /// The samples of the section that no tree has had yet.
    missing: u64,
    margin: usize,
    /// From the sampled function outwards: each frame, and the samples that no caller has had yet.
    path: Vec<(LocationId, u64)>,
    image: Option<Arc<str>>,
    last_line: u64,
    is_cut: bool,
    /// The first and the number of the lines since the last node that are none.
    strays: Option<(u64, u64)>,
    deepest: usize,
    /// The first node that cannot be where its indentation puts it.
    misplaced: Option<u64>,
}

impl Parser {
    pub fn add(&mut self, line: &Line<'_>, to: &mut Builder) -> Result<(), Cause> {
        if let Some((event, missing)) = heading(line.text) {
            self.end_section(to)?;
            self.group = Some(to.plain_group(event, Unit::Samples)?);
            (self.missing, self.margin, self.last_line) = (missing, line.indent(), line.number);
            (self.image, self.strays) = (None, None);
            return Ok(());
        }
        let Some((samples, name, image)) = node(line.text).filter(|_| self.group.is_some()) else {
            self.add_other(line, to);
            return Ok(());
        };
        if let Some((first, count)) = self.strays.take() {
            (0..count).for_each(|_| to.skip(first));
        }
        self.last_line = line.number;
        // Its name may be cut too, unless only the file's last line ending is missing.
        let depth = line.indent().saturating_sub(self.margin);
        let is_unfinished =
            if depth == 0 { self.missing > samples || image.is_none() } else { self.missing > 0 };
        if !line.has_ending && is_unfinished {
            self.is_cut = true;
            return Ok(());
        }
        self.leave(depth, to)?;
        self.deepest = self.deepest.max(depth);
        let is_attached = self.path.len() == depth;
        let left = self.path.last_mut().map_or(&mut self.missing, |callee| &mut callee.1);
        // Sections of some releases state too few samples; a callee never does.
        let fits = match depth {
            0 => image.is_some() || name.starts_with('[') || is_address(name),
            _ => is_attached && samples <= *left,
        };
        if !fits {
            self.misplaced.get_or_insert(line.number);
            to.skip(line.number);
            return Ok(());
        }
        *left = left.saturating_sub(samples);
        self.image = image.map(Into::into).or(self.image.take());
        self.path.push((to.location(frame(name, self.image.as_deref())), samples));
        Ok(())
    }

    /// A line that is no node is reported if it may have been one, or lies between two.
    fn add_other(&mut self, line: &Line<'_>, to: &mut Builder) {
        let text = line.text.trim_start();
        let is_partial = text.starts_with(|c: char| c.is_ascii_digit() || c == '@');
        let is_like_node =
            text.split_once('%').is_some_and(|(_, rest)| rest.trim_start().starts_with('['));
        if is_partial && !line.has_ending {
            self.is_cut = true;
            self.last_line = line.number;
        } else if is_like_node {
            to.skip(line.number);
        } else if !text.is_empty() {
            self.strays.get_or_insert((line.number, 0)).1 += 1;
        }
    }

    /// Ends the nodes from `depth` on.
    fn leave(&mut self, depth: usize, to: &mut Builder) -> Result<(), Cause> {
        while let Some(&(_, samples)) = self.path.get(depth..).and_then(<[_]>::last) {
            if let Some(group) = self.group.filter(|_| samples > 0) {
                let stack = to.stack(self.path.iter().rev().map(|&(location, _)| location))?;
                to.add(stack, group, samples, samples)?;
            }
            self.path.pop();
        }
        Ok(())
    }

    fn end_section(&mut self, to: &mut Builder) -> Result<(), Cause> {
        if (self.missing > 0 || self.is_cut) && to.warnings.is_empty() {
            to.warnings.push(Warning::CutText(self.last_line));
        }
        self.leave(0, to)
    }

    pub fn finish(mut self, to: &mut Builder) -> Result<(), Cause> {
        // A web page keeps one blank of each run.
        if let Some(line) = self.misplaced.filter(|_| self.deepest <= 1) {
            return Err(Cause::LostIndentation(line));
        }
        self.end_section(to)?;
        mark_cut_stacks(to)
    }
}

fn frame(name: &str, image: Option<&str>) -> NamedFrame {
    match name {
        Function::UNKNOWN | Function::CUT | Function::GAP => NamedFrame::new(name, None),
        _ if is_address(name) => NamedFrame::at(name, image),
        _ => NamedFrame::new(name, image),
    }
}
