//! For each event, the programs that had most of it, as `pmc summary` gives them.

use std::cmp::Reverse;
use std::io::{self, Write};

use pmc_profile::Profile;
use serde_json::json;

use crate::text::percent;
use crate::{By, Format, IndexMap, Style, table};

/// Writes at most `limit` rows for each event of a profile that keeps processes apart.
pub fn write(
    profile: &Profile,
    limit: Option<usize>,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut events = IndexMap::<&str, IndexMap<_, (u64, u64)>>::default();
    for row in profile.rows() {
        let group = profile.group(row);
        let (weight, samples) =
            events.entry(&group.event).or_default().entry(By::Comm.value(group)).or_default();
        (*weight, *samples) = (weight.saturating_add(row.weight), *samples + row.samples);
    }
    events.sort_keys();
    let mut rows = Vec::new();
    for (event, mut programs) in events {
        let all = programs.values().map(|counts| counts.1).sum();
        programs.sort_by_cached_key(|name, counts| (Reverse(*counts), name.clone()));
        rows.extend(
            programs.into_iter().take(limit.unwrap_or(usize::MAX)).map(|row| (event, all, row)),
        );
    }
    if style.format != Format::Text {
        let rows = rows.iter().map(|(event, _, (name, (weight, samples)))| {
            json!({"event": event, "name": name, "samples": samples, "events": weight})
        });
        return table::write_data(
            (json!({}), "rows"),
            &["event", "name", "samples", "events"],
            rows,
            style.format,
            out,
        );
    }
    let rows = rows.into_iter().map(|(event, all, (name, (weight, samples)))| {
        vec![
            percent(samples, all),
            samples.to_string(),
            weight.to_string(),
            event.into(),
            name.into(),
        ]
    });
    table::write_text(
        &["Share", "Samples", "Events", "Event", "Process"],
        3,
        rows.collect(),
        style,
        out,
    )
}
