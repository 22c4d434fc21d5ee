//! An aggregation that `dtrace` has printed: for each entry its keys, its stacks and its count.
//!
//! Frames come innermost first, one to a line. A blank line parts two stacks of one entry.

use std::sync::Arc;

use super::builder::{Builder, NamedFrame, file_of_address, is_address};
use super::lines::Line;
use crate::error::Cause;
use crate::limits;
use crate::model::{Group, Task, Unit};

const EVENT: &str = "samples";
/// Frames are indented by 14 columns, and keys by 2.
const FRAME_INDENT: usize = 12;
/// A count ends in this column, and a key that is a process id before it.
const COUNT_WIDTH: usize = 17;
const MAX_KEYS: usize = 16;

enum Content<'a> {
    Blank,
    Frame(&'a str),
    Number(u64),
    /// Keys, of which the last may be the count.
    Keys(&'a str),
    /// What `dtrace` says of itself.
    Chatter,
    Other,
}

fn parse<'a>(line: &Line<'a>) -> Content<'a> {
    let text = line.text.trim_start();
    let is_indented = line.indent() > 0;
    let words: Vec<_> = text.split_whitespace().take(4).collect();
    let is_number = |word: &str| word.parse::<i64>().is_ok();
    match words[..] {
        [] => Content::Blank,
        [word] if is_number(word) => word.parse().map_or(Content::Other, Content::Number),
        ["CPU", "ID", ..] | ["^C"] | ["dtrace:", "description" | "script" | "pid", ..] => {
            Content::Chatter
        }
        [cpu, id, probe, ..] if is_number(cpu) && is_number(id) && probe.contains(':') => {
            Content::Chatter
        }
        _ if text.contains('`') || is_address(text) => Content::Frame(text),
        _ if line.indent() >= FRAME_INDENT && !is_number(words[0]) => Content::Frame(text),
        _ if is_indented || text.contains("  ") || words.len() == 1 => Content::Keys(text),
        _ => Content::Other,
    }
}

/// Looks for frames that stand alone in their lines, and a count after one.
#[derive(Default)]
pub struct Guess {
    follows_frame: bool,
    has_entry: bool,
}

impl Guess {
    pub fn add(&mut self, line: &Line<'_>) {
        match parse(line) {
            Content::Frame(text) => {
                self.follows_frame |= text.contains('`') && !text.contains(';') || is_address(text);
                self.follows_frame &= split_count(text).is_none();
            }
            Content::Number(_) => self.has_entry |= self.follows_frame,
            Content::Keys(text) if split_count(text).is_some() => {
                self.has_entry |= self.follows_frame
            }
            Content::Blank => {}
            _ => self.follows_frame = false,
        }
    }

    pub fn is_dtrace(&self) -> bool {
        self.has_entry
    }
}

fn split_count(text: &str) -> Option<(&str, u64)> {
    let (keys, count) = text.rsplit_once(char::is_whitespace)?;
    Some((keys, count.parse().ok()?))
}

#[derive(Default)]
pub struct Parser {
    keys: Vec<String>,
    /// The entry's frames so far, and where its last stack begins among them.
    frames: Vec<NamedFrame>,
    stack_start: usize,
    /// The last line's keys, if they end in a count unless a stack follows directly.
    held: Option<(String, u64)>,
    first_line: u64,
}

