//! Puts several inputs on one clock, which starts at the first record of the earliest.

use std::time::Duration;

use pmc_profile::Facts;

use super::open::Summary;

/// Sets each input's `clock_offset`, and returns the Unix time of the clock's start if all tell a
/// date. One that tells none starts at zero. `unopened` is the start of a segment that is not here.
pub fn align(summaries: &mut [&mut Summary], unopened: Option<Duration>) -> Option<Duration> {
    let mut logs: Vec<_> = summaries.iter_mut().filter_map(|input| input.facts.as_mut()).collect();
    let host = |facts: &Facts| facts.capture.as_ref().map(|capture| capture.host.clone());
    // perf has no dates, but its stamps count from the machine's start.
    let is_one_machine = unopened.is_none()
        && logs.iter().all(|facts| facts.is_from_perf && host(facts) == host(logs[0]));
    let start = |facts: &Facts| match is_one_machine {
        true => Duration::from_nanos(facts.first_stamp),
        false => facts.started,
    };
    let starts = logs.iter().map(|facts| start(facts)).chain(unopened);
    let earliest = starts.filter(|start| !start.is_zero()).min();
    for facts in &mut logs {
        facts.clock_offset = start(facts).saturating_sub(earliest.unwrap_or_default());
    }
    logs.iter()
        .map(|facts| facts.started)
        .chain(unopened)
        .min()
        .filter(|started| !started.is_zero())
}
