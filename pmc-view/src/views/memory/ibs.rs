//! `ibs`: latencies and miss rates from AMD's instruction-based sampling.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use pmc_output::privacy;
use pmc_output::text::{counted, percent, printable};
use pmc_profile::AccessKind;
use serde_json::json;

use super::gather::for_each_access;
use super::tally::{MISSES, Tally};
use crate::error::Error;
use crate::inputs::Inputs;
use crate::options::{Common, Limit};
use crate::output::Output;
use crate::render::site::{Grain, Site};
use crate::render::table;
use crate::view::{Spec, TABLE_FORMATS, View};

/// Latencies and miss rates of AMD IBS fetches, loads and stores
#[derive(Debug, Args)]
pub struct Ibs {
    /// The rows
    #[arg(long, default_value = "function", value_parser = ["function", "address"])]
    by: String,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

/// In JSON and in a heading.
fn names(kind: AccessKind) -> (&'static str, &'static str) {
    match kind {
        AccessKind::Fetch => ("fetch", "Instruction fetches"),
        AccessKind::Load => ("load", "Loads"),
        _ => ("store", "Stores"),
    }
}

/// Positions in [`MISSES`]. Data has no op cache, and IBS does not tell whether it missed L3.
fn misses(kind: AccessKind) -> &'static [usize] {
    if kind == AccessKind::Fetch { &[0, 1, 2, 3, 4, 5] } else { &[1, 2, 4, 5] }
}

type Rows = Vec<(Site, Tally)>;

impl View for Ibs {
    fn spec() -> Spec {
        let spec = Spec::new("ibs", "out.pmclog --by address");
        Spec { formats: TABLE_FORMATS, has_weight: false, has_group_by: false, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let grain = if self.by == "address" { Grain::Address } else { Grain::Function };
        let mut tables = BTreeMap::<AccessKind, BTreeMap<Site, Tally>>::new();
        let profile = for_each_access(&inputs, grain, |seen| {
            let table = tables.entry(seen.sampled.access.kind).or_default();
            table.entry(seen.site.clone()).or_default().add(&seen);
        })?;
        tables.remove(&AccessKind::Unknown);
        if tables.is_empty() && !inputs.are_filtered_out(&profile) {
            return Err(Error::NoIbs);
        }
        out.is_private = privacy::has_kernel_addresses(&profile);
        let tables = tables.into_iter().map(|(access, table)| {
            let mut rows = Vec::from_iter(table);
            rows.sort_by_key(|(_, tally)| tally.rank());
            (access, rows)
        });
        let (tables, notes): (Vec<_>, _) = (tables.collect(), inputs.notes(inputs.event()));
        if !out.is_text() {
            return Ok(self.write_data(&tables, &notes, out)?);
        }
        notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
        if tables.is_empty() {
            return Ok(());
        }
        tables.iter().try_for_each(|(access, rows)| self.write_text(*access, rows, out))?;
        let legend = "Cycles is the summed latency; the other columns are the shares that missed.";
        Ok(writeln!(out, "{legend}")?)
    }
}

impl Ibs {
    fn write_data(
        &self,
        tables: &[(AccessKind, Rows)],
        notes: &[String],
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        let mut objects = Vec::new();
        for &(access, ref rows) in tables {
            for (code, tally) in rows.iter().take(self.limit.rows(out.format)) {
                let mut row = json!({
                    "kind": names(access).0, "name": code.name, "image": code.image,
                    "address": code.address.map(|address| format!("{address:#x}")),
                    "samples": tally.samples, "latency": tally.cycles,
                });
                for &miss in misses(access) {
                    row[MISSES[miss].0] = tally.misses[miss].into();
                }
                objects.push(row);
            }
        }
        let mut fields = vec!["kind", "name", "image", "address", "samples", "latency"];
        fields.extend(MISSES.map(|(field, _)| field));
        table::write_data(&json!({"notes": notes}), "rows", &fields, objects, out)
    }

    fn write_text(&self, access: AccessKind, rows: &Rows, out: &mut Output<'_>) -> io::Result<()> {
        let samples = rows.iter().map(|(_, tally)| tally.samples).sum();
        writeln!(out, "{}: {}\n", names(access).1, counted(samples, "sample"))?;
        let mut header = vec!["Cycles", "Samples"];
        header.extend(misses(access).iter().map(|&miss| MISSES[miss].1));
        header.push("Function");
        let cells = rows.iter().take(self.limit.rows(out.format)).map(|(code, tally)| {
            let mut cells = vec![tally.cycles.to_string(), tally.samples.to_string()];
            cells.extend(
                misses(access).iter().map(|&miss| percent(tally.misses[miss], tally.samples)),
            );
            cells.push(code.label());
            cells
        });
        table::write_text(&header, header.len() - 1, cells.collect(), out)?;
        writeln!(out)
    }
}
