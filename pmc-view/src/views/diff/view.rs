//! Reads the options, and decides what is compared.

use std::path::{Path, PathBuf};

use clap::Args;
use pmc_output::privacy;
use pmc_profile::{Profile, Unit, Weighting};

use super::comparison::{Comparison, Counting};
use super::runs::{self, Run, Side, TWO_INPUTS};
use super::scale::{Per, Scale};
use super::table::Table;
use super::{changes, page, picture};
use crate::error::{Error, refuse_if};
use crate::options::{By, Common, Limit, PruningOptions, values};
use crate::output::{Format, Messages, Output};
use crate::view::{Product, Spec, View};

/// Whether it got slower and where, as a table, a flame graph or a page
#[derive(Debug, Args)]
#[command(override_usage = "pmc-view diff [OPTIONS] <BEFORE> <AFTER>
       pmc-view diff [OPTIONS] --before <LOG>... --after <LOG>...
       pmc-view diff [OPTIONS] <LOG> --time <BEFORE> --time <AFTER>")]
#[command(mut_arg("logs", |logs| {
    logs.required(false).help("The two inputs, of any kind that the other views read")
}))]
pub struct Diff {
    /// Several runs before the change, so that noise is judged by how they vary
    #[arg(long, value_name = "LOG", num_args = 1.., requires = "after", conflicts_with = "logs")]
    before: Vec<PathBuf>,
    /// The runs after it
    #[arg(long, value_name = "LOG", num_args = 1.., requires = "before", conflicts_with = "logs")]
    after: Vec<PathBuf>,
    /// Divide amounts by `second`, or by the work done: one count, one a side, or one a run
    #[arg(long, value_name = "WHAT", value_parser = Per::parse)]
    per: Option<Per>,
    /// Compare shares of each side's total [default for texts and recordings of a fixed length]
    #[arg(long, conflicts_with_all = ["per", "fail_above"])]
    shares: bool,
    /// End with status 3 if the total grew by more than this, and beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = values::growth)]
    fail_above: Option<f64>,
    /// The rows: function, image, line, comm, thread, cpu or label:KEY
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: By,
    /// Include each row's callees
    #[arg(long)]
    total: bool,
    /// Draw a flame graph, as an output whose name ends in .svg also asks
    #[arg(long)]
    flamegraph: bool,
    /// Write a page with the table and the flame graph, as a name that ends in .html also asks
    #[arg(long, conflicts_with = "flamegraph")]
    html: bool,
    /// The heading of the picture or the page
    #[arg(long, default_value = "What changed")]
    title: String,
    /// A sysroot for the runs before only; repeatable
    #[arg(long, value_name = "DIR")]
    before_sysroot: Vec<PathBuf>,
    /// A sysroot for the runs after only; repeatable
    #[arg(long, value_name = "DIR")]
    after_sysroot: Vec<PathBuf>,
    #[command(flatten)]
    pruning: PruningOptions,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl View for Diff {
    fn spec() -> Spec {
        let spec = Spec::new("diff", "before.pmclog after.pmclog --fail-above 5");
        Spec { formats: &[Format::Text, Format::Json, Format::Csv, Format::Markdown], ..spec }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.logs.iter().chain(&self.before).chain(&self.after).map(AsRef::as_ref).collect()
    }

    fn product(&self) -> Product {
        Product::text(match (self.flamegraph, self.html) {
            (true, _) => &["svg"],
            (_, true) => &["html", "htm"],
            _ => &[],
        })
    }

    fn take_suffix(&mut self, suffix: &str) {
        if !self.draws() {
            self.flamegraph = suffix == "svg";
            self.html = suffix == "html" || suffix == "htm";
        }
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        refuse_if(self.draws() && !out.is_text(), "this view does not have that --format")?;
        self.common.choice.require_one_event()?;
        let has_stray_depth = !self.draws() && self.pruning.depth.is_some();
        refuse_if(has_stray_depth, "--depth is for the picture of --flamegraph")?;
        let by = match &self.by {
            _ if self.flamegraph => &By::Function,
            By::Process => &By::Comm,
            by => by,
        };
        let sides = self.sides()?;
        let is_pair = self.common.logs.len() == 1 && !self.compares_ranges();
        let (runs, mut profiles) = runs::count(&sides, is_pair, by, out.messages)?;
        out.is_private =
            (by.shows_frames() || self.html) && profiles.iter().any(privacy::has_kernel_addresses);
        let (scale, countings) = self.countings(&runs, &profiles)?;
        if self.draws() {
            profiles = profiles.into_iter().map(Profile::without_unknown_runs).collect();
        }
        let comparison =
            Comparison::new(runs.into_iter().zip(countings).collect(), profiles, scale, by);
        if let Some(limit) = self.fail_above {
            out.failure = gate(&comparison, limit, out.messages);
        }
        if self.flamegraph {
            return Ok(picture::draw(&comparison, &self.title, &self.pruning, out)?);
        }
        let mut shown = changes::find(&comparison, by, self.total);
        shown.retain(|change| {
            comparison.points(&change.judged).abs() >= self.pruning.min_percent.unwrap_or(0.0)
                && (!out.format.is_for_people() || change.compared.amounts != [0.0; 2])
        });
        if self.html {
            let table = Table {
                comparison: &comparison,
                by,
                of_totals: self.total,
                shown,
                hidden: Vec::new(),
            };
            return Ok(page::write(&table, &self.title, &self.pruning, out)?);
        }
        let hidden = self.limit.split_off(&mut shown, out.format);
        Ok(Table { comparison: &comparison, by, of_totals: self.total, shown, hidden }
            .write(out)?)
    }
}

fn gate(comparison: &Comparison, limit: f64, messages: &Messages<'_>) -> Option<Error> {
    if comparison.total.values()[1] == 0.0 {
        return Some(Error::NothingToJudge);
    }
    if comparison.total.growth().is_some_and(|growth| growth <= limit) {
        return None;
    }
    if !comparison.has_grown() {
        messages.warn(
            "the total is above --fail-above, but within noise; more or longer runs would tell",
        );
    }
    comparison.has_grown().then(|| Error::Grew { verdict: comparison.verdict(), limit })
}

impl Diff {
    fn draws(&self) -> bool {
        self.flamegraph || self.html
    }

