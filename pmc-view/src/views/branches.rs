//! `branches`: the taken branches that samples carry, by source and target.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use clap::{Args, ValueEnum};
use pmc_output::names::shorten_name;
use pmc_output::privacy;
use pmc_output::text::{counted, percent, printable};
use pmc_profile::{BranchCounts, Query};
use serde_json::{Value, json};

use crate::error::Error;
use crate::inputs::{Inputs, require_log};
use crate::options::{Common, Limit};
use crate::output::Output;
use crate::render::site::{Grain, Site};
use crate::render::table;
use crate::view::{Spec, TABLE_FORMATS, View};
use crate::{IndexMap, IndexSet};

const FIELDS: [&str; 14] = [
    "count",
    "mispredicted",
    "cycles",
    "timed",
    "from_name",
    "from_image",
    "from_address",
    "from_file",
    "from_line",
    "to_name",
    "to_image",
    "to_address",
    "to_file",
    "to_line",
];

/// Taken branches, with their mispredictions and cycles
#[derive(Debug, Args)]
pub struct Branches {
    /// What their sources and targets are
    #[arg(long, value_enum, default_value_t)]
    by: Grain,
    /// The column by which the rows are ordered
    #[arg(long, value_enum, default_value_t)]
    sort: Sort,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Sort {
    #[default]
    Count,
    Mispredicted,
    Cycles,
}

struct Report {
    /// A source and a target are positions among these.
    sites: IndexSet<Site>,
    rows: Vec<([usize; 2], BranchCounts)>,
    samples: u64,
    total: BranchCounts,
    notes: Vec<String>,
}

impl View for Branches {
    fn spec() -> Spec {
        let spec = Spec::new("branches", "perf.data --by line --sort mispredicted");
        Spec { formats: TABLE_FORMATS, has_weight: false, has_group_by: false, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        self.common.choice.require_all_frames()?;
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let query = inputs.query();
        let query =
            Query { keeps_samples: query.filter.drops_samples(), no_mending: true, ..query };
        let (mut sites, mut rows) = (IndexSet::default(), IndexMap::<_, BranchCounts>::default());
        let (mut samples, mut total) = (0, BranchCounts::default());
        let profile = inputs.profile_with(&query, &query, |source, chosen| {
            let branches = require_log(source)?.branches(&query, chosen)?;
            let code = &branches.code;
            out.is_private |= match self.by {
                Grain::Address => privacy::has_kernel_frames(code),
                _ => privacy::has_unnamed_kernel_frames(code),
            };
            let numbers =
                Site::of_locations(code, self.by).map(|site| sites.insert_full(site.clone()).0);
            for &(ends, counts) in &branches.taken {
                *rows.entry(ends.map(|end| numbers[code.last(end)])).or_default() += counts;
                total += counts;
            }
            samples += branches.samples;
            Ok(())
        })?;
        if samples == 0 && !inputs.are_filtered_out(&profile) {
            return Err(Error::NoBranches { input: inputs.summaries[0].title() });
        }
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|&(ends, own)| {
            let first = [own.taken, own.mispredicted, own.cycles][self.sort as usize];
            (Reverse((first, own.taken)), ends.map(|end| &sites[end]))
        });
        let hidden = self.limit.split_off(&mut rows, out.format);
        let report = Report { sites, rows, samples, total, notes: inputs.notes(inputs.event()) };
        Ok(if out.is_text() {
            report.write_text(hidden.len(), out)
        } else {
            report.write_data(out)
        }?)
    }
}

impl Report {
    fn write_text(&self, hidden: usize, out: &mut Output<'_>) -> io::Result<()> {
        let BranchCounts { taken, judged, mispredicted, timed, .. } = self.total;
        let wrong = match judged {
            0 => "the processor did not tell which it mispredicted".into(),
            _ => format!("{mispredicted} mispredicted ({})", percent(mispredicted, judged)),
        };
        let noun = if taken == 1 { "branch" } else { "branches" };
        writeln!(out, "{taken} taken {noun} in {}; {wrong}", counted(self.samples, "sample"))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
        writeln!(out)?;

        let is_shown = [true, true, judged > 0, judged > 0, timed > 0, true];
        fn shown<T>(cells: [T; 6], is_shown: [bool; 6]) -> Vec<T> {
            cells.into_iter().zip(is_shown).filter(|own| own.1).map(|own| own.0).collect()
        }
        let header = shown(
            ["Share", "Count", "Mispredicted", "Rate", "Cycles", "Source → target"],
            is_shown,
        );
        let width = out.width.map(|width| (width.saturating_sub(9 * header.len()) / 2).max(16));
        let rows = self.rows.iter().map(|&(ends, own)| {
            let [from, to] = ends
                .map(|end| shorten_name(&printable(&self.sites[end].label()), width).into_owned());
            let or_dash = |count, text| if count > 0 { text } else { "-".into() };
            let cells = [
                percent(own.taken, taken),
                own.taken.to_string(),
                or_dash(own.judged, own.mispredicted.to_string()),
                or_dash(own.judged, percent(own.mispredicted, own.judged)),
                or_dash(own.timed, format!("{:.1}", own.cycles as f64 / own.timed as f64)),
                format!("{from} → {to}"),
            ];
            shown(cells, is_shown)
        });
        table::write_text(&header, header.len() - 1, rows.collect(), out)?;
        let legend = [
            (timed > 0).then(|| "Cycles is the mean time since the branch before.".into()),
            (hidden > 0)
                .then(|| format!("{}; --limit 0 shows all.", counted(hidden as u64, "more row"))),
        ];
        let legend = Vec::<String>::from_iter(legend.into_iter().flatten());
        if legend.is_empty() { Ok(()) } else { writeln!(out, "\n{}", legend.join("\n")) }
    }

    fn write_data(&self, out: &mut Output<'_>) -> io::Result<()> {
        let rows = self.rows.iter().map(|&([from, to], counts)| {
            let mut row = object(counts);
            self.sites[from].add_to(&mut row, "from_");
            self.sites[to].add_to(&mut row, "to_");
            row
        });
        let mut facts = object(self.total);
        facts["samples"] = self.samples.into();
        facts["notes"] = json!(self.notes);
        table::write_data(&facts, "rows", &FIELDS, rows, out)
    }
}

/// What the processor did not tell is null.
fn object(counts: BranchCounts) -> Value {
    json!({
        "count": counts.taken, "mispredicted": (counts.judged > 0).then_some(counts.mispredicted),
        "cycles": (counts.timed > 0).then_some(counts.cycles), "timed": counts.timed,
    })
}
