//! Says what there was to match, when the filters leave no sample.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pmc_profile::{Frame, Function, Profile, Query, Row, Split};

use super::open::Summary;
use super::set::Inputs;
use crate::options::By;

const MOST_LISTED: usize = 12;

/// The query for the profile that [`explain`] needs.
pub fn query(chosen: &Query) -> Query {
    let Query { ref selection, no_inline, no_demangle, .. } = *chosen;
    let split = Split {
        process: selection.needs_records(),
        thread: selection.needs_records(),
        cpu: !selection.cpus.is_empty(),
        labels: !selection.labels.is_empty(),
        time: None,
    };
    Query { split, no_inline, no_demangle, ..Query::default() }
}

pub fn explain(chosen: &Query, all: &Profile, inputs: &Inputs<'_>) -> Vec<String> {
    let Query { selection, filter, .. } = chosen;
    let titles = |by: By| listing(all, |row| [by.title(&all[row.group])]);
    let leaves = |text: fn(Frame<'_>) -> &str| {
        listing(all, |row| all.leaf(row.stack).map(|leaf| text(leaf).into()))
    };
    let mut lines = vec![format!("none of the {} samples passes the filters", all.samples())];
    if !selection.pids.is_empty() || !selection.names.is_empty() {
        lines.push(format!("the processes are: {}", titles(By::Process)));
    }
    if !selection.tids.is_empty() || !selection.names.is_empty() {
        lines.push(format!("the threads are: {}", titles(By::Thread)));
    }
    if !selection.cpus.is_empty() {
        lines.push(format!("the CPUs are: {}", titles(By::Cpu)));
    }
    if !selection.states.is_empty() {
        lines.push(format!("the states are: {}", titles(By::State)));
    }
    if !selection.labels.is_empty() {
        let pairs =
            |row: &Row| all[row.group].labels.iter().map(|(key, value)| format!("{key}={value}"));
        lines.push(format!("the labels are: {}", listing(all, pairs)));
    }
    if let Some(clock) = inputs.clock().filter(|_| !selection.seconds.is_empty()) {
        let [from, to] = [0.0, inputs.files.end].map(|at| clock.in_full(at));
        lines.push(format!("the recording is from {from} to {to}"));
    } else if !selection.seconds.is_empty() {
        let spans = inputs.summaries.iter().filter_map(Summary::span);
        let spans: Vec<_> =
            spans.map(|span| format!("--time {:.3}..{:.3}", span.start(), span.end())).collect();
        lines.push(format!("the samples are in: {}", spans.join(", ")));
    }
    if !filter.images.is_empty() {
        let images = leaves(|leaf| leaf.path().unwrap_or(Function::UNKNOWN));
        lines.push(format!("the images are: {images}"));
    }
    if filter.sampled_in.is_some() {
        let sides = leaves(|leaf| if leaf.location.is_kernel { "the kernel" } else { "user code" });
        lines.push(format!("the samples are in: {sides}"));
    }
    if !filter.focus.is_empty() || !filter.ignore.is_empty() || filter.root.is_some() {
        lines.push(format!("the busiest functions are: {}", leaves(|leaf| leaf.name)));
    }
    if filter.no_idle {
        let idle: u64 = all.rows().iter().filter(|row| row.is_idle).map(|row| row.samples).sum();
        lines.push(format!("idle are: {idle}"));
    }
    lines
}

/// The values that the rows have, those with most samples first.
fn listing<I: IntoIterator<Item = String>>(
    profile: &Profile,
    values: impl Fn(&Row) -> I,
) -> String {
    let mut sums = BTreeMap::<String, u64>::new();
    for row in profile.rows() {
        for value in values(row) {
            *sums.entry(value).or_default() += row.samples;
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, samples)| Reverse(*samples));
    let more = sums.len().saturating_sub(MOST_LISTED);
    let mut names: Vec<_> = sums.into_iter().take(MOST_LISTED).map(|(name, _)| name).collect();
    if more > 0 {
        names.push(format!("and {more} more"));
    }
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
