//! The text of `pmcstat -G`: for each counter and sampled function, a tree of its callers.
//!
//! The samples that a node has beyond those of its callers are chains that end there.

use std::sync::Arc;

use super::lines::Line;
use super::stacks::{Stacks, TextFrame};
use crate::error::{Cause, Warning};
use crate::model::LocationId;

/// `@ EVENT [N samples]`.
fn heading(line: &str) -> Option<(&str, u64)> {
    let rest = line.trim_start().strip_prefix("@ ")?.strip_suffix(" samples]")?;
    let (event, samples) = rest.rsplit_once('[')?;
    Some((event.trim(), samples.parse().ok()?))
}

pub fn is_heading(line: &str) -> bool {
    heading(line).is_some()
}

/// The columns of blanks at the start of a line, of which an editor may have made tabs.
fn indent(line: &str) -> usize {
    let blanks = line.chars().take_while(|c| c.is_whitespace());
    blanks
        .fold(0, |column, c| if c == '\t' { (column + 1).next_multiple_of(8) } else { column + 1 })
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
    event: String,
    /// The samples of the section that no tree has had yet.
    missing: u64,
    margin: usize,
    /// From the sampled function outwards: each frame, and the samples that no caller has had yet.
    path: Vec<(LocationId, u64)>,
    image: Option<Arc<str>>,
    last_line: u64,
    has_section: bool,
    is_cut: bool,
}

impl Parser {
    pub fn add(&mut self, line: &Line<'_>, stacks: &mut Stacks) -> Result<(), Cause> {
        if let Some((event, missing)) = heading(line.text) {
            self.end_section(stacks)?;
            let (event, margin, last_line) = (event.into(), indent(line.text), line.number);
            *self =
                Self { event, missing, margin, last_line, has_section: true, ..Self::default() };
            return stacks.add(&self.event, &[], 0);
        }
        let Some((samples, name, image)) = node(line.text).filter(|_| self.has_section) else {
            let is_partial =
                line.text.trim_start().starts_with(|c: char| c.is_ascii_digit() || c == '@');
            if is_partial && !line.has_ending {
                self.is_cut = true;
                self.last_line = line.number;
            } else if after_share(line.text).is_some() {
                stacks.skip(line);
            }
            return Ok(());
        };
        self.last_line = line.number;
        // Its name may be cut too, unless only the file's last line ending is missing.
        let depth = indent(line.text).saturating_sub(self.margin);
        let is_unfinished =
            if depth == 0 { self.missing > samples || image.is_none() } else { self.missing > 0 };
        if !line.has_ending && is_unfinished {
            self.is_cut = true;
            return Ok(());
        }
        self.leave(depth, stacks)?;
        let is_attached = self.path.len() == depth;
        let left = self.path.last_mut().map_or(&mut self.missing, |callee| &mut callee.1);
        // Sections of some releases state too few samples; a callee never does.
        if !is_attached || depth > 0 && samples > *left {
            stacks.skip(line);
            return Ok(());
        }
        *left = left.saturating_sub(samples);
        self.image = image.map(Into::into).or(self.image.take());
        self.path.push((stacks.location(frame(name, self.image.clone())), samples));
        Ok(())
    }

    /// Ends the nodes from `depth` on.
    fn leave(&mut self, depth: usize, stacks: &mut Stacks) -> Result<(), Cause> {
        while let Some(&(_, samples)) = self.path.get(depth..).and_then(<[_]>::last) {
            if samples > 0 {
                let stack: Vec<_> = self.path.iter().rev().map(|&(location, _)| location).collect();
                stacks.add(&self.event, &stack, samples)?;
            }
            self.path.pop();
        }
        Ok(())
    }

    pub fn end_section(&mut self, stacks: &mut Stacks) -> Result<(), Cause> {
        if (self.missing > 0 || self.is_cut) && stacks.warnings.is_empty() {
            stacks.warnings.push(Warning::CutText(self.last_line));
        }
        self.leave(0, stacks)
    }
}

fn frame(name: &str, image: Option<Arc<str>>) -> TextFrame {
    if name == "[unknown]" {
        return TextFrame { name: name.into(), ..TextFrame::default() };
    }
    let file = image.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let is_named =
        name.strip_prefix("0x").is_none_or(|digits| u64::from_str_radix(digits, 16).is_err());
    TextFrame {
        name: if is_named { name.into() } else { format!("{file}+{name}").into() },
        is_kernel: matches!(file, "kernel" | "[kernel]") || file.ends_with(".ko"),
        is_named,
        image,
        ..TextFrame::default()
    }
}
