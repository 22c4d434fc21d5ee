//! Puts several inputs on one clock, which starts at the first record of the earliest.

use std::time::Duration;

use pmc_profile::Facts;

use super::open::Summary;

/// Sets each input's `clock_offset`. One that tells no date starts at zero.
pub fn align(summaries: &mut [Summary]) {
    let mut logs: Vec<_> = summaries.iter_mut().filter_map(|input| input.facts.as_mut()).collect();
    let host = |facts: &Facts| facts.capture.as_ref().map(|capture| capture.host.clone());
    // perf has no dates, but its stamps count from the machine's start.
    let is_one_machine =
        logs.iter().all(|facts| facts.is_from_perf && host(facts) == host(logs[0]));
    let start = |facts: &Facts| match is_one_machine {
        true => Duration::from_nanos(facts.first_stamp),
        false => facts.started,
    };
    let earliest = logs.iter().map(|facts| start(facts)).filter(|start| !start.is_zero()).min();
    for facts in &mut logs {
        facts.clock_offset = start(facts).saturating_sub(earliest.unwrap_or_default());
    }
}
