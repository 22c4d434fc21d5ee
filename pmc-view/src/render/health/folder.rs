//! What the segments of a folder add up to.

use std::collections::BTreeMap;

use pmc_output::advice;
use pmc_output::text::counted;

use super::text::Page;
use crate::IndexSet;
use crate::inputs::{Inputs, Summary};

/// Seconds between two segments that are more than the drift of their clocks.
const LEAST_GAP: f64 = 1.0;
const MOST_GAPS_LISTED: usize = 10;

/// Empty unless there are segments. The findings on the last of them are to follow.
pub fn of_folders(inputs: &Inputs<'_>, width: Option<usize>) -> String {
    let segments = Vec::from_iter(inputs.summaries.iter().filter(|own| own.is_segment));
    let (Some(sum), Some(clock)) = (inputs.sum_of_segments(), inputs.clock()) else {
        return String::new();
    };
    let mut page = Page::new(width);
    let folders = segments.iter().filter(|own| own.folder.is_some()).map(|own| own.title());
    page.add_all("Folder", IndexSet::from_iter(folders));
    page.add("Segments", &segments.len().to_string());
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for segment in &segments {
        let host =
            segment.facts.as_ref().and_then(|facts| facts.capture.as_ref()).map(|own| &*own.host);
        by_host.entry(host.unwrap_or("unknown")).or_default().extend(segment.covered());
    }
    let mut gaps = Vec::new();
    for (host, spans) in &by_host {
        if let Some((first, last)) = spans.first().zip(spans.last()) {
            let [from, to] = [*first.start(), *last.end()].map(|at| clock.in_full(at));
            page.add("Host", &format!("{host}, from {from} to {to}"));
        }
        let between = spans.windows(2).map(|pair| (*pair[0].end(), *pair[1].start()));
        let describe =
            |(from, to)| format!("{host}, for {:.0} s from {}", to - from, clock.in_full(from));
        gaps.extend(between.filter(|(from, to)| to - from > LEAST_GAP).map(describe));
    }
    let more = gaps.split_off(gaps.len().min(MOST_GAPS_LISTED)).len();
    gaps.extend((more > 0).then(|| format!("and {more} more")));
    page.add_all("Gaps", or_none(gaps));
    page.add_all("Events", events(&segments));
    page.add_all("Losses", or_none(advice::losses(&sum)));
    page.heading("The last segment:");
    page.text + "\n"
}

fn or_none(lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() { vec!["none".into()] } else { lines }
}

fn events(segments: &[&Summary]) -> impl Iterator<Item = String> {
    let mut samples = BTreeMap::<_, u64>::new();
    for event in segments.iter().flat_map(|segment| &segment.events) {
        *samples.entry(&event.name).or_default() += event.samples();
    }
    samples.into_iter().map(|(name, samples)| format!("{name}: {}", counted(samples, "sample")))
}
