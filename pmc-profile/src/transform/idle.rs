//! Tells the samples in which a CPU had nothing to do.

use foldhash::HashSet;

use crate::model::{Profile, StackId, Table};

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

impl Profile {
    /// Takes rows that are marked as idle if they are of an idle thread. Marks those too that are
    /// under an idle function, and unmarks those in an interrupt that arrived there.
    pub(crate) fn mark_idle(&mut self) {
        let idle = self.stacks_under(IDLE);
        let interrupted = self.stacks_under(INTERRUPT);
        for row in &mut self.rows {
            row.is_idle = (row.is_idle || idle[row.stack]) && !interrupted[row.stack];
        }
        for sample in &mut self.timed_samples {
            sample.is_idle = (sample.is_idle || idle[sample.stack]) && !interrupted[sample.stack];
        }
    }

    fn stacks_under(&self, names: &str) -> Table<StackId, bool> {
        let names: HashSet<_> = names.split(' ').collect();
        let is_listed = self.functions.map(|function| names.contains(&*function.name));
        // Folded stacks do not say which frames are the kernel's.
        self.stacks_with(|location| {
            is_listed[location.function]
                && (location.is_kernel || self[location.function].image.is_none())
        })
    }
}
