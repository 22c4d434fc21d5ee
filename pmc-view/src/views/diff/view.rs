//! Counts both sides alike, and writes what changed as a table or a picture.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use pmc_output::privacy;
use pmc_output::text::{counted, number, printable, unit_name};
use pmc_profile::{Cost, Costs, ImportKind, Node, Pair, Profile, Query, Unit, Weighting};
use serde_json::json;

use super::builds::inlined_on_one_side;
use super::comparison::{Change, Comparison};
use crate::error::{Error, refuse_if};
use crate::inputs::Inputs;
use crate::options::{By, Common, Limit, PruningOptions};
use crate::output::{Messages, Output};
use crate::render::flame::{self, Paint, Picture};
use crate::render::lines::{self, Key, Lines};
use crate::render::table;
use crate::view::{Product, Spec, TABLE_FORMATS, View};

const TWO_INPUTS: &str = "diff takes two inputs: BEFORE and AFTER";

/// What changed between two inputs, as a table or a flame graph
#[derive(Debug, Args)]
#[command(override_usage = "pmc-view diff [OPTIONS] <BEFORE> <AFTER>")]
#[command(mut_arg("logs", |logs| logs.help("The two inputs, of any kind that the other views read")))]
pub struct Diff {
    /// The rows: function, image, line, comm, thread, cpu or label:KEY
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: By,
    /// Compare the total shares, which include callees, and not the self shares
    #[arg(long)]
    total: bool,
    /// Draw a flame graph, as an output whose name ends in .svg also asks
    #[arg(long)]
    flamegraph: bool,
    /// The heading of the picture
    #[arg(long, default_value = "What changed")]
    title: String,
    /// A sysroot for the first input only; repeatable
    #[arg(long, value_name = "DIR")]
    before_sysroot: Vec<PathBuf>,
    /// A sysroot for the second input only; repeatable
    #[arg(long, value_name = "DIR")]
    after_sysroot: Vec<PathBuf>,
    #[command(flatten)]
    pruning: PruningOptions,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

struct Line<'a> {
    key: Key<'a>,
    cost: Cost<Pair>,
    change: Change,
}

