//! `memory`: loads and stores by their code, by where they found their data, or by that data.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use foldhash::HashMap;
use pmc_output::privacy;
use pmc_output::text::{base_name, counted, percent, printable};
use pmc_profile::{AccessKind, Level, Variable};
use serde_json::{Value, json};

use super::cache_lines::{LineKey, Sharing};
use super::gather::{Seen, for_each_access};
use super::tally::Tally;
use crate::error::Error;
use crate::inputs::Inputs;
use crate::options::{Common, Limit};
use crate::output::{Format, Output};
use crate::render::site::{Grain, Site};
use crate::render::table;
use crate::view::{Spec, TABLE_FORMATS, View};

/// What lies in no image: the heap, the stacks, and mapped files.
const NO_VARIABLE: &str = "[heap, stack or mapping]";
const NO_ADDRESS: &str = "[no address]";

/// Loads and stores with their latency, and the cache lines that CPUs contend for
#[derive(Debug, Args)]
pub struct Memory {
    /// The rows
    #[arg(long, value_enum, default_value_t)]
    by: Rows,
    /// List only the cache lines that several CPUs contend for
    #[arg(long, conflicts_with = "by")]
    contended: bool,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Rows {
    #[default]
    Function,
    Line,
    #[value(alias = "instruction")]
    Address,
    Level,
    #[value(alias = "symbol")]
    Data,
    CacheLine,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Code(Site),
    Level(Level),
    Data(Option<Arc<Variable>>),
    Line(LineKey),
    NoAddress,
}

#[derive(Default)]
struct Row {
    tally: Tally,
    sharing: Sharing,
}

impl View for Memory {
    fn spec() -> Spec {
        let spec = Spec::new("memory", "perf.data --by data");
        Spec { formats: TABLE_FORMATS, has_weight: false, has_group_by: false, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let by = if self.contended { Rows::CacheLine } else { self.by };
        let (mut rows, mut total) = (HashMap::<Key, Row>::default(), Tally::default());
        let profile = for_each_access(&inputs, by.grain(), |seen| {
            if seen.sampled.access.kind == AccessKind::Fetch {
                return;
            }
            let key = by.key(&seen);
            let is_line = matches!(key, Key::Line(_));
            let row = rows.entry(key).or_default();
            row.tally.add(&seen);
            total.add(&seen);
            if is_line {
                row.sharing.add(&seen);
            }
        })?;
        if total.samples == 0 && !inputs.are_filtered_out(&profile) {
            return Err(Error::NoAccesses { input: inputs.summaries[0].title() });
        }
        let mut rows = Vec::from_iter(rows);
        rows.retain(|(key, row)| {
            !self.contended || *key != Key::NoAddress && row.sharing.is_contended(&row.tally)
        });
        // Stores mostly have no latency, and they are what makes a line contended.
        let rank = |Row { tally, .. }: &Row| {
            (Reverse(self.contended.then_some((tally.contended, tally.stores))), tally.rank())
        };
        rows.sort_by(|a, b| (rank(&a.1), &a.0).cmp(&(rank(&b.1), &b.0)));
        let shows_code = !matches!(by, Rows::Level | Rows::Data);
        out.is_private = shows_code && privacy::has_kernel_addresses(&profile)
            || rows.iter().any(|(_, row)| row.sharing.is_kernel_data);
        let hidden = self.limit.split_off(&mut rows, out.format).len();
        let report = Report { by, rows, total, notes: inputs.notes(inputs.event()) };
        if !out.is_text() {
            return Ok(report.write_data(out)?);
        }
        report.write_heading(out)?;
        if report.rows.is_empty() && self.contended {
            let Tally { samples, loads, stores, .. } = report.total;
            let finding = match samples > 0 && loads + stores == 0 {
                true => {
                    "These samples cannot show contention; `perf c2c record` takes some that do."
                }
                false => "No cache line was seen to be contended.",
            };
            return Ok(writeln!(out, "{finding}")?);
        }
        if !report.rows.is_empty() {
            report.write_table(hidden, out)?;
        }
        Ok(())
    }
}

impl Rows {
    fn grain(self) -> Grain {
        match self {
            Self::Line => Grain::Line,
            Self::Address => Grain::Address,
            _ => Grain::Function,
        }
    }

    fn key(self, seen: &Seen<'_>) -> Key {
        let access = &seen.sampled.access;
        match self {
            Self::Function | Self::Line | Self::Address => Key::Code(seen.site.clone()),
            Self::Level => Key::Level(access.level),
            Self::Data if access.address.is_none() => Key::NoAddress,
            Self::Data => Key::Data(seen.sampled.variable.as_ref().map(|own| own.0.clone())),
            Self::CacheLine => LineKey::of(seen).map_or(Key::NoAddress, Key::Line),
        }
    }

    fn heading(self) -> &'static str {
        ["Function", "Line", "Instruction", "Level", "Data", "Cache line"][self as usize]
    }

    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Function | Self::Data => &["name", "image"],
            Self::Line => &["name", "image", "file", "line"],
            Self::Address => &["name", "image", "address", "file", "line"],
            Self::Level => &["name"],
            Self::CacheLine => {
                &["address", "offsets", "cpus", "threads", "variables", "functions", "contended"]
            }
        }
    }
}

