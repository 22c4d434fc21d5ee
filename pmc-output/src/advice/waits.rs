//! What a recording lacks of its waits.

use pmc_profile::Facts;
use pmclog_format::extension::WaitDetail;

/// A sentence on what its waits lack, with the cure.
pub fn about_waits(facts: &Facts) -> Option<String> {
    let lack = match facts.capture.as_ref()?.waits {
        WaitDetail::Lengths => "stacks or wakers",
        WaitDetail::Stacks => "wakers",
        _ => return None,
    };
    Some(format!(
        "the waits have no {lack}, and a thread counts as blocked until it runs again; \
         `pmcstat-rs --off-cpu` as root records all that"
    ))
}
