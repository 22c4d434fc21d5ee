use std::collections::BTreeMap;
use std::io::{self, Write};

use pmc_profile::Profile;
use serde_json::json;

use super::{Line, Listing, Options};
use crate::text::{amount, base_name, lossy, percent, printable, shorten};
use crate::{Format, Style, table};

/// The columns that the two shares take.
const SHARES_WIDTH: usize = 16;

fn source_lines(path: &str, options: &Options) -> Option<Vec<String>> {
    let text = options.searches.iter().find_map(|search| search.source_file(path))?;
    Some(lossy(text.as_ref()).lines().map(|line| line.trim().replace('\t', " ")).collect())
}

/// Returns a warning if source files are missing.
pub(super) fn text(
    listings: &[Listing<'_>],
    profile: &Profile,
    options: &Options,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<Option<String>> {
    let mut files = BTreeMap::new();
    for (index, listing) in listings.iter().enumerate() {
        let (own, all) = (listing.samples(0), listing.samples(0) + listing.samples(1));
        let heading = format!(
            "{} in {}: {} of its own ({} of all), {} in its calls",
            listing.frame.name,
            base_name(listing.frame.image.as_deref().unwrap_or_default()),
            amount(profile, own),
            percent(own, profile.samples()),
            all - own,
        );
        writeln!(
            out,
            "{}{}\n\n  Self   Calls",
            if index > 0 { "\n" } else { "" },
            printable(&heading)
        )?;
        let mut row = |hits: [u64; 2], text: &str| {
            let [own, calls] =
                hits.map(|count| if count == 0 { String::new() } else { percent(count, all) });
            let text = printable(text);
            let text = shorten(
                text.trim_end(),
                style.width.map(|width| width.saturating_sub(SHARES_WIDTH).max(24)),
            );
            writeln!(out, "{own:>6}  {calls:>6}  {text}")
        };
        for run in listing.lines.chunk_by(|a, b| a.source == b.source) {
            if let Some((path, number)) = run[0].place() {
                let lines = files.entry(path).or_insert_with(|| source_lines(path, options));
                let source =
                    lines.as_ref().and_then(|lines| lines.get(number.checked_sub(1)? as usize));
                let inlined = run[0].inlined();
                let mark = if inlined.is_empty() {
                    String::new()
                } else {
                    format!(" (inlined {})", inlined.join(" > "))
                };
                let hits = [0, 1].map(|kind| run.iter().map(|line| line.hits[kind]).sum());
                row(
                    hits,
                    &format!(
                        "{}:{number}{mark}  {}",
                        base_name(path),
                        source.map_or("", |text| text)
                    ),
                )?;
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
    let missing = files.iter().find(|file| file.1.is_none());
    Ok(missing.map(|(path, _)| {
        format!("the source {path} was not found; --source-map FROM=TO says where it is")
    }))
}

pub(super) fn data(
    listings: &[Listing<'_>],
    profile: &Profile,
    format: Format,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows = listings.iter().flat_map(|listing| {
        listing.lines.iter().map(|line| {
            let (file, number) = line.place().unzip();
            json!({
                "function": *listing.frame.name, "image": listing.frame.image.as_deref(),
                "address": format!("{:#x}", line.instruction.addresses.start), "instruction": line.instruction.text,
                "self": line.hits[0], "calls": line.hits[1], "file": file, "line": number, "inlined": line.inlined(),
            })
        })
    });
    let fields =
        ["function", "image", "address", "instruction", "self", "calls", "file", "line", "inlined"];
    table::write_data((json!({"samples": profile.samples()}), "rows"), &fields, rows, format, out)
}
