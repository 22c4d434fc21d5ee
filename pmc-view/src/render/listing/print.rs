//! Listings as text and as data.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pmc_image::Search;
use pmc_output::text::{amount, base_name, lossy, number, percent, printable, shorten};
use serde_json::json;

use super::build::{Hits, Line, Listing};
use crate::inputs::Caption;
use crate::output::Output;
use crate::render::table;

/// The columns that the two shares take.
const SHARES_WIDTH: usize = 16;
const LEAST_TEXT_WIDTH: usize = 24;

/// The source files that listings have asked for.
#[derive(Default)]
pub struct Sources {
    pub searches: Vec<Search>,
    files: BTreeMap<String, Option<Vec<String>>>,
}

impl Sources {
    fn line(&mut self, path: &str, number: u32) -> Option<&str> {
        let read = || {
            let text = self.searches.iter().find_map(|search| search.source_file(path))?;
            Some(lossy(text.as_ref()).lines().map(|line| line.trim().replace('\t', " ")).collect())
        };
        let lines = self.files.entry(path.into()).or_insert_with(read).as_ref()?;
        Some(lines.get(number.checked_sub(1)? as usize)?)
    }

    /// What the listings lack, and its cure.
    pub fn warnings(&self, listings: &[Listing<'_>]) -> Vec<String> {
        let without_code = listings.iter().filter(|listing| !listing.has_code).map(|listing| {
            format!(
                "no x86 or arm64 code of {} is at hand, so only its sampled addresses are shown; \
                 give --sysroot DIR or an archive",
                listing.image.path
            )
        });
        let missing = self.files.iter().find(|(_, lines)| lines.is_none()).map(|(path, _)| {
            format!("the source {path} was not found; --source-map FROM=TO says where it is")
        });
        let mut warnings: Vec<_> = without_code.chain(missing).collect();
        warnings.sort();
        warnings.dedup();
        warnings
    }
}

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
                let source = sources.line(path, number).unwrap_or_default();
                row(hits, &format!("{}:{number}{mark}  {source}", base_name(path)))?;
            }
            for Line { instruction, hits, source } in run {
                let bar = if source.len() > 1 { '│' } else { ' ' };
                row(
                    *hits,
                    &format!("  {bar} {:x}:  {}", instruction.addresses.start, instruction.text),
                )?;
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
    table::write_data(&caption.json(), "rows", &fields, rows, out)
}
