//! Folded stacks: frames from the root on, joined by `;`, then a blank and a count.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::Line;
use super::stacks::{Stacks, TextFrame};
use crate::error::Cause;

/// Folded stacks do not name their event.
const EVENT: &str = "samples";

/// Comments, shell prompts with their commands, and what profilers print around their results.
static NOISE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^(#|$|[>❯➜] |PS .*>|CONVERSION STATISTICS:|(pmcstat|pmcstat-rs|pmc-view): |Script (started|done) on )",
        r"|^(\(\S+\) )?(\[[^;]*@[^;]*\]\S*|[^\s;]+@[^\s;]+( \S+)?|\w*sh-[\d.]+|[~/][^\s;]*|[\w.-]+:[^\s;:]*|[\w-]+)? ?[#$%]( |$)",
    ))
});

enum Content<'a> {
    Stack(&'a str, u64),
    Noise,
    Other,
}

fn parse(line: &str) -> Content<'_> {
    let line = line.trim_start();
    if NOISE.as_ref().is_ok_and(|noise| noise.is_match(line)) {
        return Content::Noise;
    }
    match line
        .rsplit_once(char::is_whitespace)
        .map(|(stack, count)| (stack.trim_end(), count.parse()))
    {
        Some((stack, Ok(count))) if !stack.contains('\0') => Content::Stack(stack, count),
        _ => Content::Other,
    }
}

/// Tells folded stacks from other text, in which some lines may end with a number too.
#[derive(Default)]
pub struct Guess {
    stacks: u64,
    others: u64,
    has_callers: bool,
}

impl Guess {
    pub fn add(&mut self, line: &Line<'_>) {
        match parse(line.text) {
            Content::Stack(stack, _) => {
                self.stacks += 1;
                self.has_callers |= stack.contains(';');
            }
            Content::Other => self.others += u64::from(line.has_ending || self.stacks == 0),
            Content::Noise => {}
        }
    }

    pub fn is_folded(&self) -> bool {
        self.stacks > 0 && (self.others == 0 || self.has_callers && self.stacks >= self.others)
    }
}

pub fn add(line: &Line<'_>, stacks: &mut Stacks) -> Result<(), Cause> {
    match parse(line.text) {
        Content::Stack(stack, samples) => {
            let stack: Vec<_> = stack.split(';').map(|name| stacks.location(frame(name))).collect();
            return stacks.add(EVENT, &stack, samples);
        }
        Content::Other => stacks.skip(line),
        Content::Noise => {}
    }
    Ok(())
}

/// FlameGraph's tools mark the kernel's frames with `_[k]`, and inlined ones with `_[i]`.
fn frame(text: &str) -> TextFrame {
    let marked = ["_[k]", "_[i]", "_[j]"]
        .into_iter()
        .find_map(|mark| Some((text.strip_suffix(mark)?, mark)));
    let (name, mark) = marked.unwrap_or((text, ""));
    let is_address = |digits: &str| u64::from_str_radix(digits, 16).is_ok();
    let image =
        name.rsplit_once("+0x").filter(|(_, digits)| is_address(digits)).map(|(file, _)| file);
    TextFrame {
        name: name.into(),
        image: image.map(Into::into),
        is_named: image.is_none() && name != "[unknown]",
        is_kernel: mark == "_[k]",
        is_inlined: mark == "_[i]",
    }
}
