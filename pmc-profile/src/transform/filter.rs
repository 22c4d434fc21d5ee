//! Chooses samples by their frames, and then the frames to show of them.

use regex::Regex;

use super::glob::Glob;
use crate::model::{Function, FunctionId, Location, Profile, StackId, Table};

/// Which stacks to take, and which of their frames. Names are matched as they are shown.
#[derive(Clone, Debug, Default)]
pub struct FrameFilter {
    /// Only those that have, for each of these, a frame that matches.
    pub focus: Vec<Regex>,
    /// None that has a frame which matches one of these.
    pub ignore: Vec<Regex>,
    /// Only those sampled in an image with such a path or base name.
    pub images: Vec<Glob>,
    /// Only those sampled on this side.
    pub sampled_in: Option<Side>,
    /// None that is idle.
    pub no_idle: bool,
    /// Only those with a matching frame, and of them only one part.
    pub root: Option<Root>,
    /// Leave out the frames that match one of these.
    pub hide: Vec<Regex>,
    /// Leave out the frames of the other side.
    pub frames: Option<Side>,
}

/// The two sides of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Side {
    Kernel,
    User,
}

impl Side {
    fn has(self, location: &Location) -> bool {
        location.is_kernel == (self == Self::Kernel)
    }
}

/// Where to cut stacks, so that a tree starts at a function.
#[derive(Clone, Debug)]
pub enum Root {
    /// Keep the outermost match and all that it calls.
    OfCallees(Regex),
    /// Keep the innermost match and its callers.
    OfCallers(Regex),
}

impl FrameFilter {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        !self.drops_samples() && !self.drops_frames()
    }

    /// Whether some samples may fail it.
    pub fn drops_samples(&self) -> bool {
        !(self.focus.is_empty() && self.ignore.is_empty() && self.images.is_empty())
            || self.sampled_in.is_some()
            || self.no_idle
            || self.root.is_some()
    }

    fn drops_frames(&self) -> bool {
        self.root.is_some() || !self.hide.is_empty() || self.frames.is_some()
    }
}

impl Profile {
    /// Applies `filter`, and leaves the profile to be normalized.
    pub(crate) fn filter(&mut self, filter: &FrameFilter) {
        if filter.drops_samples() {
            let passes = self.stacks_that_pass(filter);
            let keeps = |stack, is_idle| passes[stack] && !(is_idle && filter.no_idle);
            self.rows.retain(|row| keeps(row.stack, row.is_idle));
            self.timed_samples.retain(|sample| keeps(sample.stack, sample.is_idle));
        }
        match &filter.root {
            Some(Root::OfCallees(pattern)) => {
                let is_inside = self.stacks_matching(pattern);
                self.retain_frames(|_, stack| is_inside[stack], "");
                self.uninline_roots();
            }
            Some(Root::OfCallers(pattern)) => {
                let matches = self.functions_matching(std::slice::from_ref(pattern));
                let innermost = self.fold_stacks(StackId::EMPTY, |outer, stack| {
                    if matches[self[self.last(stack)].function] { stack } else { outer }
                });
                self.move_samples(|stack, _| innermost[stack]);
            }
            None => {}
        }
        if let Some(side) = filter.frames {
            self.keep_side(side);
        }
        if !filter.hide.is_empty() {
            let is_hidden = self.functions_matching(&filter.hide);
            self.retain_frames(|own, stack| !is_hidden[own[own.last(stack)].function], "[hidden]");
        }
    }

    /// A function that is only sometimes inlined would otherwise be two roots.
    fn uninline_roots(&mut self) {
        for stack in self.stacks() {
            let at = self[self.last(stack)];
            if self.parent(stack) == StackId::EMPTY && at.is_inlined && at.address.is_none() {
                self.stacks[stack].location =
                    self.locations.push(Location { is_inlined: false, ..at });
            }
        }
    }

    fn keep_side(&mut self, side: Side) {
        // The mark of a cut goes with the frame that lacks its callers.
        let mut keeps = self.fold_stacks(false, |_, stack| side.has(&self[self.last(stack)]));
        let is_cut =
            |stack| self.leaf(stack).is_some_and(|leaf| leaf.function.is_mark(Function::CUT));
        let below_cuts: Vec<_> =
            self.stacks().filter(|&stack| is_cut(self.parent(stack))).collect();
        for stack in below_cuts.into_iter().filter(|_| side == Side::Kernel) {
            if !keeps[stack] {
                // Another stack may share the mark, so this one leaves it.
                self.stacks[stack].parent = StackId::EMPTY;
            } else {
                keeps[self.parent(stack)] = true;
            }
        }
        let other = if side == Side::Kernel { "[user]" } else { "[kernel]" };
        self.retain_frames(|_, stack| keeps[stack], other);
    }

    fn stacks_that_pass(&self, filter: &FrameFilter) -> Table<StackId, bool> {
        let is_in_images = self.functions.map(|function| {
            let image = function.image.map(|image| &self[image]);
            let path = image.map_or(Function::UNKNOWN, |image| &image.path);
            let name = image.map_or(Function::UNKNOWN, |image| image.base_name());
            filter.images.is_empty()
                || filter.images.iter().any(|glob| glob.matches(path) || glob.matches(name))
        });
        let root = filter.root.iter().map(|(Root::OfCallees(root) | Root::OfCallers(root))| root);
        let required: Vec<_> =
            filter.focus.iter().chain(root).map(|pattern| self.stacks_matching(pattern)).collect();
        let is_ignored = self.functions_matching(&filter.ignore);
        let is_ignored = self.stacks_with(|location| is_ignored[location.function]);
        self.fold_stacks(false, |_, stack| {
            let leaf = &self[self.last(stack)];
            is_in_images[leaf.function]
                && filter.sampled_in.is_none_or(|side| side.has(leaf))
                && required.iter().all(|has| has[stack])
                && !is_ignored[stack]
        })
    }

    fn stacks_matching(&self, pattern: &Regex) -> Table<StackId, bool> {
        let matches = self.functions_matching(std::slice::from_ref(pattern));
        self.stacks_with(|location| matches[location.function])
    }

    fn functions_matching(&self, patterns: &[Regex]) -> Table<FunctionId, bool> {
        self.functions.map(|function| patterns.iter().any(|own| own.is_match(&function.name)))
    }
}
