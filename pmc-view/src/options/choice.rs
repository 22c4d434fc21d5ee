//! The options that choose samples and frames.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;
use pmc_profile::{FrameFilter, Glob, Query, Root, Selection, Side, State, Weighting};
use regex::Regex;

use super::by::By;
use super::times::Times;
use super::values;
use crate::error::{Error, refuse_if};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Weight {
    #[default]
    Auto,
    Samples,
    Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Frames {
    Kernel,
    User,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Choosing samples and frames")]
pub struct Choice {
    /// This event, by name or by its number in the log; repeatable where a view takes several
    #[arg(long, value_name = "NAME")]
    pub event: Vec<String>,
    /// These processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<i32>,
    /// These threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Processes or threads with these names; * and ? are wildcards
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    comm: Vec<String>,
    /// These CPUs, such as 0,2,4-7
    #[arg(long, value_name = "CPU,...", value_delimiter = ',', value_parser = values::cpus)]
    cpu: Vec<RangeInclusive<u16>>,
    /// These seconds after the inputs' first record, or clock times such as 10:17..10:30; repeatable
    #[arg(long, value_name = "A..B", value_parser = Times::parse)]
    time: Vec<Times>,
    /// The end of the input, such as 30s, 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = values::span)]
    last: Option<Duration>,
    /// Samples with this label, whose value may have wildcards; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    label: Vec<(String, String)>,
    /// Time in these states: running, runnable or blocked
    #[arg(long, value_name = "STATE", value_delimiter = ',', value_parser = values::state)]
    state: Vec<State>,
    /// Drop, instead of keep, what --pid, --tid, --comm, --cpu, --time, --state and --label match
    #[arg(long)]
    invert: bool,
    /// Samples taken in user code
    #[arg(long)]
    user: bool,
    /// Samples taken in the kernel
    #[arg(long)]
    kernel: bool,
    /// Samples taken in an image with this path or file name; repeatable
    #[arg(long, value_name = "GLOB")]
    image: Vec<String>,
    /// Drop the samples in which a CPU had nothing to do
    #[arg(long)]
    no_idle: bool,
    /// Keep only the samples that have a matching frame; if repeated, all must match
    #[arg(long, value_name = "REGEX")]
    focus: Vec<Regex>,
    /// Drop the samples that have a matching frame; repeatable
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<Regex>,
    /// Start each stack at a matching frame, and drop the samples that have none
    #[arg(long, value_name = "REGEX")]
    root: Option<Regex>,
    /// Keep only the frames of this side, and all samples
    #[arg(long, value_enum, value_name = "SIDE")]
    frames: Option<Frames>,
    /// Remove matching frames, and keep their samples; repeatable
    #[arg(long, value_name = "REGEX")]
    hide: Vec<Regex>,
    /// Give inlined functions no frames of their own
    #[arg(long)]
    no_inline: bool,
    /// Leave C++ and Rust names mangled
    #[arg(long)]
    no_demangle: bool,
    /// Add a root frame: process, comm, thread, cpu, state or label:KEY; repeatable
    #[arg(long, value_name = "WHAT", value_parser = values::group)]
    pub group_by: Vec<By>,
    /// Count samples, or the events or time that they stand for; auto does that where periods differ
    #[arg(long, value_enum, default_value_t)]
    weight: Weight,
}

impl Choice {
    pub fn check(&self) -> Result<(), Error> {
        let reason = "--invert needs --pid, --tid, --comm, --cpu, --time, --state or --label";
        refuse_if(self.invert && self.selection().is_empty() && !self.has_times(), reason)
    }

    pub fn require_one_event(&self) -> Result<(), Error> {
        refuse_if(self.event.len() > 1, "this view shows one event, so give one --event")
    }

    /// Whether an option other than --event may drop samples.
    pub fn filters(&self) -> bool {
        !self.selection().is_empty() || self.has_times() || self.filter().drops_samples()
    }

    /// For a view of what the processor ran, in which nothing can stand in for a hidden frame.
    pub fn require_all_frames(&self) -> Result<(), Error> {
        let hides = self.frames.is_some() || !self.hide.is_empty();
        refuse_if(
            hides,
            "this view counts instructions, not frames, and so has no --hide or --frames",
        )
    }

    pub fn is_inverted(&self) -> bool {
        self.invert
    }

    pub fn has_states(&self) -> bool {
        !self.state.is_empty()
    }

    pub fn has_times(&self) -> bool {
        !self.time.is_empty() || self.last.is_some()
    }

    pub fn has_clock_times(&self) -> bool {
        self.time.iter().any(|times| matches!(times, Times::Clock(..)))
    }

    /// Its ranges of time, for inputs that end `end` seconds after the Unix time `origin`. `None`
    /// if they need a date, and there is none.
    pub fn ranges(&self, origin: Option<Duration>, end: f64) -> Option<Vec<Range<f64>>> {
        let given = self.time.iter().map(|times| times.in_seconds(origin, end, TimeZone::system));
        let last = self.last.map(|last| Some((end - last.as_secs_f64()).max(0.0)..f64::INFINITY));
        given.chain(last).collect()
    }

    /// A choice for each of its ranges of time, with that of --last at the end.
    pub fn by_range(&self) -> Vec<Self> {
        let given = self.time.iter().map(|own| Self {
            time: vec![own.clone()],
            last: None,
            ..self.clone()
        });
        given.chain(self.last.map(|_| Self { time: Vec::new(), ..self.clone() })).collect()
    }

    /// The query for all events and all times. Only the inputs can tell what its times mean.
    pub fn query(&self) -> Query {
        let mut query = Query {
            selection: self.selection(),
            filter: self.filter(),
            weighting: match self.weight {
                Weight::Auto => Weighting::Auto,
                Weight::Samples => Weighting::Samples,
                Weight::Period => Weighting::Period,
            },
            no_inline: self.no_inline,
            no_demangle: self.no_demangle,
            ..Query::default()
        };
        for by in &self.group_by {
            by.split(&mut query.split);
        }
        query
    }

    fn selection(&self) -> Selection {
        let mut labels = Vec::<(String, Vec<Glob>)>::new();
        for (key, value) in &self.label {
            match labels.iter_mut().find(|(known, _)| known == key) {
                Some((_, values)) => values.push(value.as_str().into()),
                None => labels.push((key.clone(), vec![value.as_str().into()])),
            }
        }
        Selection {
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            cpus: self.cpu.iter().cloned().flatten().collect(),
            names: globs(&self.comm),
            seconds: Vec::new(),
            states: self.state.clone(),
            labels,
            is_inverted: self.invert,
        }
    }

    fn filter(&self) -> FrameFilter {
        FrameFilter {
            focus: self.focus.clone(),
            ignore: self.ignore.clone(),
            images: globs(&self.image),
            sampled_in: match (self.user, self.kernel) {
                (true, false) => Some(Side::User),
                (false, true) => Some(Side::Kernel),
                _ => None,
            },
            no_idle: self.no_idle,
            root: self.root.clone().map(Root::OfCallees),
            hide: self.hide.clone(),
            frames: self.frames.map(|frames| match frames {
                Frames::Kernel => Side::Kernel,
                Frames::User => Side::User,
            }),
        }
    }

    /// The filters as they could be typed again, if there are any.
    pub fn description(&self) -> Option<String> {
        let cpus = |cpus: &RangeInclusive<u16>| match cpus.len() {
            1 => cpus.start().to_string(),
            _ => format!("{}-{}", cpus.start(), cpus.end()),
        };
        let length = |last: &Duration| match last.as_secs_f64() {
            seconds if seconds % 3600.0 == 0.0 => format!("{}h", seconds / 3600.0),
            seconds if seconds % 60.0 == 0.0 => format!("{}m", seconds / 60.0),
            seconds => format!("{seconds}s"),
        };
        let side = |frames: &Frames| if *frames == Frames::Kernel { "kernel" } else { "user" };
        let words = [
            each("--pid", &self.pid),
            each("--tid", &self.tid),
            each("--comm", &self.comm),
            each("--cpu", self.cpu.iter().map(cpus)),
            each("--time", &self.time),
            each("--last", self.last.iter().map(length)),
            each("--label", self.label.iter().map(|(key, value)| format!("{key}={value}"))),
            each("--state", self.state.iter().map(|state| state.name())),
            flag("--invert", self.invert),
            flag("--user", self.user),
            flag("--kernel", self.kernel),
            each("--image", &self.image),
            flag("--no-idle", self.no_idle),
            each("--focus", &self.focus),
            each("--ignore", &self.ignore),
            each("--root", &self.root),
            each("--frames", self.frames.iter().map(side)),
            each("--hide", &self.hide),
        ]
        .concat();
        (!words.is_empty()).then(|| format!("filtered by{words}"))
    }
}

fn globs(patterns: &[String]) -> Vec<Glob> {
    patterns.iter().map(|pattern| pattern.as_str().into()).collect()
}

fn flag(option: &str, is_given: bool) -> String {
    if is_given { format!(" {option}") } else { String::new() }
}

fn each(option: &str, values: impl IntoIterator<Item = impl ToString>) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.,:/=+@".contains(c);
    let quoted = |value: String| match value.chars().all(is_plain) {
        true => format!(" {option} {value}"),
        false => format!(" {option} '{}'", value.replace('\'', r"'\''")),
    };
    values.into_iter().map(|value| quoted(value.to_string())).collect()
}
