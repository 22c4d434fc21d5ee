//! Events of which a log has only a number.

use pmc_profile::Event;
use pmclog_format::PmcFlags;

/// `None` for an event that has a name, or lacks even a number.
pub fn how_to_name(event: &Event) -> Option<String> {
    let number = event.code.filter(|_| !event.is_named)?.0;
    let by_hand = format!("--event-name {number:#x}=NAME");
    Some(if !event.candidates.is_empty() {
        format!(
            "FreeBSD 14.0 numbers this processor's events unlike later releases, and {by_hand} settles it"
        )
    } else if event.flags.contains(PmcFlags::TABLE_EVENT) {
        format!("--event-tables /usr/src/lib/libpmc/pmu-events or {by_hand} names it")
    } else {
        format!("{by_hand} names it")
    })
}
