//! Listings as text and as data.

use std::io::{self, Write};

use pmc_output::text::{amount, base_name, number, percent, printable, shorten};
use serde_json::json;

use super::branches;
use super::build::{Hits, Line, Listing};
use super::sources::Sources;
use crate::inputs::Caption;
use crate::output::Output;
use crate::render::table;

/// The columns that the two shares take.
const SHARES_WIDTH: usize = 16;
const LEAST_TEXT_WIDTH: usize = 24;

pub fn write_text(
    listings: &[Listing<'_>],
    caption: &Caption,
    sources: &mut Sources,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let width = width.map(|width| width.saturating_sub(SHARES_WIDTH).max(LEAST_TEXT_WIDTH));
    for (index, listing) in listings.iter().enumerate() {
        let Hits { own, calls } = listing.hits;
        let heading = format!(
            "{} in {}{}: {} of its own ({} of all), {} in its calls",
            listing.function.name,
            listing.image.base_name(),
            listing.which.as_ref().map_or(String::new(), |which| format!(", {which}")),
            amount(own, caption.unit),
            caption.share(own),
            number(calls, caption.unit),
        );
        writeln!(out, "{}{}", if index > 0 { "\n" } else { "" }, printable(&heading))?;
        if index == 0 {
            caption.write_notes(out)?;
        }
        writeln!(out, "\n  Self   Calls")?;
        let share = |part| if part == 0 { String::new() } else { percent(part, own + calls) };
        let mut row = |hits: Hits, text: &str| {
            let text = printable(text);
            let text = shorten(text.trim_end(), width);
            writeln!(out, "{:>6}  {:>6}  {text}", share(hits.own), share(hits.calls))
        };
        for run in listing.lines.chunk_by(|a, b| a.source == b.source) {
            if let Some((path, number)) = run[0].place() {
                let inlined = run[0].inlined().join(" > ");
                let mark =
                    if inlined.is_empty() { inlined } else { format!(" (inlined {inlined})") };
                let mut hits = Hits::default();
                for line in run {
                    hits += line.hits;
                }
                let source = sources.line(path, number).unwrap_or_default().trim_start();
                row(hits, &format!("{}:{number}{mark}  {source}", base_name(path)))?;
            }
            for Line { instruction, hits, branch, source } in run {
                let bar = if source.len() > 1 { '│' } else { ' ' };
                let (start, text) = (instruction.addresses.start, &instruction.text);
                let taken = branch
                    .as_ref()
                    .map_or(String::new(), |own| format!("  # {}", branches::words(own)));
                row(*hits, &format!("  {bar} {start:x}:  {text}{taken}"))?;
            }
        }
    }
    Ok(())
}

pub fn write_data(
    listings: &[Listing<'_>],
    caption: &Caption,
    out: &mut Output<'_>,
) -> io::Result<()> {
    let rows = listings.iter().flat_map(|listing| {
        listing.lines.iter().map(|line| {
            let (file, number) = line.place().unzip();
            json!({
                "function": *listing.function.name, "image": *listing.image.path,
                "address": format!("{:#x}", line.instruction.addresses.start),
                "instruction": line.instruction.text,
                "self": line.hits.own, "calls": line.hits.calls,
                "file": file, "line": number, "inlined": line.inlined(), "which": listing.which,
                "taken": line.branch.map(|own| own.taken),
                "mispredicted": line.branch.filter(|own| own.judged > 0).map(|own| own.mispredicted),
                "cycles": line.branch.filter(|own| own.timed > 0).map(|own| own.cycles),
            })
        })
    });
    let mut fields = vec![
        "function",
        "image",
        "address",
        "instruction",
        "self",
        "calls",
        "file",
        "line",
        "inlined",
    ];
    if listings.iter().any(|listing| listing.which.is_some()) {
        fields.push("which");
    }
    if listings.iter().flat_map(|listing| &listing.lines).any(|line| line.branch.is_some()) {
        fields.extend(["taken", "mispredicted", "cycles"]);
    }
    table::write_data(&caption.json(), "rows", &fields, rows, out)
}
