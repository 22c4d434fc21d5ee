//! `top`: a table of where the samples fell.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use clap::{Args, ValueEnum};
use pmc_output::privacy;
use pmc_output::text::{counted, number, unit_name};
use pmc_profile::{Cost, Pair, Profile, Unit, Weighting};
use serde_json::json;

use crate::error::Error;
use crate::inputs::{Caption, Inputs};
use crate::options::{By, Common, Limit, values};
use crate::output::Output;
use crate::render::lines::{self, Key, Lines};
use crate::render::ratio::{self, Ratio, quotient};
use crate::render::table;
use crate::view::{Spec, TABLE_FORMATS, View};

/// With fewer samples of either event, a ratio's standard error is over a fifth of it.
const ENOUGH_FOR_RATIO: u64 = 25;

/// A table of where the samples fell
#[derive(Debug, Args)]
pub struct Top {
    /// The rows: function, image, line, process, comm, thread, cpu, event or label:KEY
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: By,
    /// Order the rows by their self share, or by their total with callees
    #[arg(long, value_enum, default_value_t)]
    sort: Order,
    /// Add a column with one event over another, such as cycles/instructions
    #[arg(long, value_name = "A/B")]
    ratio: Option<String>,
    /// Leave out the rows whose total is under this share
    #[arg(long, value_name = "PERCENT", value_parser = values::percentage)]
    min_percent: Option<f64>,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Order {
    #[default]
    #[value(name = "self")]
    Own,
    Total,
}

struct Line<'a> {
    key: Key<'a>,
    cost: Cost<u64>,
    /// The events that its own samples of the one stand for, over the other's.
    ratio: Option<f64>,
    is_rough: bool,
}

/// The name of a ratio, and its value over all rows.
struct Overall(String, Option<f64>);

impl View for Top {
    fn spec() -> Spec {
        Spec { formats: TABLE_FORMATS, ..Spec::new("top", "out.pmclog --by image --no-idle") }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        if self.by != By::Event {
            self.common.choice.require_one_event()?;
        }
        let mut inputs = if let Some(ratio) = &self.ratio {
            Inputs::of_ratio(&self.common, ratio, out.messages)?
        } else if self.by == By::Event {
            Inputs::of_all_events(&self.common, out.messages)?
        } else {
            Inputs::of_one_event(&self.common, out.messages)?
        };
        let ratio = self.ratio.as_ref().map(|text| inputs.take_ratio(text)).transpose()?;
        let mut query = inputs.query();
        self.by.prepare(&mut query);
        // One column cannot hold the units of several events.
        if self.by == By::Event && query.weighting == Weighting::Auto {
            query.weighting = Weighting::Samples;
        }
        let profile = inputs.profile(&query)?;
        out.is_private = self.by.shows_frames() && privacy::has_kernel_addresses(&profile);
        let caption = inputs.caption(&profile);

        let (mut lines, overall) = self.lines(&profile, ratio.map(Ratio::new));
        let least = self.min_percent.unwrap_or(0.0) * caption.total as f64 / 100.0;
        let mut hidden: Vec<_> =
            lines.extract_if(.., |line| (line.cost.total as f64) < least).collect();
        hidden.extend(self.limit.split_off(&mut lines, out.format));
        if !out.is_text() {
            self.write_data(&lines, &caption, overall, out)?;
        } else if profile.samples() > 0 {
            self.write_text(&lines, &caption, overall, out)?;
            self.write_footer(&lines, &hidden, &caption, out)?;
        }
        Ok(())
    }
}