impl View for Diff {
    fn spec() -> Spec {
        let spec = Spec::new("diff", "before.pmclog after.pmclog -o change.svg");
        Spec { formats: TABLE_FORMATS, ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn product(&self) -> Product {
        Product::text(if self.flamegraph { &["svg"] } else { &[] })
    }

    fn take_suffix(&mut self, suffix: &str) {
        self.flamegraph |= suffix == "svg";
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        refuse_if(self.flamegraph && !out.is_text(), "this view does not have that --format")?;
        self.common.choice.require_one_event()?;
        let has_stray_depth = !self.flamegraph && self.pruning.depth.is_some();
        refuse_if(has_stray_depth, "--depth is for the picture of --flamegraph")?;
        refuse_if(self.common.logs.len() > 2, TWO_INPUTS)?;
        let by = match &self.by {
            _ if self.flamegraph => &By::Function,
            By::Process => &By::Comm,
            by => by,
        };
        let messages = out.messages;
        let [before, after] = self.open_both(messages)?;
        let profiles = count([&before, &after], by, messages)?;
        out.is_private = by.shows_frames() && profiles.iter().any(privacy::has_kernel_addresses);
        if before.event() != after.event() && self.common.logs.len() == 2 {
            let events = format!("{} and {}", before.event(), after.event());
            messages.warn(&format!("comparing different events: {events}"));
        }
        let captions = [before.caption(&profiles[0]), after.caption(&profiles[1])];
        if self.flamegraph {
            let profiles = profiles.map(Profile::without_unknown_runs);
            return Ok(self.draw(&Comparison::new(profiles, captions, by), out)?);
        }
        Ok(self.write_table(&Comparison::new(profiles, captions, by), by, out)?)
    }
}

fn count(sides: [&Inputs<'_>; 2], by: &By, messages: &Messages<'_>) -> Result<[Profile; 2], Error> {
    let mut queries = sides.map(Inputs::query);
    for query in &mut queries {
        by.prepare(query);
    }
    let mut profiles = [sides[0].profile(&queries[0])?, sides[1].profile(&queries[1])?];
    let mut must_count_again = false;
    if let Some(image) = inlined_on_one_side(&profiles) {
        messages.note(&format!(
            "only one side has DWARF for {image}, so inlined frames are left out of both"
        ));
        queries = queries.map(|query| Query { no_inline: true, ..query });
        must_count_again = true;
    }
    // If the periods of one side differ, both are shown in events or time.
    let units = [0, 1].map(|side| profiles[side].unit(sides[side].event()));
    let has_periods =
        |side: usize| profiles[side].weight_unit(sides[side].event()) != Unit::Samples;
    if units[0] != units[1] && has_periods(0) && has_periods(1) {
        queries = queries.map(|query| Query { weighting: Weighting::Period, ..query });
        must_count_again = true;
    }
    for side in (0..2).filter(|_| must_count_again) {
        profiles[side] = sides[side].count(&queries[side], |_, _| Ok(()))?;
    }
    Ok(profiles)
}

impl Diff {
    fn open_both<'a>(&'a self, messages: &'a Messages<'a>) -> Result<[Inputs<'a>; 2], Error> {
        let mut before = self.open(0, messages)?;
        if self.common.logs.len() == 1 {
            let is_pair = before.summaries[0].kind == Some(ImportKind::FoldedPair);
            refuse_if(!is_pair, TWO_INPUTS)?;
            refuse_if(
                !self.common.logs[0].is_file(),
                "save folded stacks with two counts to a file first",
            )?;
            let mut after = self.open(0, messages)?;
            before.take_only("before".into());
            after.take_only("after".into());
            return Ok([before, after]);
        }
        let (before, mut after) = (before.with_one_event()?, self.open(1, messages)?);
        let same =
            after.find_event(before.event()).ok().filter(|_| self.common.choice.event.is_empty());
        after.take_only(same.unwrap_or_else(|| after.event().to_owned()));
        Ok([before, after])
    }

    fn open<'a>(&'a self, side: usize, messages: &'a Messages<'a>) -> Result<Inputs<'a>, Error> {
        let mut files = self.common.files.clone();
        let roots = [&self.before_sysroot, &self.after_sysroot][side];
        files.sysroot.splice(0..0, roots.iter().cloned());
        let logs = &self.common.logs[side..=side];
        Inputs::open(logs, &self.common.choice, files.options(messages), messages)
    }

    fn compared(&self, cost: Cost<Pair>) -> Pair {
        if self.total { cost.total } else { cost.own }
    }