    fn compares_ranges(&self) -> bool {
        self.common.logs.len() == 1 && self.common.choice.by_range().len() == 2
    }

    fn sides(&self) -> Result<[Side<'_>; 2], Error> {
        let Common { logs, choice, files } = &self.common;
        let paths = match logs.len() {
            0 if !self.before.is_empty() => [&self.before[..], &self.after],
            1 => [&logs[..]; 2],
            2 => [&logs[..1], &logs[1..]],
            _ => return Err(Error::Usage(TWO_INPUTS.into())),
        };
        let is_pipe = logs.len() == 1 && !(logs[0].is_file() || logs[0].is_dir());
        refuse_if(is_pipe && self.compares_ranges(), "save the input to a file first")?;
        Ok([0, 1].map(|side| {
            let mut files = files.clone();
            files
                .sysroot
                .splice(0..0, [&self.before_sysroot, &self.after_sysroot][side].iter().cloned());
            let choice = if self.compares_ranges() {
                choice.by_range().swap_remove(side)
            } else {
                choice.clone()
            };
            Side { paths: paths[side], choice, files }
        }))
    }

    fn countings(
        &self,
        runs: &[Run],
        profiles: &[Profile],
    ) -> Result<(Scale, Vec<Counting>), Error> {
        let weighs = self.common.choice.query().weighting != Weighting::Samples;
        // A run that the filters have emptied has no unit of its own.
        let sampled = || runs.iter().zip(profiles).filter(|own| !own.1.rows().is_empty());
        let units = Vec::from_iter(sampled().map(|(run, own)| own.weight_unit(&run.caption.event)));
        let shared =
            units.first().copied().filter(|&first| weighs && units.iter().all(|&own| own == first));
        let unit = shared.unwrap_or(Unit::Samples);
        let is_one_event = runs.iter().all(|run| run.caption.event == runs[0].caption.event);
        let has_units = unit == Unit::Nanoseconds
            || is_one_event && !matches!(unit, Unit::Samples | Unit::Millionths);
        let scale = self.scale(runs, has_units || units.is_empty())?;

        let shows_samples = sampled().all(|(run, _)| run.caption.unit == Unit::Samples);
        let counting = |(index, run): (usize, &Run)| {
            let unit = match scale {
                Scale::Shares if shows_samples => Unit::Samples,
                Scale::Shares if shared.is_none() => run.caption.unit,
                _ => unit,
            };
            Ok(Counting { unit, divisor: self.divisor(scale, runs, index)? })
        };
        Ok((scale, runs.iter().enumerate().map(counting).collect::<Result<_, Error>>()?))
    }

    fn scale(&self, runs: &[Run], has_units: bool) -> Result<Scale, Error> {
        let is_of_whole_work = runs.iter().all(|run| run.is_of_whole_work);
        let has_times = runs.iter().all(|run| run.seconds.is_some());
        Ok(match &self.per {
            Some(Per::Second) => Scale::PerSecond,
            Some(Per::Counts(counts)) if counts == &[1.0] => Scale::Amounts,
            Some(Per::Counts(_)) => Scale::PerWork,
            None if self.shares => Scale::Shares,
            None if has_units && self.compares_ranges() => Scale::PerSecond,
            None if has_units && is_of_whole_work => Scale::Amounts,
            None if self.fail_above.is_none() => Scale::Shares,
            None if has_units && has_times => Scale::PerSecond,
            None => return Err(Error::NoAmounts),
        })
    }

    fn divisor(&self, scale: Scale, runs: &[Run], index: usize) -> Result<f64, Error> {
        let run = &runs[index];
        match &self.per {
            _ if scale == Scale::PerSecond => (run.seconds.filter(|&seconds| seconds > 0.0))
                .ok_or_else(|| Error::NoLength { input: run.name.clone() }),
            Some(Per::Counts(counts)) => match counts.len() {
                1 => Ok(counts[0]),
                2 => Ok(counts[run.side]),
                length if length == runs.len() => Ok(counts[index]),
                _ => Err(Error::Usage(
                    "--per takes one count, one for each side, or one for each run".into(),
                )),
            },
            _ => Ok(1.0),
        }
    }
}
