//! Tells the samples in which a CPU had nothing to do.

use super::{Frame, Profile, Row};

/// The idle loops of FreeBSD and Linux, and the functions in which they wait.
const IDLE: &str = "sched_idletd cpu_idle cpu_idle_acpi cpu_idle_hlt cpu_idle_mwait cpu_idle_spin \
    acpi_cpu_idle acpi_cpu_idle_mwait acpi_cpu_c1 \
    do_idle cpu_startup_entry default_idle default_idle_call arch_cpu_idle cpu_do_idle poll_idle \
    cpuidle_enter cpuidle_enter_state intel_idle mwait_idle acpi_idle_do_entry acpi_safe_halt \
    native_safe_halt pv_native_safe_halt";

/// Interrupts borrow the idle thread's stack, and on a router they are most of the work.
const INTERRUPT: &str = "intr_event_handle intr_execute_handlers lapic_handle_intr intr_irq_handler \
    handle_softirqs __do_softirq common_interrupt __common_interrupt handle_irq_event";

fn is_among(frame: &Frame, names: &str) -> bool {
    frame.is_kernel && names.split(' ').any(|name| *name == *frame.name)
}

impl Profile {
    /// A test for the rows whose samples were idle: taken in an idle thread or under an idle
    /// function, and not in an interrupt that arrived there.
    pub fn is_idle(&self) -> impl Fn(&Row) -> bool {
        let mark = |names| self.frames.iter().map(|frame| is_among(frame, names)).collect();
        let (idle, interrupt): (Vec<bool>, Vec<bool>) = (mark(IDLE), mark(INTERRUPT));
        move |row| {
            let has = |marks: &[bool]| self.frame_indices(row).iter().any(|&i| marks[i as usize]);
            (self.group(row).in_idle_thread || has(&idle)) && !has(&interrupt)
        }
    }
}