    /// The greatest change comes first.
    fn write_table(
        &self,
        comparison: &Comparison,
        by: &By,
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        let table = Lines::new(&comparison.profile, by);
        let costs = table.costs(|row| comparison.measure(row));
        let line = |(key, cost)| Line { key, cost, change: comparison.change(self.compared(cost)) };
        let mut lines: Vec<_> = table.keys.into_iter().zip(costs).map(line).collect();
        lines.retain(|line| {
            line.change.points.abs() >= self.pruning.min_percent.unwrap_or(0.0)
                && (!out.is_text() || self.compared(line.cost).sides != [0; 2])
        });
        lines.sort_by(|a, b| b.change.points.abs().total_cmp(&a.change.points.abs()));
        let hidden = self.limit.split_off(&mut lines, out.format);
        if !out.is_text() {
            return write_data(comparison, &lines, by, out);
        }

        for line in [comparison.heading()].into_iter().chain(comparison.notes()) {
            writeln!(out, "{}", printable(&line))?;
        }
        writeln!(out)?;
        let rows = lines.iter().map(|Line { key, cost, change }| {
            let [before, after] = [0, 1].map(|side| {
                let (caption, amount) =
                    (&comparison.captions[side], self.compared(*cost).sides[side]);
                let is_absent = cost.total.sides[side] == 0;
                (
                    number(amount, caption.unit),
                    if is_absent { "-".into() } else { caption.share(amount) },
                )
            });
            let points =
                format!("{}{:+.2}", if change.is_noise { "~ " } else { "" }, change.points);
            let mut cells = vec![format!("{} → {}", before.0, after.0), before.1, after.1, points];
            cells.extend(key.detail.map(Into::into));
            cells.push(key.label());
            cells
        });
        let names = lines::headings(by).0;
        let names = if *by == By::Line { &names[..] } else { &names[names.len() - 1..] };
        let header = [&["Count", "Before", "After", "Change"], names].concat();
        table::write_text(&header, 4, rows.collect(), out)?;
        let of = if self.total { "total" } else { "self" };
        writeln!(
            out,
            "\nChange is in points of the {of} share; ~ is within sampling noise; - is absent."
        )?;
        if !hidden.is_empty() {
            let real = hidden.iter().filter(|line| !line.change.is_noise).count();
            let rows = counted(hidden.len() as u64, "more row");
            writeln!(out, "{rows}, {real} beyond noise; --limit 0 shows all.")?;
        }
        Ok(())
    }

    /// A frame is as wide as the mean of its two shares, so that what is gone shows too.
    fn draw(&self, comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
        let costs = Costs::new(&comparison.profile, |row| comparison.measure(row));
        let total = costs.total().size;
        let nodes =
            flame::visible(total, self.pruning.of(total, 0.0), |own| costs.callee_tree(own));
        let paint = |node: &Node<Pair>| {
            let amounts = node.cost.total;
            let Change { points, is_noise } = comparison.change(amounts);
            let [before, after] =
                [0, 1].map(|side| comparison.captions[side].share(amounts.sides[side]));
            let mean = 50.0 * comparison.shares(amounts).iter().sum::<f64>();
            // A change by half of its size is the strongest colour.
            let strength = points.signum() * 0.15 + 1.7 * points / mean;
            let colour = if is_noise { flame::NEUTRAL } else { flame::tint(strength) };
            let note = if is_noise { ", within noise" } else { "" };
            Paint { colour, words: format!("{before} before, {after} after, {points:+.2}{note}") }
        };
        let legend =
            format!("{}; red grew, blue shrank, grey is within noise", comparison.heading());
        let mut subtitles = vec![legend, comparison.notes().join("; ")];
        subtitles.retain(|line| !line.is_empty());
        let picture = Picture { title: &self.title, subtitles, whole: "100%".into() };
        picture.draw(&comparison.profile, &nodes, paint, out)
    }
}

fn write_data(
    comparison: &Comparison,
    lines: &[Line<'_>],
    by: &By,
    out: &mut Output<'_>,
) -> io::Result<()> {
    let rows = lines.iter().map(|Line { key, cost, change }| {
        let only = match cost.total.sides {
            [0, _] => Some("after"),
            [_, 0] => Some("before"),
            _ => None,
        };
        json!({
            "name": key.name, "function": key.detail,
            "before": cost.own.sides[0], "after": cost.own.sides[1],
            "before_total": cost.total.sides[0], "after_total": cost.total.sides[1],
            "change": change.points, "noise": change.is_noise, "only": only,
        })
    });
    let [before, after] = &comparison.captions;
    let facts = json!({
        "before_samples": before.samples, "after_samples": after.samples,
        "before_total": before.total, "after_total": after.total,
        "unit": (before.unit == after.unit).then(|| unit_name(before.unit)),
        "notes": comparison.notes(),
    });
    let mut fields =
        vec!["name", "before", "after", "before_total", "after_total", "change", "noise", "only"];
    fields.extend((*by == By::Line).then_some("function"));
    table::write_data(&facts, "rows", &fields, rows, out)
}
