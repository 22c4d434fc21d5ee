//! What a view may need of an input, and how to record it if it is lacking.

use pmc_profile::{Contents, Detail, ImportKind, Query, Role, Weighting};

use super::open::Summary;
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Records,
    Samples,
    Times,
    Processes,
    Pids,
    Threads,
    Cpus,
    Periods,
    Lines,
    Waits,
}

impl Need {
    pub fn of(query: &Query) -> impl Iterator<Item = Self> {
        let Query { selection, split, .. } = query;
        let needs = [
            (Self::Samples, query.keeps_samples),
            (Self::Times, split.time.is_some() || !selection.seconds.is_empty()),
            (Self::Threads, split.thread || !selection.tids.is_empty()),
            (Self::Processes, split.process || !selection.names.is_empty()),
            (Self::Pids, !selection.pids.is_empty()),
            (Self::Cpus, split.cpu || !selection.cpus.is_empty()),
            (Self::Periods, query.weighting == Weighting::Period),
            (Self::Lines, query.detail == Detail::Line),
        ];
        needs.into_iter().filter_map(|(need, is_needed)| is_needed.then_some(need))
    }

    fn is_in(self, contents: &Contents) -> bool {
        match self {
            Self::Records | Self::Waits => false,
            Self::Samples => contents.samples,
            Self::Times => contents.times,
            Self::Processes => contents.processes,
            Self::Pids => contents.pids,
            Self::Threads => contents.threads,
            Self::Cpus => contents.cpus,
            Self::Periods => contents.periods,
            Self::Lines => contents.lines,
        }
    }

    /// What it is called, and its field in `perf script`.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Records => ("records or addresses", ""),
            Self::Samples => ("single samples", ""),
            Self::Times => ("times", "time"),
            Self::Processes => ("processes", "comm"),
            Self::Pids => ("process ids", "pid"),
            Self::Threads => ("threads", "tid"),
            Self::Cpus => ("CPUs", "cpu"),
            Self::Periods => ("periods", "period"),
            Self::Waits => ("waits", ""),
            Self::Lines => ("source lines", "srcline"),
        }
    }

    fn cure(self, kind: Option<ImportKind>) -> String {
        use ImportKind::{CallGraph, Dtrace, PerfScript};
        match (kind, self) {
            (_, Self::Waits) => "record with `pmcstat-rs --off-cpu`",
            (None, Self::Cpus) => "record with `perf record --sample-cpu`",
            (None, Self::Times) => "record with `perf record --timestamp`",
            (None, _) => "record with perf or pmcstat-rs",
            (Some(PerfScript), Self::Records | Self::Samples) => "give the perf.data file itself",
            (Some(PerfScript), Self::Cpus) => {
                "add `-F +cpu`, after `perf record -a` or `--sample-cpu`"
            }
            (Some(PerfScript), _) => {
                return format!("give the perf.data file itself, or add `-F +{}`", self.words().1);
            }
            (Some(Dtrace), Self::Processes | Self::Pids | Self::Threads) => {
                "aggregate by `@[execname, pid, tid, stack(), ustack()]`, or record with pmcstat-rs"
            }
            (Some(CallGraph), _) => "give the log itself",
            (Some(_), _) => "give the log itself, or record with pmcstat-rs",
        }
        .into()
    }
}

impl Summary {
    pub fn has(&self, need: Need) -> bool {
        match need {
            Need::Records => self.facts.is_some(),
            Need::Waits => self.events.iter().any(|event| event.role == Role::Waiting),
            _ => need.is_in(&self.contents),
        }
    }

    pub fn require(&self, need: Need) -> Result<(), Error> {
        if self.has(need) { Ok(()) } else { Err(self.lack(need)) }
    }

    pub fn lack(&self, need: Need) -> Error {
        let (input, wanted, cure) = (self.name.clone(), need.words().0, need.cure(self.kind));
        let capture = self.facts.as_ref().map(|facts| facts.capture.as_ref());
        let has_stamps = capture.is_some_and(|own| own.is_none_or(|own| !own.lacks_times));
        if need == Need::Times && has_stamps {
            Error::NoTimeScale { input }
        } else if need == Need::Waits && self.contents.samples {
            Error::NoWaits { input }
        } else if self.contents.samples {
            Error::Lacks { input, wanted, cure }
        } else {
            Error::OnlySums { input, wanted, cure }
        }
    }
}
