//! speedscope's JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use pmc_profile::{Id, Profile, Row, Unit};
use serde_json::{Value, json};

use crate::inputs::Caption;
use crate::options::By;
use crate::render::{json, labels};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

/// Writes one profile of all samples, and one of each thread that `profile` keeps apart.
pub fn write(profile: &Profile, caption: &Caption, out: &mut dyn Write) -> io::Result<()> {
    let titles =
        profile.groups().map(|group| group.thread.as_ref().map(|_| By::Thread.title(group)));
    let mut threads = BTreeMap::<&str, Vec<&Row>>::new();
    for row in profile.rows() {
        if let Some(title) = &titles[row.group] {
            threads.entry(title).or_default().push(row);
        }
    }
    let sum = |rows: &[&Row]| rows.iter().map(|row| profile.amount(row)).sum::<u64>();
    let mut parts = if threads.len() > 1 { Vec::from_iter(threads) } else { Vec::new() };
    parts.sort_by_cached_key(|(_, rows)| Reverse(sum(rows)));
    let all = format!("{}: all threads", caption.title());
    parts.insert(0, (&all, profile.rows().iter().collect()));

    let labels = labels::of_functions(profile);
    let frames = profile.functions().entries().map(|(id, function)| match function.image {
        Some(image) => json!({"name": labels[id], "file": *profile[image].path}),
        None => json!({"name": labels[id]}),
    });
    let frames = json::compact(&frames.collect());
    write!(
        out,
        r#"{{"$schema":"{SCHEMA}","exporter":"pmc-view","shared":{{"frames":{frames}}},"profiles":["#
    )?;
    for (index, (name, rows)) in parts.iter().enumerate() {
        let stacks = rows.chunk_by(|a, b| a.stack == b.stack);
        let functions = |same: &[&Row]| {
            Value::from_iter(profile.stack(same[0]).map(|frame| frame.location.function.index()))
        };
        let part = json!({
            "type": "sampled", "name": name,
            "unit": match caption.unit {
                Unit::Nanoseconds => "nanoseconds",
                Unit::Bytes => "bytes",
                _ => "none",
            },
            "startValue": 0, "endValue": sum(rows),
            "samples": Value::from_iter(stacks.clone().map(functions)),
            "weights": Value::from_iter(stacks.map(sum)),
        });
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, json::compact(&part))?;
    }
    writeln!(out, "\n]}}")
}
