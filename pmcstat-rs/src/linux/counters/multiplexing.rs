//! What the log and the user are told when events had to take turns on the hardware's counters.

use super::counting::Scaled;
use crate::linux::plan::Plan;

/// The milliseconds for which the log lacks an event's records, and a warning.
///
/// `at_switches` is what the counters of `-W` have counted.
pub fn report(plan: &Plan, count: &Scaled, at_switches: &Scaled) -> (u64, Option<String>) {
    let (short, effect, is_in_log) = if plan.settings.rate.is_some() {
        (count, "it has no samples of the rest", true)
    } else if at_switches.missed() > 0 {
        (
            at_switches,
            "its totals are scaled up, and its counts at context switches are too low",
            true,
        )
    } else {
        (count, "its counts are scaled up", false)
    };
    let name = &plan.name;
    let warning = if short.missed() == 0 {
        None
    } else if short.coverage() == 0.0 {
        Some(format!(
            "{name} never got a hardware counter, so nothing is known of it; use fewer events at once"
        ))
    } else {
        // Rounded down, so that it is never 100.
        let percent = (1000.0 * short.coverage()).floor() / 10.0;
        Some(format!("{name} had a hardware counter for {percent:.1}% of the time; {effect}"))
    };
    (if is_in_log { short.missed().div_ceil(1_000_000) } else { 0 }, warning)
}
