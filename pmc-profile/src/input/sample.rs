//! A sample as its input has it, whatever the format.

use pmclog_format::{PmcId, Words};

/// What the recorder said of the end of a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum StackEnd {
    #[default]
    Unmarked,
    /// Its event has no call chains, so nothing is missing.
    NoChain,
    /// Outer frames are missing.
    Cut,
    /// They are, because the recorder's copy of the stack ended.
    CopyEnded,
}

/// A sample whose addresses are still those of its process.
#[derive(Clone, Copy, Debug)]
pub struct RawSample<'a> {
    /// Where its record starts in its file.
    pub offset: u64,
    /// Its time, in the ticks of its log's clock.
    pub stamp: u64,
    /// Its process.
    pub pid: i32,
    /// Its thread; 0 if the log does not say.
    pub tid: u32,
    /// Its CPU; 0 if the log does not say.
    pub cpu: u16,
    pub(crate) is_user_mode: bool,
    pub(crate) counter: PmcId,
    /// The events that it stands for; 0 for its counter's rate.
    pub(crate) period: u64,
    pub(crate) label_set: u64,
    pub(crate) end: StackEnd,
    /// The sampled instruction, unless the record lacks it or marks it invalid.
    pub(crate) leaf: Option<u64>,
    /// Innermost first.
    pub(crate) callers: Words<'a>,
}

impl RawSample<'_> {
    /// Whether the CPU was running a program, and not the kernel.
    pub fn is_user_mode(&self) -> bool {
        self.is_user_mode
    }
}