struct Report {
    by: Rows,
    rows: Vec<(Key, Row)>,
    total: Tally,
    notes: Vec<String>,
}

impl Report {
    fn write_heading(&self, out: &mut Output<'_>) -> io::Result<()> {
        let Tally { samples, loads, stores, cycles, timed, .. } = self.total;
        let kinds = match loads + stores {
            0 if samples > 0 => "they do not tell loads from stores".into(),
            _ => format!("{} and {}", counted(loads, "load"), counted(stores, "store")),
        };
        let latency = if timed > 0 {
            format!(", which waited for {}", counted(cycles, "cycle"))
        } else {
            String::new()
        };
        writeln!(out, "{} of memory: {kinds}{latency}", counted(samples, "sample"))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
        writeln!(out)
    }

    /// A column is left out if no sample tells it.
    fn write_table(&self, hidden: usize, out: &mut Output<'_>) -> io::Result<()> {
        let total = &self.total;
        let has_latency = total.timed > 0;
        let has_levels =
            self.by != Rows::Level && total.levels.keys().any(|&own| own != Level::Unknown);
        let share = |own: &Tally| match has_latency {
            true if own.timed == 0 => "-".into(),
            true => percent(own.cycles, total.cycles),
            false => percent(own.samples, total.samples),
        };
        let mean = |own: &Tally| {
            own.cycles.checked_div(own.timed).map_or("-".into(), |mean| mean.to_string())
        };
        type Column<'a> = (&'a str, bool, &'a dyn Fn(&Tally) -> String);
        let columns: [Column<'_>; 8] = [
            ("Share", true, &share),
            ("Cycles", has_latency, &|own| own.cycles.to_string()),
            ("Mean", has_latency, &mean),
            ("Samples", true, &|own| own.samples.to_string()),
            ("Loads", total.stores > 0, &|own| own.loads.to_string()),
            ("Stores", total.stores > 0, &|own| own.stores.to_string()),
            ("HITM", total.contended > 0, &|own| own.contended.to_string()),
            ("Mostly from", has_levels, &|own| own.chief_level().name().into()),
        ];
        let columns = Vec::from_iter(columns.iter().filter(|column| column.1));
        let header =
            Vec::from_iter(columns.iter().map(|column| column.0).chain([self.by.heading()]));
        let cells = |(key, row): &(Key, Row)| {
            columns.iter().map(|column| column.2(&row.tally)).chain([label(key, row)]).collect()
        };
        let numbers = columns.len() - usize::from(has_levels);
        table::write_text(&header, numbers, self.rows.iter().map(cells).collect(), out)?;
        writeln!(out, "\nShares are of the {}.", if has_latency { "cycles" } else { "samples" })?;
        if total.contended > 0 {
            writeln!(
                out,
                "HITM counts the samples that took a line which another core had changed."
            )?;
        }
        if hidden > 0 {
            writeln!(out, "{}; --limit 0 shows all.", counted(hidden as u64, "more row"))?;
        }
        Ok(())
    }

    fn write_data(&self, out: &mut Output<'_>) -> io::Result<()> {
        let rows = self.rows.iter().map(|(key, row)| {
            let mut object = match key {
                Key::Line(_) => row.sharing.object(),
                Key::Data(Some(own)) => json!({"name": own.name, "image": own.image}),
                _ => json!({"name": label(key, row)}),
            };
            match key {
                Key::Code(site) => site.add_to(&mut object, ""),
                Key::Line(_) => object["contended"] = row.sharing.is_contended(&row.tally).into(),
                _ => {}
            }
            with_counts(object, &row.tally)
        });
        let mut fields = [
            self.by.fields(),
            &["samples", "loads", "stores", "latency", "timed", "hitm", "level"],
        ]
        .concat();
        fields.extend((out.format == Format::Json).then_some("levels"));
        table::write_data(
            &with_counts(json!({"notes": self.notes}), &self.total),
            "rows",
            &fields,
            rows,
            out,
        )
    }
}

fn label(key: &Key, row: &Row) -> String {
    match key {
        Key::Code(site) => site.label(),
        Key::Level(level) => level.name().into(),
        Key::Data(Some(own)) => {
            format!("{} in {}", own.name.as_deref().unwrap_or("[no symbol]"), base_name(&own.image))
        }
        Key::Data(None) => NO_VARIABLE.into(),
        Key::Line(_) => row.sharing.label(),
        Key::NoAddress => NO_ADDRESS.into(),
    }
}

fn with_counts(mut object: Value, tally: &Tally) -> Value {
    let counts = [("samples", tally.samples), ("loads", tally.loads), ("stores", tally.stores)];
    for (key, count) in
        counts.into_iter().chain([("timed", tally.timed), ("hitm", tally.contended)])
    {
        object[key] = count.into();
    }
    object["latency"] = (tally.timed > 0).then_some(tally.cycles).into();
    object["level"] = tally.chief_level().name().into();
    object["levels"] = tally.levels.iter().map(|(level, own)| (level.name(), own.1)).collect();
    object
}
