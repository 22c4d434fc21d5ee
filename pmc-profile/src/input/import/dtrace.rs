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
/// A count ends in this column, and a key of 32 bits before it.
const COUNT_WIDTH: usize = 17;
const MAX_KEYS: usize = 16;

enum Content<'a> {
    Blank,
    Frame(&'a str),
    Number(u64),
    /// Keys, of which the last may be the count.
    Keys(&'a str),
    /// A count that no view could show.
    Negative,
    /// The heading of what `quantize()` gathers.
    Distribution,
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
        [word] if is_number(word) => word.parse().map_or(Content::Negative, Content::Number),
        ["value", _, "Distribution", _] => Content::Distribution,
        ["CPU", "ID", ..] | ["^C"] | ["dtrace:", "description" | "script" | "pid", ..] => {
            Content::Chatter
        }
        [cpu, id, probe, ..] if is_number(cpu) && is_number(id) && probe.contains(':') => {
            Content::Chatter
        }
        // `func()` gives a key that looks like a frame.
        _ if text.contains("  ") && split_count(text).is_some() => Content::Keys(text),
        _ if text.contains('`') || is_address(text) => Content::Frame(text),
        _ if line.indent() >= FRAME_INDENT && !is_number(words[0]) => Content::Frame(text),
        _ if is_indented || text.contains("  ") || words.len() == 1 => Content::Keys(text),
        _ => Content::Other,
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Last {
    #[default]
    Other,
    Keys,
    Frame,
    Count,
}

/// Looks for frames that stand alone in their lines, and for what stands around them.
#[derive(Default)]
pub struct Guess {
    last: Last,
    follows_blank: bool,
    has_entry: bool,
    /// An entry with an empty stack can be read only by these.
    has_leading_keys: bool,
    has_trailing_keys: bool,
}

impl Guess {
    pub fn add(&mut self, line: &Line<'_>) {
        let content = parse(line);
        let is_blank = matches!(content, Content::Blank);
        let is_adjacent = !std::mem::replace(&mut self.follows_blank, is_blank);
        self.last = match content {
            Content::Blank => self.last,
            Content::Frame(text) => {
                self.has_leading_keys |= is_adjacent && self.last == Last::Keys;
                let is_clear = text.contains('`') && !text.contains(';') || is_address(text);
                let is_frame =
                    (is_clear || self.last == Last::Frame) && split_count(text).is_none();
                if is_frame { Last::Frame } else { Last::Other }
            }
            Content::Number(_) | Content::Negative | Content::Distribution
                if self.last == Last::Frame =>
            {
                Last::Count
            }
            Content::Keys(text) if self.last == Last::Frame && split_count(text).is_some() => {
                self.has_trailing_keys = true;
                Last::Count
            }
            Content::Number(_) => {
                self.has_leading_keys |= is_adjacent && self.last == Last::Count;
                Last::Keys
            }
            Content::Keys(_) => Last::Keys,
            _ => Last::Other,
        };
        self.has_entry |= self.last == Last::Count;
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
struct Entry {
    keys: Vec<String>,
    /// Its frames so far, and where its last stack begins among them.
    frames: Vec<NamedFrame>,
    stack_start: usize,
    first_line: u64,
}

pub struct Parser {
    form: Guess,
    entry: Entry,
    /// Whether the counts are padded, as they are unless `printa()` says otherwise.
    has_wide_counts: bool,
}

impl Parser {
    /// `form` has seen the start of the text.
    pub fn new(form: Guess) -> Self {
        Self { form, entry: Entry::default(), has_wide_counts: false }
    }

    pub fn add(&mut self, line: &Line<'_>, to: &mut Builder) -> Result<(), Cause> {
        let (entry, form) = (&mut self.entry, &self.form);
        let (has_frames, has_keys) = (!entry.frames.is_empty(), !entry.keys.is_empty());
        let is_first = !has_frames && !has_keys;
        if is_first {
            entry.first_line = line.number;
        }
        let is_wide = line.text.len() >= COUNT_WIDTH;
        match parse(line) {
            Content::Blank => entry.end_stack(),
            Content::Frame(text) => {
                entry.frames.push(frame(text));
                limits::STACK_FRAMES.check(entry.frames.len() as u64)?;
            }
            Content::Number(key) if is_first && (form.has_leading_keys || !is_wide) => {
                entry.add_keys(&key.to_string());
            }
            // The text is cut in this count.
            Content::Number(_) if self.has_wide_counts && !is_wide && !line.has_ending => {}
            Content::Number(count) => {
                self.has_wide_counts = is_wide;
                entry.end(count, to)?;
            }
            Content::Keys(text) => {
                let may_end = form.has_trailing_keys && (has_keys || !form.has_leading_keys);
                if let Some((keys, count)) = split_count(text).filter(|_| has_frames || may_end) {
                    entry.add_keys(keys);
                    return entry.end(count, to);
                } else if has_keys && !has_frames {
                    // Those were of another aggregation, which has no stacks.
                    to.skip(entry.first_line);
                    *entry = Entry { first_line: line.number, ..Entry::default() };
                }
                entry.add_keys(text);
            }
            Content::Negative => {
                *entry = Entry::default();
                to.skip(line.number);
            }
            Content::Distribution => return Err(Cause::Distribution(line.number)),
            Content::Chatter => {}
            Content::Other => to.skip(line.number),
        }
        Ok(())
    }

    pub fn finish(self, to: &mut Builder) {
        if !self.entry.frames.is_empty() {
            to.warnings.push(crate::Warning::CutEntry(self.entry.first_line));
        } else if !self.entry.keys.is_empty() {
            to.skip(self.entry.first_line);
        }
    }
}

impl Entry {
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

    fn end(&mut self, count: u64, to: &mut Builder) -> Result<(), Cause> {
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
