//! What a profile is to count.

use super::selection::Selection;
use crate::model::{Axis, Weighting};
use crate::transform::FrameFilter;

/// How finely frames are told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// Stacks are left empty, unless a filter needs them.
    NoStacks,
    /// By name alone. A frame stands for any that have its name.
    Name,
    /// By function.
    #[default]
    Function,
    /// By function and source line.
    Line,
    /// By address, with its function and source line.
    Address,
    /// By address, with only its function.
    BareAddress,
}

impl Detail {
    pub(super) fn has_addresses(self) -> bool {
        matches!(self, Self::Address | Self::BareAddress)
    }

    pub(super) fn has_lines(self) -> bool {
        matches!(self, Self::Line | Self::Address)
    }
}

/// Which samples to keep apart, besides those of different events and stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    /// Those of different processes.
    pub process: bool,
    /// Those of different threads.
    pub thread: bool,
    /// Those on different CPUs.
    pub cpu: bool,
    /// Those with different labels.
    pub labels: bool,
    /// Those in different columns of this axis.
    pub time: Option<Axis>,
}

/// What a [`Profile`](crate::Profile) is to count.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The names of the events to take; `None` for all.
    pub events: Option<Vec<String>>,
    /// The samples to take.
    pub selection: Selection,
    /// The stacks to take, and the frames to leave out of them.
    pub filter: FrameFilter,
    /// How finely to tell frames apart.
    pub detail: Detail,
    /// Which samples to keep apart.
    pub split: Split,
    /// What shares are to be of.
    pub weighting: Weighting,
    /// Give inlined functions no frames of their own.
    pub no_inline: bool,
    /// Leave names as the symbol tables have them.
    pub no_demangle: bool,
    /// Leave stacks as they were logged, with their junk and without marks.
    pub no_mending: bool,
    /// Give no row to the samples that were dropped while they waited for their user stack.
    pub no_lost: bool,
    /// Without `events`, take `wall` too, although that repeats the samples of two others.
    pub with_wall: bool,
    /// Count the thread and stack that ended each wait, in place of any samples.
    pub takes_wakers: bool,
    /// Keep each sample by itself too.
    pub keeps_samples: bool,
}

impl Query {
    pub(crate) fn takes_event(&self, name: &str) -> bool {
        self.events.as_ref().is_none_or(|events| events.iter().any(|event| event == name))
    }

    pub(super) fn needs_stacks(&self) -> bool {
        self.detail != Detail::NoStacks || self.filter.drops_samples()
    }

    pub(super) fn needs_dwarf(&self) -> bool {
        self.detail.has_lines() || !self.no_inline
    }
}
