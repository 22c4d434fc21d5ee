//! The counts of a profile.

use std::sync::Arc;

use super::labels::Labels;
use super::table::{GroupId, StackId};

/// Why a stack lacks its outer frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cut {
    /// It has as many frames as the kernel gives.
    Depth,
    /// The recorder's copy of it ended.
    Copy,
    /// It ends in code without frame pointers, and only those were followed.
    FramePointer,
    /// It ends in code that a program generated.
    Generated,
    /// It ends where its thread entered the kernel, as hwpmc dropped the user stack.
    UserStack,
    /// The log does not tell.
    Other,
}

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// It had a CPU.
    Running,
    /// It waited for one.
    Runnable,
    /// It waited for something else.
    Blocked,
}

impl State {
    /// In their order.
    pub const ALL: [Self; 3] = [Self::Running, Self::Runnable, Self::Blocked];

    /// What users call it.
    pub fn name(self) -> &'static str {
        ["running", "runnable", "blocked"][self as usize]
    }

    /// The one with that name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }
}

/// A process or thread. A process that execs another program becomes another task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    /// Its name; empty if the log has none.
    pub name: Arc<str>,
    /// Its process or thread id.
    pub id: i64,
}

impl Task {
    /// The id of one of which only the name is known.
    pub const NO_ID: i64 = -1;
}

/// What the samples of a [`Row`] share besides their stack. What was not asked for is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    /// The name of their event.
    pub event: Arc<str>,
    /// Their process.
    pub process: Option<Task>,
    /// Their thread.
    pub thread: Option<Task>,
    /// Their CPU.
    pub cpu: Option<u16>,
    /// Their state, if their event is `off-cpu` or `wall`.
    pub state: Option<State>,
    /// Their labels.
    pub labels: Labels,
    /// Whether they were [lost](crate::Function::LOST), so that only their event is known.
    pub is_lost: bool,
}

/// The samples with one stack and one group, in one bucket of time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    /// Their stack.
    pub stack: StackId,
    /// What else they share.
    pub group: GroupId,
    /// A column of the [`Axis`](crate::Axis) that was asked for, or else 0.
    pub bucket: u32,
    /// Whether their CPU had nothing to do.
    pub is_idle: bool,
    /// Why their stack is cut, if it is.
    pub cut: Option<Cut>,
    /// How many they are.
    pub samples: u64,
    /// The events or nanoseconds that they stand for.
    pub weight: u64,
    /// The sum of the squares of their weights.
    pub squares: u128,
}

impl Row {
    /// Rows with equal keys are one.
    pub(crate) fn key(&self) -> (StackId, GroupId, u32, bool, Option<Cut>) {
        (self.stack, self.group, self.bucket, self.is_idle, self.cut)
    }

    /// The row of one sample.
    pub(crate) fn of(sample: &TimedSample) -> Self {
        let TimedSample { stack, group, is_idle, weight, .. } = *sample;
        let squares = u128::from(weight).pow(2);
        Self { stack, group, is_idle, samples: 1, weight, squares, ..Self::default() }
    }

    #[inline]
    pub(crate) fn add(&mut self, other: &Self) {
        self.samples += other.samples;
        self.weight = self.weight.saturating_add(other.weight);
        self.squares = self.squares.saturating_add(other.squares);
    }

    /// Adds each row to the one before it, if they have one key.
    pub(crate) fn join_neighbours(rows: &mut Vec<Self>) {
        rows.dedup_by(|next, kept| {
            let is_same = next.key() == kept.key();
            if is_same {
                kept.add(next);
            }
            is_same
        });
    }
}

/// One sample by itself.
#[derive(Clone, Copy, Debug)]
pub struct TimedSample {
    /// Its stack.
    pub stack: StackId,
    /// Its event, and what else was asked for.
    pub group: GroupId,
    /// Whether its CPU had nothing to do.
    pub is_idle: bool,
    /// The events or nanoseconds that it stands for.
    pub weight: u64,
    /// Its time on the inputs' clock, or the start of a wait; 0 if its log has no time scale.
    pub nanoseconds: u64,
    /// For a wait its own nanoseconds, if those are known; else 0.
    pub length: u64,
    /// Where its record starts in its log.
    pub offset: u64,
}