impl Parser {
    pub fn add(&mut self, line: &Line<'_>, to: &mut Builder) -> Result<(), Cause> {
        let content = parse(line);
        if let Some((keys, number)) = self.held.take() {
            self.add_keys(&keys);
            match content {
                Content::Frame(_) => self.add_keys(&number.to_string()),
                _ => self.end_entry(number, to)?,
            }
        }
        if self.keys.is_empty() && self.frames.is_empty() {
            self.first_line = line.number;
        }
        let has_frames = !self.frames.is_empty();
        let ends_wide = |number: u64| {
            let before = line.text.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end();
            line.text.len() - before.len() >= COUNT_WIDTH.max(number.to_string().len())
        };
        match content {
            Content::Blank => self.end_stack(),
            Content::Frame(text) => {
                self.frames.push(frame(text));
                limits::STACK_FRAMES.check(self.frames.len() as u64)?;
            }
            Content::Number(count) if has_frames => self.end_entry(count, to)?,
            Content::Number(count) if ends_wide(count) => self.held = Some((String::new(), count)),
            Content::Number(key) => self.add_keys(&key.to_string()),
            Content::Keys(text) => match split_count(text) {
                Some((keys, count)) if has_frames => {
                    self.add_keys(keys);
                    self.end_entry(count, to)?;
                }
                Some((keys, count)) if ends_wide(count) => self.held = Some((keys.into(), count)),
                _ => self.add_keys(text),
            },
            Content::Chatter => {}
            Content::Other => to.skip(line.number),
        }
        Ok(())
    }

    /// A key that is text may hold single blanks.
    fn add_keys(&mut self, text: &str) {
        let keys = text.split(['\t']).flat_map(|part| part.split("  ")).map(str::trim);
        let room = MAX_KEYS - self.keys.len();
        self.keys.extend(keys.filter(|key| !key.is_empty()).take(room).map(Into::into));
    }

    /// A stack lies on one side, and only some of the kernel's modules can be told by name.
    fn end_stack(&mut self) {
        let stack = &mut self.frames[self.stack_start..];
        let is_kernel = stack.iter().any(|frame| frame.is_kernel);
        stack.iter_mut().for_each(|frame| frame.is_kernel = is_kernel);
        self.stack_start = self.frames.len();
    }

    fn end_entry(&mut self, count: u64, to: &mut Builder) -> Result<(), Cause> {
        self.end_stack();
        let Self { keys, mut frames, .. } = std::mem::take(self);
        frames.sort_by_key(|frame| !frame.is_kernel);
        let locations: Vec<_> = frames.into_iter().rev().map(|frame| to.location(frame)).collect();
        let stack = to.stack(locations)?;

        // Keys have no names. As a rule the first text is execname, and numbers are pid and tid.
        let name = keys.iter().find(|key| key.parse::<i64>().is_err());
        let mut ids = keys.iter().filter_map(|key| key.parse::<i64>().ok());
        let task = |id| Some(Task { name: Arc::from(name?.as_str()), id: id? });
        let (process, thread) = (task(ids.next().or(Some(Task::NO_ID))), task(ids.next()));
        let names: Vec<_> = (1..=keys.len()).map(|number| format!("key{number}")).collect();
        let labels = to.labels(names.iter().zip(&keys).map(|(name, key)| (&**name, &**key)));
        let event = to.event(EVENT, Unit::Samples, None)?;
        let group = to.group(Group { event, process, thread, labels, ..Group::default() });
        to.add(stack, group, count, count)
    }

    pub fn finish(mut self, to: &mut Builder) -> Result<(), Cause> {
        if let Some((keys, count)) = self.held.take() {
            self.add_keys(&keys);
            self.end_entry(count, to)?;
        }
        if !self.frames.is_empty() {
            to.warnings.push(crate::Warning::CutEntry(self.first_line));
        }
        Ok(())
    }
}

/// ``MODULE`FUNCTION+0xOFFSET``, or an address for either part.
fn frame(text: &str) -> NamedFrame {
    let (module, code) = text.split_once('`').map_or((None, text), |(own, code)| (Some(own), code));
    if is_address(code) {
        let frame = NamedFrame::at(code, module);
        let is_high = code.len() == 18 && code.starts_with("0xffff") && module.is_none();
        return NamedFrame { is_kernel: frame.is_kernel || is_high, ..frame };
    }
    NamedFrame::new(file_of_address(code).unwrap_or(code), module)
}
