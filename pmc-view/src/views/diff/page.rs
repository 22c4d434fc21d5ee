//! Writes a comparison as a page.

use std::io;

use pmc_output::privacy;
use pmc_output::text::printable;
use pmc_profile::{Branch, Id};
use serde_json::{Value, json};

use super::changes::{Change, Verdict};
use super::comparison::Comparison;
use super::picture;
use super::scale::Scale;
use super::table::{TITLES, Table};
use crate::options::PruningOptions;
use crate::output::Output;
use crate::page::{Document, name_entry};
use crate::render::flame::Paint;
use crate::render::{labels, scripts};

pub fn write(
    table: &Table<'_>,
    title: &str,
    pruning: &PruningOptions,
    out: &mut Output<'_>,
) -> io::Result<()> {
    let comparison = table.comparison;
    let texts = |all: &[String]| Value::from_iter(all.iter().map(|own| printable(own)));
    let side = |side: usize| {
        texts(&[TITLES[side].into(), comparison.names(side).join(", "), comparison.contents(side)])
    };
    let warnings = [warnings_of_runs(comparison), out.messages.take_warnings()].concat();
    out.is_private |= warnings.iter().any(|text| privacy::mentions_kernel_address(text));
    let row = |change: &Change<'_>| {
        let mut cells = table.cells(change);
        let mut row = name_entry(&cells.pop().unwrap_or_default());
        row["cells"] = texts(&cells);
        row["isReal"] = change.verdict.is_real().into();
        row["sign"] = change.judged.difference().signum().into();
        row["verdict"] = verdict(change, comparison.scale).into();
        row
    };
    let mut tables = flame_graph(comparison, pruning);
    tables["verdict"] = printable(&comparison.verdict()).into();
    tables["sides"] = json!([side(0), side(1)]);
    tables["notes"] = texts(&comparison.notes());
    tables["warnings"] = texts(&warnings);
    tables["header"] = Value::from_iter(table.header().into_iter().map(printable));
    tables["rows"] = table.shown.iter().map(row).collect();
    tables["legend"] = table.legend().join(" ").into();
    let body = include_str!("../../../web/diff/body.html");
    Document { title, body, scripts: scripts::DIFF, tables, numbers: Vec::new() }.write(out)
}

fn verdict(change: &Change<'_>, scale: Scale) -> &'static str {
    let [up, down] =
        if scale == Scale::Shares { ["share rose", "share fell"] } else { ["grew", "shrank"] };
    match change.verdict {
        Verdict::Noise => "within noise",
        Verdict::Cut => "stacks are cut",
        _ if change.judged.difference() > 0.0 => up,
        _ => down,
    }
}

/// Each with its run's name in front.
fn warnings_of_runs(comparison: &Comparison) -> Vec<String> {
    let mut warnings = Vec::new();
    for run in comparison.runs.iter().map(|own| &own.run) {
        for warning in &run.warnings {
            let is_named = warning.starts_with(&run.name);
            warnings.push(if is_named {
                warning.clone()
            } else {
                format!("{}: {warning}", run.name)
            });
        }
    }
    warnings
}

fn flame_graph(comparison: &Comparison, pruning: &PruningOptions) -> Value {
    let profile = &comparison.profile;
    let (nodes, paint) = picture::frames(comparison, pruning);
    let frames = nodes.iter().filter_map(|node| {
        let Branch::Frame(location) = node.branch else { return None };
        let Paint { colour, words } = paint(node);
        Some(json!([
            node.depth,
            profile[location].function.index(),
            node.size,
            colour.to_string(),
            words
        ]))
    });
    let whole: u64 = nodes.iter().filter(|node| node.depth == 0).map(|node| node.size).sum();
    json!({
        "functions": Value::from_iter(labels::of_functions(profile).iter().map(|label| name_entry(label))),
        "frames": Value::from_iter(frames),
        "whole": [whole, picture::words(comparison, &comparison.total)],
    })
}
