//! Chooses stacks by their frames.

use regex::Regex;

use super::Frame;
use super::idle::IdleMarks;
use crate::Glob;

/// What is left of a stack that has only hidden frames, so that its samples still count.
const HIDDEN: &str = "[hidden]";

/// Which stacks to take, and which of their frames. Names are matched as they are shown.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FrameFilter {
    /// Only those that have, for each of these, a frame that matches.
    pub focus: Vec<Regex>,
    /// None that has a frame which matches one of these.
    pub ignore: Vec<Regex>,
    /// Leave out the frames that match one of these, after the stacks have been chosen.
    pub hide: Vec<Regex>,
    /// Only those sampled in an image with such a path or base name.
    pub images: Vec<Glob>,
    /// Only those sampled in the kernel, or only those sampled outside it.
    pub in_kernel: Option<bool>,
    /// None that is idle.
    pub no_idle: bool,
}

impl FrameFilter {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        [&self.focus, &self.ignore, &self.hide].iter().all(|list| list.is_empty())
            && self.images.is_empty()
            && self.in_kernel.is_none()
            && !self.no_idle
    }

    /// The frame that must be among those that it is applied to.
    pub(super) fn extra_frame(&self) -> Option<Frame> {
        (!self.hide.is_empty()).then(|| Frame::named(HIDDEN))
    }

    fn takes_leaf(&self, leaf: &Frame) -> bool {
        let path = leaf.image.as_deref().unwrap_or("[unknown]");
        let base_name = path.rsplit('/').next().unwrap_or(path);
        self.in_kernel.is_none_or(|wanted| wanted == leaf.is_kernel)
            && (self.images.is_empty()
                || self.images.iter().any(|glob| glob.matches(path) || glob.matches(base_name)))
    }
}

/// A filter's verdict on each of some frames.
pub struct Sieve {
    is_empty: bool,
    focus: Vec<Vec<bool>>,
    ignored: Vec<bool>,
    hidden: Vec<bool>,
    may_be_leaf: Vec<bool>,
    idle: Option<IdleMarks>,
    stand_in: Option<u32>,
}

impl Sieve {
    pub fn new(filter: &FrameFilter, frames: &[Frame]) -> Self {
        let mark = |patterns: &[Regex]| {
            let matches =
                |frame: &Frame| patterns.iter().any(|pattern| pattern.is_match(&frame.name));
            frames.iter().map(matches).collect()
        };
        let stand_in =
            filter.extra_frame().and_then(|extra| frames.iter().position(|frame| *frame == extra));
        Self {
            is_empty: filter.is_empty(),
            focus: filter.focus.chunks(1).map(mark).collect(),
            ignored: mark(&filter.ignore),
            hidden: mark(&filter.hide),
            may_be_leaf: frames.iter().map(|frame| filter.takes_leaf(frame)).collect(),
            idle: filter.no_idle.then(|| IdleMarks::new(frames)),
            stand_in: stand_in.map(|index| index as u32),
        }
    }

    /// Whether to take `stack`, which is root first. Its hidden frames are removed.
    pub fn apply(&self, stack: &mut Vec<u32>, in_idle_thread: bool) -> bool {
        if self.is_empty {
            return true;
        }
        let has = |marks: &Vec<bool>| stack.iter().any(|&frame| marks[frame as usize]);
        let is_taken = stack.last().is_some_and(|&leaf| self.may_be_leaf[leaf as usize])
            && self.focus.iter().all(has)
            && !has(&self.ignored)
            && !self.idle.as_ref().is_some_and(|idle| idle.is_idle(stack, in_idle_thread));
        stack.retain(|&frame| !self.hidden[frame as usize]);
        stack.extend(self.stand_in.filter(|_| stack.is_empty()));
        is_taken
    }
}
