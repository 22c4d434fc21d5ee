//! The fields in the lines of `perf script`. Its `-F` may leave out any of them.

use crate::input::import::builder::{NamedFrame, file_of_address, is_hexadecimal};
use crate::model::Function;

/// The longest name of a thread, the ids, the CPU and the time end before this column.
const MAX_LEAD: usize = 128;
/// A period is aligned in so many columns with the blank before it, and an id in fewer.
const PERIOD_WIDTH: usize = 11;
/// An id is aligned in so many or more.
const ID_WIDTH: usize = 6;
/// The kernel keeps 15 bytes of a name.
const MAX_NAME: usize = 16;
const KERNEL_START: u64 = 0xffff << 48;

/// `NAME PID/TID [CPU] TIME: PERIOD EVENT: REST`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Heading<'a> {
    pub name: &'a str,
    pub pid: Option<i64>,
    /// perf's default prints this id alone.
    pub tid: Option<i64>,
    pub cpu: Option<u16>,
    pub nanoseconds: Option<u64>,
    pub period: Option<u64>,
    pub event: Option<&'a str>,
    /// What a tracepoint wrote, and the sampled frame if there is no stack.
    pub rest: &'a str,
}

/// Each word with what precedes it and what follows it.
fn words(line: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    line.split_whitespace().map(move |word| {
        let start = word.as_ptr() as usize - line.as_ptr() as usize;
        (&line[..start], word, line[start + word.len()..].trim_start())
    })
}

/// Takes the last word of `text`, if `read` accepts it.
fn take_last<T>(text: &mut &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    let trimmed = text.trim_end();
    let word = trimmed.split_whitespace().next_back()?;
    read(word).inspect(|_| *text = &trimmed[..trimmed.len() - word.len()])
}

/// The same for a word that is aligned to the right in `width` columns.
fn take_aligned<T>(text: &mut &str, width: usize, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    let (mut rest, end) = (*text, text.trim_end().len());
    let value = take_last(&mut rest, read)?;
    let before = rest.trim_end().len();
    (end - before + usize::from(before == 0) >= width).then_some(value).inspect(|_| *text = rest)
}

fn nanoseconds(word: &str) -> Option<u64> {
    let (seconds, fraction) = word.strip_suffix(':')?.split_once('.')?;
    let scale = 10u64.pow(9u32.checked_sub(fraction.len().try_into().ok()?)?);
    let whole = seconds.parse::<u64>().ok()?.checked_mul(1_000_000_000)?;
    whole.checked_add(fraction.parse::<u64>().ok()? * scale)
}

fn ids(word: &str) -> Option<(Option<i64>, i64)> {
    match word.split_once('/') {
        Some((pid, tid)) => Some((Some(pid.parse().ok()?), tid.parse().ok()?)),
        None => Some((None, word.parse().ok()?)),
    }
}

fn event(word: &str) -> Option<&str> {
    word.strip_suffix(':').filter(|name| !name.is_empty() && !name.starts_with("PERF_RECORD_"))
}

impl<'a> Heading<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let early = || words(line).take_while(|(before, ..)| before.len() < MAX_LEAD);
        let timed =
            early().find_map(|(before, word, after)| Some((before, nanoseconds(word)?, after)));
        let (mut heading, mut lead) = (Self::default(), line);
        if let Some((before, time, after)) = timed {
            (lead, heading.nanoseconds, heading.rest) = (before, Some(time), after);
            heading.take_period_and_event();
        } else {
            let named =
                early().find_map(|(before, word, after)| Some((before, event(word)?, after)));
            if let Some((before, name, after)) = named {
                (lead, heading.event, heading.rest) = (before, Some(name), after);
            }
            heading.period = take_aligned(&mut lead, PERIOD_WIDTH, |word| word.parse().ok());
        }
        let cpu = |word: &str| word.strip_prefix('[')?.strip_suffix(']')?.parse::<i32>().ok();
        heading.cpu = take_last(&mut lead, cpu).and_then(|cpu| cpu.try_into().ok());
        // A name may end in a number too, but a mail may have shortened the blanks.
        let is_padded = line.contains("  ") && lead.trim().contains(' ') && !lead.contains('/');
        if let Some((pid, tid)) = take_aligned(&mut lead, ID_WIDTH * usize::from(is_padded), ids) {
            (heading.pid, heading.tid) = (pid, Some(tid));
        }
        heading.name = lead.trim();
        let is_one = heading.nanoseconds.or(heading.period).is_some()
            || heading.event.is_some()
            || heading.tid.is_some();
        (is_one && heading.name.chars().count() <= MAX_NAME).then_some(heading)
    }

    pub fn of_name(name: &'a str) -> Option<Self> {
        (name.chars().count() <= MAX_NAME).then(|| Self { name, ..Self::default() })
    }

    fn take_period_and_event(&mut self) {
        let mut following = words(self.rest).map(|(_, word, after)| (word, after));
        let (first, second) = (following.next(), following.next());
        let period = first.and_then(|(word, _)| word.parse().ok());
        let named = if period.is_some() { second } else { first };
        if let Some((name, after)) = named.and_then(|(word, after)| Some((event(word)?, after))) {
            (self.period, self.event, self.rest) = (period, Some(name), after);
        } else if let Some((_, after)) = first.filter(|_| period.is_some())
            && (after.is_empty() || frame(after).is_some_and(|own| !own.symbol.is_empty()))
        {
            (self.period, self.rest) = (period, after);
        }
    }

    /// Whether it is no sample's, but one that `--show-task-events` and the like add.
    pub fn is_of_record(&self) -> bool {
        self.rest.starts_with("PERF_RECORD_")
    }

    /// Whether hardly any other text has such a line.
    pub fn is_clear(&self) -> bool {
        let has_task = self.tid.is_some() && !self.name.is_empty();
        let has_frame = frame(self.rest).is_some_and(|own| own.is_clear());
        let (has_event, has_period) = (self.event.is_some(), self.period.is_some());
        self.nanoseconds.is_some() && (has_task || has_frame || has_event || has_period)
            || has_event && (has_frame || has_task && has_period)
    }
}

