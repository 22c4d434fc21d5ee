//! speedscope's JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pmc_profile::{Profile, Row};
use serde_json::{Value, json};

use crate::By;
use crate::text::json_text;

/// Writes the samples of `event` as one profile of all, and one of each thread that `profile` keeps apart.
pub fn write_speedscope(profile: &Profile, event: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut threads = BTreeMap::<String, Vec<&Row>>::new();
    for row in profile.rows().iter().filter(|row| profile.group(row).thread.is_some()) {
        threads.entry(By::Thread.title(profile.group(row))).or_default().push(row);
    }
    let mut parts = Vec::from_iter(threads);
    parts.truncate(if parts.len() == 1 { 0 } else { usize::MAX });
    parts.sort_by_cached_key(|part| {
        std::cmp::Reverse(part.1.iter().map(|row| row.samples).sum::<u64>())
    });
    parts.insert(0, (format!("{event}: all threads"), profile.rows().iter().collect()));

    let frames = profile.frames().iter().map(|frame| match &frame.image {
        Some(image) => json!({"name": *frame.name, "file": **image}),
        None => json!({"name": *frame.name}),
    });
    let schema = "https://www.speedscope.app/file-format-schema.json";
    write!(
        out,
        r#"{{"$schema":"{schema}","exporter":"pmc-view","shared":{{"frames":{}}},"profiles":["#,
        json_text(&Value::from_iter(frames))
    )?;
    for (index, (name, rows)) in parts.iter().enumerate() {
        let stacks = rows.chunk_by(|a, b| profile.frame_indices(a) == profile.frame_indices(b));
        let weights: Vec<u64> =
            stacks.clone().map(|same| same.iter().map(|row| row.samples).sum()).collect();
        let stacks: Vec<_> = stacks.map(|same| profile.frame_indices(same[0])).collect();
        let part = json!({
            "type": "sampled", "name": name, "unit": "none", "startValue": 0, "endValue": weights.iter().sum::<u64>(),
            "samples": stacks, "weights": weights,
        });
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, json_text(&part))?;
    }
    writeln!(out, "\n]}}")
}
