//! Tells the samples in which a CPU had nothing to do.

use super::{Frame, Profile, Row};

/// The idle loops of FreeBSD and Linux, and the functions in which they wait.
const IDLE: &str = "sched_idletd sched_ule_idletd sched_4bsd_idletd \
    cpu_idle cpu_idle_acpi cpu_idle_hlt cpu_idle_mwait cpu_idle_spin \
    acpi_cpu_idle acpi_cpu_idle_mwait acpi_cpu_c1 \
    do_idle cpu_startup_entry default_idle default_idle_call arch_cpu_idle cpu_do_idle poll_idle \
    cpuidle_enter cpuidle_enter_state intel_idle mwait_idle acpi_idle_do_entry acpi_safe_halt \
    native_safe_halt pv_native_safe_halt";

/// Interrupts borrow the idle thread's stack, and on a router they are most of the work.
const INTERRUPT: &str = "intr_event_handle intr_execute_handlers lapic_handle_intr intr_irq_handler \
    handle_softirqs __do_softirq common_interrupt __common_interrupt handle_irq_event";

fn is_among(frame: &Frame, names: &str) -> bool {
    // Folded stacks do not say which frames are the kernel's.
    (frame.is_kernel || frame.image.is_none()) && names.split(' ').any(|name| *name == *frame.name)
}

/// Which of some frames are idle functions, and which handle interrupts.
pub struct IdleMarks(Vec<[bool; 2]>);

impl IdleMarks {
    pub fn new(frames: &[Frame]) -> Self {
        Self(
            frames
                .iter()
                .map(|frame| [IDLE, INTERRUPT].map(|names| is_among(frame, names)))
                .collect(),
        )
    }

    pub fn is_idle(&self, stack: &[u32], in_idle_thread: bool) -> bool {
        let has = |mark: usize| stack.iter().any(|&frame| self.0[frame as usize][mark]);
        (in_idle_thread || has(0)) && !has(1)
    }
}

impl Profile {
    /// A test for the rows whose samples were idle: taken in an idle thread or under an idle
    /// function, and not in an interrupt that arrived there.
    pub fn is_idle(&self) -> impl Fn(&Row) -> bool {
        let marks = IdleMarks::new(&self.frames);
        move |row| marks.is_idle(self.frame_indices(row), self.group(row).in_idle_thread)
    }
}
