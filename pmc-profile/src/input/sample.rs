//! A sample as its input has it, whatever the format.

use pmclog_format::extension::{self, Assembler, Extension};
use pmclog_format::{PmcId, RawRecord, Words};

use crate::model::State;

/// The counter that waits are filed under. No driver gives out this id.
pub const WAITS: PmcId = PmcId(u32::MAX - 1);

/// What a wait has that other samples do not.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub state: State,
    /// In nanoseconds; 0 for a sum of waits whose times are not known.
    pub length: u64,
    /// Its stack among those that its log has numbered; 0 for none.
    pub stack: u64,
    /// The process, the thread and such a stack.
    pub waker: Option<(i32, u32, u64)>,
}

impl Wait {
    pub fn new(state: State, length: u64) -> Self {
        Self { state, length, stack: 0, waker: None }
    }

    /// The wait that a record of a log is, and its sample without a stack.
    pub fn in_record(raw: &RawRecord<'_>) -> Option<(RawSample<'static>, Self)> {
        let decoded = raw.is_wait().then(|| Assembler::default().push(raw))?;
        let Ok(Some(Extension::Wait(logged))) = decoded else { return None };
        let extension::Wait { pid, tid, length, weight, stack, label_set, .. } = logged;
        let sample = RawSample {
            offset: raw.offset(),
            stamp: raw.time(),
            pid,
            tid,
            cpu: logged.cpu as u16,
            is_user_mode: false,
            counter: WAITS,
            period: weight.max(length).max(1),
            label_set,
            end: StackEnd::Unmarked,
            leaf: None,
            callers: Words::from(&[][..]),
            wait: None,
        };
        let state = if logged.is_runnable { State::Runnable } else { State::Blocked };
        let waker = (logged.waker_pid, logged.waker_tid, logged.waker_stack);
        Some((sample, Self { state, length, stack, waker: (waker.2 != 0).then_some(waker) }))
    }
}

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
    /// If it is a wait, which ends at its stamp and whose period is in nanoseconds.
    pub(crate) wait: Option<&'a Wait>,
}

impl RawSample<'_> {
    pub(crate) fn without_callers(&self) -> RawSample<'static> {
        let RawSample {
            offset,
            stamp,
            pid,
            tid,
            cpu,
            is_user_mode,
            counter,
            period,
            label_set,
            end,
            leaf,
            ..
        } = *self;
        let (callers, wait) = (Words::from(&[][..]), None);
        RawSample {
            offset,
            stamp,
            pid,
            tid,
            cpu,
            is_user_mode,
            counter,
            period,
            label_set,
            end,
            leaf,
            callers,
            wait,
        }
    }

    /// Whether it is a wait, and no sample of a CPU.
    pub fn is_wait(&self) -> bool {
        self.wait.is_some()
    }

    /// Whether the CPU was running a program, and not the kernel.
    pub fn is_user_mode(&self) -> bool {
        self.is_user_mode
    }
}
