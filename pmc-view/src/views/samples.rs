//! `samples`: a line for each sample, in the order of time.

use std::path::Path;

use clap::Args;
use pmc_output::text::printable;
use pmc_output::{privacy, write_parts};
use pmc_profile::{
    FunctionId, Group, Labels, Profile, Query, Split, StackId, Table, TimedSample, Unit,
};
use rayon::slice::ParallelSliceMut;
use serde_json::{Value, json};

use crate::error::Error;
use crate::inputs::{Inputs, Need};
use crate::options::{By, Common};
use crate::output::{Format, Output};
use crate::render::json;
use crate::render::labels::folded_frame;
use crate::view::{Spec, View};

const SAMPLES_PER_PART: usize = 4096;

/// A line for each sample, with its time, thread, period and stack
#[derive(Debug, Args)]
pub struct Samples {
    #[command(flatten)]
    common: Common,
}

impl View for Samples {
    fn spec() -> Spec {
        Spec {
            formats: &[Format::Text, Format::Json],
            has_json_lines: true,
            has_weight: false,
            ..Spec::new("samples", "out.pmclog --time 2..2.1")
        }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let inputs = Inputs::of_all_events(&self.common, out.messages)?;
        let needed = Query { keeps_samples: true, ..inputs.query() };
        let cpu = inputs.have(Need::Cpus);
        let split = Split { process: true, thread: true, cpu, labels: true, time: None };
        let wanted = Query { split, ..needed.clone() };
        let profile = inputs.profile_with(&needed, &wanted, |_, _| Ok(()))?;
        inputs.report_gaps();
        out.is_private = privacy::has_kernel_addresses(&profile);

        let has_times = inputs.have(Need::Times);
        let mut samples: Vec<_> = profile.timed_samples().iter().collect();
        if has_times {
            samples.par_sort_by_key(|sample| sample.nanoseconds);
        }
        let parts: Vec<_> = samples.chunks(SAMPLES_PER_PART).collect();
        let lines = match out.format {
            Format::Json => Lines::json(&profile, has_times),
            _ => Lines::text(&profile, has_times, inputs.summaries.len() > 1),
        };
        let render = |part: &&[&TimedSample], out: &mut Vec<u8>| {
            let mut path = Vec::new();
            for sample in *part {
                lines.push(sample, &mut path, out);
            }
        };
        Ok(write_parts(&parts, render, out)?)
    }
}

/// The pieces of which lines are put together.
struct Lines<'a> {
    profile: &'a Profile,
    has_times: bool,
    is_json: bool,
    groups: Table<pmc_profile::GroupId, String>,
    names: Table<FunctionId, String>,
}

impl<'a> Lines<'a> {
    fn text(profile: &'a Profile, has_times: bool, shows_host: bool) -> Self {
        let describe = |group: &Group| {
            let cpu = group.cpu.map_or(String::new(), |cpu| format!(" [{cpu:03}]"));
            let [pid, tid] =
                By::Thread.ids(group).map(|id| id.map_or("-".into(), |id| id.to_string()));
            let labels = group.labels.iter().filter(|(key, _)| shows_host || *key != Labels::HOST);
            let labels: String = labels.map(|(key, value)| format!(" {key}={value}")).collect();
            let thread = By::Thread.value(group);
            let state = group.state.map_or(String::new(), |own| format!(" {}", own.name()));
            printable(&format!("{cpu} {thread} {pid}/{tid}{labels} {}{state} ", group.event)).into()
        };
        let names = profile.functions().map(|function| folded_frame(&function.name).into());
        Self { profile, has_times, is_json: false, groups: profile.groups().map(describe), names }
    }

    fn json(profile: &'a Profile, has_times: bool) -> Self {
        let describe = |group: &Group| {
            let [pid, tid] = By::Thread.ids(group);
            let object = json::compact(&json!({
                "event": *group.event, "cpu": group.cpu, "pid": pid, "tid": tid,
                "process": By::Process.value(group), "thread": By::Thread.value(group),
                "state": By::State.value(group),
                "labels": Value::from_iter(group.labels.iter()),
            }));
            format!(r#",{},"period":"#, &object[1..object.len() - 1])
        };
        let names = profile.functions().map(|function| json::compact(&json!(*function.name)));
        Self { profile, has_times, is_json: true, groups: profile.groups().map(describe), names }
    }

    fn push(&self, sample: &TimedSample, path: &mut Vec<StackId>, out: &mut Vec<u8>) {
        let [start, unknown, before_stack, between, end] = match self.is_json {
            true => [r#"{"seconds":"#, "null", r#","stack":["#, ",", "]}\n"],
            false => ["", "-", " ", ";", "\n"],
        };
        let (seconds, fraction) =
            (sample.nanoseconds / 1_000_000_000, sample.nanoseconds % 1_000_000_000);
        let time = if self.has_times { format!("{seconds}.{fraction:09}") } else { unknown.into() };
        let has_period =
            self.profile.weight_unit(&self.profile[sample.group].event) != Unit::Samples;
        let weight = if has_period { sample.weight.to_string() } else { unknown.into() };
        for piece in [start, &time, &self.groups[sample.group], &weight, before_stack] {
            out.extend_from_slice(piece.as_bytes());
        }
        path.clear();
        path.extend(self.profile.path(sample.stack));
        for (depth, &stack) in path.iter().rev().enumerate() {
            if depth > 0 {
                out.extend_from_slice(between.as_bytes());
            }
            let function = self.profile[self.profile.last(stack)].function;
            out.extend_from_slice(self.names[function].as_bytes());
        }
        out.extend_from_slice(end.as_bytes());
    }
}
