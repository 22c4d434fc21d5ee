//! `ibs`: latencies and miss rates from AMD's instruction-based sampling.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use foldhash::HashMap;
use pmc_output::privacy;
use pmc_output::text::{base_name, counted, percent, printable};
use pmc_profile::{Chunk, Detail, LocationId, Profile, Query, Recording};
use pmclog_format::Part;
use serde_json::json;

use crate::error::Error;
use crate::inputs::{Inputs, require_log};
use crate::options::{Common, Limit};
use crate::output::Output;
use crate::render::{labels, table};
use crate::view::{Spec, TABLE_FORMATS, View};

/// Each kind of miss in JSON and in a heading.
const MISSES: [(&str, &str); 6] = [
    ("op_cache_misses", "OC"),
    ("l1_misses", "L1"),
    ("l2_misses", "L2"),
    ("l3_misses", "L3"),
    ("l1_tlb_misses", "TLB1"),
    ("l2_tlb_misses", "TLB2"),
];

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Access {
    Fetch,
    Load,
    Store,
}

impl Access {
    /// In JSON and in a heading.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Fetch => ("fetch", "Instruction fetches"),
            Self::Load => ("load", "Loads"),
            Self::Store => ("store", "Stores"),
        }
    }

    /// Positions in [`MISSES`]. Data has no op cache, and does not tell of L3.
    fn misses(self) -> &'static [usize] {
        if self == Self::Fetch { &[0, 1, 2, 3, 4, 5] } else { &[1, 2, 4, 5] }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Tally {
    cycles: u64,
    samples: u64,
    misses: [u64; MISSES.len()],
}

impl Tally {
    fn of(latency: Option<impl Into<u64>>, misses: [bool; MISSES.len()]) -> Self {
        Self { cycles: latency.map_or(0, Into::into), samples: 1, misses: misses.map(u64::from) }
    }

    fn add(&mut self, more: Self) {
        self.cycles += more.cycles;
        self.samples += more.samples;
        for (sum, more) in self.misses.iter_mut().zip(more.misses) {
            *sum += more;
        }
    }
}

/// What a row is of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Code {
    name: String,
    image: Option<String>,
    address: Option<u64>,
    which: Option<String>,
    is_named: bool,
}

type Rows = Vec<(Code, Tally)>;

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
        let detail = if self.by == "address" { Detail::BareAddress } else { Detail::Function };
        let query = Query { detail, keeps_samples: true, ..inputs.query() };
        let mut tables = BTreeMap::<Access, BTreeMap<Code, Tally>>::new();
        let profile = inputs.profile_with(&query, &query, |source, profile| {
            let qualifiers = profile.qualifiers();
            for ((access, location), tally) in
                tally(require_log(source)?, profile)?.into_iter().flatten()
            {
                let frame = profile.frame(location);
                let code = Code {
                    name: frame.name.into(),
                    image: frame.path().map(Into::into),
                    address: frame.location.address,
                    which: qualifiers[frame.location.function].text(),
                    is_named: frame.function.is_named,
                };
                tables.entry(access).or_default().entry(code).or_default().add(tally);
            }
            Ok(())
        })?;
        if tables.is_empty() {
            return Err(Error::NoIbs);
        }
        out.is_private = privacy::has_kernel_addresses(&profile);
        let tables = tables.into_iter().map(|(access, table)| {
            let mut rows = Vec::from_iter(table);
            rows.sort_by_key(|(_, tally)| Reverse(*tally));
            (access, rows)
        });
        let (tables, notes): (Vec<_>, _) = (tables.collect(), inputs.notes(inputs.event()));
        if !out.is_text() {
            return Ok(self.write_data(&tables, &notes, out)?);
        }
        notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
        tables.iter().try_for_each(|(access, rows)| self.write_text(*access, rows, out))?;
        let legend = "Cycles is the summed latency; the other columns are the shares that missed.";
        Ok(writeln!(out, "{legend}")?)
    }
}

type Tallies = HashMap<(Access, LocationId), Tally>;

/// Returns those of each thread.
fn tally(log: &Recording, profile: &Profile) -> Result<Vec<Tallies>, Error> {
    let add = |tallies: &mut Tallies, chunk: Chunk<'_>| {
        for raw in chunk.records() {
            let Some(chain) = raw.call_chain() else { continue };
            for (access, tally) in chain.parts().flat_map(measure) {
                if let Some(sample) = profile.sample_at(raw.offset()) {
                    tallies.entry((access, profile.last(sample.stack))).or_default().add(tally);
                }
            }
        }
    };
    Ok(log.stream().fold_chunks(HashMap::default, add)?)
}

/// An operation may be both a load and a store.
fn measure(part: Part<'_>) -> Vec<(Access, Tally)> {
    match part {
        Part::IbsFetch(f) => {
            let misses = [
                f.op_cache_miss(),
                f.cache_miss(),
                f.l2_miss(),
                f.l3_miss(),
                f.tlb_miss(),
                f.l2_tlb_miss(),
            ];
            vec![(Access::Fetch, Tally::of(f.latency(), misses))]
        }
        Part::IbsOp(op) => {
            let misses =
                [false, op.cache_miss(), op.l2_miss(), false, op.tlb_miss(), op.l2_tlb_miss()];
            let tally = Tally::of(op.latency().filter(|_| op.cache_miss()), misses);
            let load = op.is_load().then_some((Access::Load, tally));
            load.into_iter().chain(op.is_store().then_some((Access::Store, tally))).collect()
        }
        _ => Vec::new(),
    }
}

impl Ibs {
    fn write_data(
        &self,
        tables: &[(Access, Rows)],
        notes: &[String],
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        let mut objects = Vec::new();
        for (access, rows) in tables {
            for (code, tally) in rows.iter().take(self.limit.rows(out.format)) {
                let mut row = json!({
                    "kind": access.names().0, "name": code.name, "image": code.image,
                    "address": code.address.map(|address| format!("{address:#x}")),
                    "samples": tally.samples, "latency": tally.cycles,
                });
                for &miss in access.misses() {
                    row[MISSES[miss].0] = tally.misses[miss].into();
                }
                objects.push(row);
            }
        }
        let mut fields = vec!["kind", "name", "image", "address", "samples", "latency"];
        fields.extend(MISSES.map(|(field, _)| field));
        table::write_data(&json!({"notes": notes}), "rows", &fields, objects, out)
    }

    fn write_text(&self, access: Access, rows: &Rows, out: &mut Output<'_>) -> io::Result<()> {
        let samples = rows.iter().map(|(_, tally)| tally.samples).sum();
        writeln!(out, "{}: {}\n", access.names().1, counted(samples, "sample"))?;
        let mut header = vec!["Cycles", "Samples"];
        header.extend(access.misses().iter().map(|&miss| MISSES[miss].1));
        header.push("Function");
        let cells = rows.iter().take(self.limit.rows(out.format)).map(|(code, tally)| {
            let mut cells = vec![tally.cycles.to_string(), tally.samples.to_string()];
            cells.extend(
                access.misses().iter().map(|&miss| percent(tally.misses[miss], tally.samples)),
            );
            let place = match (&code.image, code.address) {
                (Some(image), Some(address)) if code.is_named => {
                    format!(" {}+{address:#x}", base_name(image))
                }
                _ => labels::suffix(code.which.clone()),
            };
            cells.push(format!("{}{place}", code.name));
            cells
        });
        table::write_text(&header, header.len() - 1, cells.collect(), out)?;
        writeln!(out)
    }
}