impl Top {
    /// The lines that have samples, the busiest first.
    fn lines<'a>(
        &self,
        profile: &'a Profile,
        ratio: Option<Ratio>,
    ) -> (Vec<Line<'a>>, Option<Overall>) {
        let table = Lines::new(profile, &self.by);
        let line = |key, cost| Line { key, cost, ratio: None, is_rough: false };
        let (mut lines, overall): (Vec<_>, _) = match ratio {
            None => {
                let costs = table.costs(|row| profile.amount(row));
                (
                    table.keys.into_iter().zip(costs).map(|(key, cost)| line(key, cost)).collect(),
                    None,
                )
            }
            Some(ratio) => {
                let weights = table.costs(ratio.measure(profile, |row| row.weight));
                let samples = table.costs(ratio.measure(profile, |row| row.samples));
                let mut all = Pair::default();
                let lines = table.keys.into_iter().zip(weights).zip(samples).map(
                    |((key, weight), samples)| {
                        all += weight.own;
                        let ratio = quotient(weight.own);
                        let is_few =
                            samples.own.sides.iter().any(|&count| count < ENOUGH_FOR_RATIO);
                        let cost = Cost { own: weight.own.size, total: weight.total.size };
                        Line { ratio, is_rough: ratio.is_some() && is_few, ..line(key, cost) }
                    },
                );
                (lines.collect(), Some(Overall(ratio.name, quotient(all))))
            }
        };
        lines.retain(|line| line.cost.total > 0);
        lines.sort_by_key(|Line { cost, .. }| match self.sort {
            Order::Own => Reverse((cost.own, cost.total)),
            Order::Total => Reverse((cost.total, cost.own)),
        });
        (lines, overall)
    }

    fn write_data(
        &self,
        lines: &[Line<'_>],
        caption: &Caption,
        overall: Option<Overall>,
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        let mut facts = caption.json();
        let mut fields = [&["name", "self", "total"], lines::fields(&self.by)].concat();
        if let Some(Overall(name, ratio)) = overall {
            facts["ratio_of"] = name.into();
            facts["ratio"] = ratio.into();
            fields.extend(["ratio", "rough"]);
        }
        if lines.iter().any(|line| line.key.which.is_some()) {
            fields.push("which");
        }
        let rows = lines.iter().map(|line| {
            let mut row = line.key.object();
            row["self"] = line.cost.own.into();
            row["total"] = line.cost.total.into();
            row["ratio"] = json!(line.ratio);
            row["rough"] = line.is_rough.into();
            row
        });
        table::write_data(&facts, "rows", &fields, rows, out)
    }

    fn write_text(
        &self,
        lines: &[Line<'_>],
        caption: &Caption,
        overall: Option<Overall>,
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        let has_share = self.by != By::Event;
        let has_total = self.by.is_of_frames();
        if has_share {
            let detail = overall.as_ref().map_or(String::new(), |Overall(name, ratio)| {
                format!("; {name} is {} overall", ratio::text(*ratio))
            });
            caption.write(&detail, out)?;
        } else {
            caption.write_notes(out)?;
        }
        // The periods of different events are just numbers.
        let unit =
            if has_share || caption.unit == Unit::Samples { caption.unit } else { Unit::Events };
        let mut header = Vec::new();
        header.extend(has_share.then_some(if has_total { "Self" } else { "Share" }));
        header.push(table::amount_heading(unit));
        header.extend(has_total.then_some("Total"));
        header.extend(overall.is_some().then_some("Ratio"));
        let (names, ids) = lines::headings(&self.by);
        let numbers = header.len() + ids;
        header.extend(names);
        let rows = lines.iter().map(|Line { key, cost, ratio, is_rough }| {
            let mut cells = Vec::new();
            cells.extend(has_share.then(|| caption.share(cost.own)));
            cells.push(number(cost.own, unit));
            cells.extend(has_total.then(|| caption.share(cost.total)));
            let mark = if *is_rough { "~ " } else { "" };
            cells.extend(overall.is_some().then(|| format!("{mark}{}", ratio::text(*ratio))));
            cells.extend(key.cells(&self.by));
            cells
        });
        table::write_text(&header, numbers, rows.collect(), out)
    }

    fn write_footer(
        &self,
        shown: &[Line<'_>],
        hidden: &[Line<'_>],
        caption: &Caption,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if shown.iter().any(|line| line.is_rough) {
            writeln!(out, "\n~ rests on fewer than {ENOUGH_FOR_RATIO} samples of an event.")?;
        }
        if hidden.is_empty() {
            return Ok(());
        }
        let share = caption.share(hidden.iter().map(|line| line.cost.own).sum());
        let rows = counted(hidden.len() as u64, "more row");
        let whole =
            if caption.unit == Unit::Nanoseconds { "time" } else { unit_name(caption.unit) };
        let cure = if self.min_percent > Some(0.0) { "" } else { "; --limit 0 shows all" };
        writeln!(out, "\n{rows} with {share} of the {whole}{cure}.")
    }
}
