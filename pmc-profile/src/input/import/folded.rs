//! Folded stacks: frames from the root on, joined by `;`, then a blank and a count.

use foldhash::HashSet;

use super::builder::{Builder, NamedFrame, file_of_address};
use super::lines::Line;
use super::read::ImportKind;
use crate::error::Cause;
use crate::model::Unit;

/// Folded stacks do not name their event. Those of `difffolded.pl` have two counts.
pub const ONE: [&str; 1] = ["samples"];
pub const PAIR: [&str; 2] = ["before", "after"];
const MILLION: u64 = 1_000_000;
/// So many lines may stand around even a single stack.
const FEW_LINES: u64 = 8;

#[derive(Clone, Copy, Default)]
struct Count {
    /// To the nearest, but at least 1 unless it is 0.
    rounded: u64,
    millionths: u64,
}

/// Takes the count from the end of `text`.
fn take_count(text: &mut &str) -> Option<Count> {
    let (rest, word) = text.rsplit_once(char::is_whitespace)?;
    let count = match word.parse::<u64>() {
        Ok(whole) => Count { rounded: whole, millionths: whole.saturating_mul(MILLION) },
        Err(_) => {
            let is_number = word.starts_with(|c: char| c.is_ascii_digit() || c == '.');
            let number = word.parse::<f64>().ok().filter(|_| is_number)?;
            let least = u64::from(number > 0.0);
            let round = |scale: u64| least.max((number * scale as f64).round() as u64);
            Count { rounded: round(1), millionths: round(MILLION) }
        }
    };
    *text = rest.trim_end();
    (!text.contains('\0')).then_some(count)
}

fn is_blank_or_comment(text: &str) -> bool {
    text.is_empty() || text.starts_with('#')
}

/// Tells folded stacks from other text, in which some lines may end with a number too.
#[derive(Default)]
pub struct Guess {
    stacks: u64,
    pairs: u64,
    others: u64,
    has_callers: bool,
    /// The stacks before two counts. Where one is repeated, the first count ends a name.
    paired: HashSet<String>,
    has_repeats: bool,
}

impl Guess {
    pub fn add(&mut self, line: &Line<'_>) {
        let mut text = line.text.trim_start();
        if take_count(&mut text).is_some() && !may_be_no_stack(text) {
            self.stacks += 1;
            self.has_callers |= text.contains(';');
            let is_pair = take_count(&mut text).is_some();
            self.has_repeats |= is_pair && !self.paired.insert(text.into());
            // The last line may be cut.
            self.pairs += u64::from(is_pair || self.pairs > 0 && !line.has_ending);
        } else if !is_blank_or_comment(text) {
            self.others += u64::from(line.has_ending || self.stacks == 0);
        }
    }

    pub fn kind(&self) -> Option<ImportKind> {
        let is_among_others = self.has_callers && self.others <= self.stacks.max(FEW_LINES);
        let has_pairs = !self.has_repeats && 10 * self.pairs >= 9 * self.stacks;
        let kind = if has_pairs { ImportKind::FoldedPair } else { ImportKind::Folded };
        (self.stacks > 0 && (self.others == 0 || is_among_others)).then_some(kind)
    }
}

/// Whether it looks like a comment, or like a command behind a prompt.
fn may_be_no_stack(stack: &str) -> bool {
    stack.starts_with('#')
        || !stack.contains(';') && ["# ", "$ ", "% "].iter().any(|prompt| stack.contains(prompt))
}

/// The line has a count for each of `events`.
pub fn add<const N: usize>(
    line: &Line<'_>,
    events: &[&str; N],
    to: &mut Builder,
) -> Result<(), Cause> {
    let mut text = line.text.trim_start();
    let mut counts = [Count::default(); N];
    for count in counts.iter_mut().rev() {
        let Some(taken) = take_count(&mut text) else {
            if !is_blank_or_comment(line.text.trim_start()) {
                to.skip(line.number);
            }
            return Ok(());
        };
        *count = taken;
    }
    if may_be_no_stack(text) && counts.iter().any(|count| count.rounded > 0) {
        to.doubt(line.number);
    }
    let locations: Vec<_> = text.split(';').map(|name| to.location(frame(name))).collect();
    let stack = to.stack(locations)?;
    for (event, count) in events.iter().zip(counts) {
        let group = to.plain_group(event, Unit::Millionths)?;
        to.add(stack, group, count.rounded, count.millionths)?;
    }
    Ok(())
}

/// FlameGraph's tools mark the kernel's frames with `_[k]`, and inlined ones with `_[i]`.
fn frame(text: &str) -> NamedFrame {
    let marked = ["_[k]", "_[i]", "_[j]"]
        .into_iter()
        .find_map(|mark| Some((text.strip_suffix(mark)?, mark)));
    let (name, mark) = marked.unwrap_or((text, ""));
    let frame = NamedFrame::new(name, file_of_address(name));
    NamedFrame { is_kernel: mark == "_[k]", is_inlined: mark == "_[i]", ..frame }
}