/// `ADDRESS SYMBOL+0xOFFSET (IMAGE)`.
#[derive(Debug, PartialEq, Eq)]
pub struct PrintedFrame<'a> {
    pub address: u64,
    symbol: &'a str,
    image: Option<&'a str>,
}

pub fn frame(text: &str) -> Option<PrintedFrame<'_>> {
    let (_, digits, rest) = words(text).next().filter(|(_, word, _)| is_hexadecimal(word))?;
    let opening = ["(/", "([", "(inlined)"].iter().filter_map(|start| {
        rest.rfind(start)
            .filter(|&at| rest.ends_with(')') && (at == 0 || rest[..at].ends_with(' ')))
    });
    let (symbol, image) = match opening.max() {
        Some(at) => (rest[..at].trim_end(), Some(&rest[at + 1..rest.len() - 1])),
        None => (rest, None),
    };
    let symbol = file_of_address(symbol).unwrap_or(symbol);
    Some(PrintedFrame { address: u64::from_str_radix(digits, 16).ok()?, symbol, image })
}

/// The frame at the end of a heading. A tracepoint's own fields may precede one in the kernel.
pub fn last_frame(rest: &str) -> Option<PrintedFrame<'_>> {
    let is_kernel = |word: &str| word.len() == 16 && word.starts_with("ffff");
    let start = words(rest).filter(|(_, word, _)| is_kernel(word)).last().map(|own| own.0.len());
    let in_kernel = start.and_then(|start| frame(&rest[start..])).filter(PrintedFrame::is_clear);
    in_kernel.or_else(|| frame(rest))
}

impl PrintedFrame<'_> {
    /// Whether hardly any other text has such a line.
    pub fn is_clear(&self) -> bool {
        let is_symbol =
            !self.symbol.is_empty() && !self.symbol.ends_with(|c: char| c.is_ascii_digit());
        self.image.is_some() || is_symbol && self.address > 0xfff && !self.symbol.contains("  ")
    }

    pub fn named(&self) -> NamedFrame {
        let is_inlined = self.image == Some("inlined");
        let image = self.image.filter(|&image| !is_inlined && image != Function::UNKNOWN);
        let frame = match self.symbol {
            "" | Function::UNKNOWN => NamedFrame::at(&format!("{:#x}", self.address), image),
            name => NamedFrame::new(name, image),
        };
        NamedFrame {
            is_kernel: frame.is_kernel || self.address >= KERNEL_START,
            is_inlined,
            ..frame
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_may_lack_any_field() {
        let read = |line| {
            let Heading { name, pid, tid, cpu, nanoseconds, period, event, rest } =
                Heading::parse(line).unwrap();
            format!("{name}|{pid:?}|{tid:?}|{cpu:?}|{nanoseconds:?}|{period:?}|{event:?}|{rest}")
                .replace("Some", "")
                .replace("None", "")
        };
        let whole = "GC Thread 2  7/8  [003]  1.000002:     250000 cpu-clock:u:";
        assert_eq!(
            read(whole),
            r#"GC Thread 2|(7)|(8)|(3)|(1000002000)|(250000)|("cpu-clock:u")|"#
        );
        assert_eq!(read("dd    12 0.5: a:b: fd: 1"), r#"dd||(12)||(500000000)||("a:b")|fd: 1"#);
        assert_eq!(read("dd    12 0.5:   4011 main"), "dd||(12)||(500000000)|||4011 main");
        assert_eq!(read("dd    12 cycles:"), r#"dd||(12)||||("cycles")|"#);
        assert_eq!(read("dd        500 cycles:"), r#"dd|||||(500)|("cycles")|"#);
        assert_eq!(read(":-1    -1/-1"), ":-1|(-1)|(-1)|||||");
    }

    #[test]
    fn a_frame_keeps_the_brackets_of_its_name() {
        let read = |line| frame(line).map(|own| (own.symbol, own.image)).unwrap();
        assert_eq!(
            read("\t 4011 f(int (*)())+0x1a (/a (deleted))"),
            ("f(int (*)())", Some("/a (deleted)"))
        );
        assert_eq!(read("\t 4011 g<void (int)>()"), ("g<void (int)>()", None));
        assert_eq!(read("\t 4011 ([unknown])"), ("", Some("[unknown]")));
    }
}
