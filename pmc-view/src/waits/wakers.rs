//! The thread and the stack that ended a wait.

use std::sync::Arc;

use pmc_profile::{Profile, Query, Split, StackId, TimedSample};

use crate::options::By;

/// The functions from which the scheduler takes over a waking.
const WAKING: [&str; 6] = [
    "try_to_wake_up",
    "wake_up_new_task",
    "setrunnable",
    "sched_wakeup",
    "sched_add",
    "turnstile_unpend",
];
/// The starts of the names with which an interrupt enters the kernel.
const INTERRUPTS: [&str; 12] = [
    "asm_common_interrupt",
    "asm_fred_entrypoint",
    "asm_sysvec_",
    "el0t_64_irq",
    "el1h_64_irq",
    "handle_el0_irq",
    "handle_el1h_irq",
    "handleevents",
    "intr_irq_handler",
    "lapic_handle_",
    "Xapic_isr",
    "Xtimerint",
];
const INTERRUPT: &str = "[interrupt]";

/// A stack by its names, root first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stack {
    pub names: Vec<Arc<str>>,
    /// The frames that precede the kernel's.
    pub user_depth: usize,
}

impl Stack {
    pub fn of(profile: &Profile, stack: StackId) -> Self {
        let frames: Vec<_> = profile.frames(stack).collect();
        let user_depth = frames.iter().take_while(|frame| !frame.location.is_kernel).count();
        Self { names: frames.iter().map(|frame| frame.function.name.clone()).collect(), user_depth }
    }

    /// The frames that tell what a waker was doing, innermost first: a program's own, if it has any.
    pub fn telling_frames(&self) -> impl Iterator<Item = &str> {
        let end = if self.user_depth > 0 { self.user_depth } else { self.names.len() };
        let frames = self.names[..end].iter().rev().map(|name| &**name);
        let is_plumbing = |name: &&str| {
            WAKING.contains(name) || name.starts_with('_') || name.starts_with("lll_")
        };
        let skipped = frames.clone().position(|name| !is_plumbing(&name));
        frames.skip(skipped.unwrap_or(0))
    }

    /// The innermost that passes.
    fn position_in_kernel(&self, test: impl Fn(&str) -> bool) -> Option<usize> {
        (self.user_depth..self.names.len()).rfind(|&at| test(&self.names[at]))
    }
}

/// The threads of one name, in one stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Waker {
    pub process: String,
    pub thread: String,
    pub stack: Stack,
}

impl Waker {
    pub fn of(profile: &Profile, sample: &TimedSample) -> Self {
        let mut stack = Stack::of(profile, sample.stack);
        if let Some(at) = stack.position_in_kernel(|name| WAKING.contains(&name)) {
            stack.names.truncate(at + 1);
        }
        let group = &profile[sample.group];
        let is_entry = |name: &str| INTERRUPTS.iter().any(|start| name.starts_with(start));
        // An interrupt only borrows the thread that it finds.
        let Some(entry) = stack.position_in_kernel(is_entry) else {
            let [process, thread] = [By::Process, By::Thread].map(|by| by.value(group).into());
            return Self { process, thread, stack };
        };
        let stack = Stack { names: stack.names.split_off(entry), user_depth: 0 };
        Self { process: INTERRUPT.into(), thread: INTERRUPT.into(), stack }
    }

    pub fn is_interrupt(&self) -> bool {
        self.thread == INTERRUPT
    }
}

/// Counts the wakers of an input, each with the offset of its wait, and names them as `shown` does.
pub fn query_for_wakers(shown: &Query) -> Query {
    Query {
        split: Split { process: true, thread: true, ..Split::default() },
        takes_wakers: true,
        keeps_samples: true,
        no_lost: true,
        no_inline: shown.no_inline,
        no_demangle: shown.no_demangle,
        ..Query::default()
    }
}
