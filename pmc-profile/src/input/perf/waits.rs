//! Finds the waits in a perf.data file: between switches, or as `perf record --off-cpu` sums them.

use foldhash::HashMap;
use perf_format::{Event, Fields, Header, Sample, Words};

use crate::input::sample::Wait;
use crate::model::State;

/// `--off-cpu` stamps its sums from here on, so that they come last.
const FIRST_SUM_STAMP: u64 = u64::MAX << 32;

/// What an event has to do with waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Nothing,
    /// It has a sample whenever a thread leaves its CPU.
    Departures,
    /// It is `offcpu-time`.
    Lengths,
}

impl Part {
    pub fn of(event: &Event) -> Self {
        let samples_each = !event.attributes.has_frequency && event.attributes.rate == 1;
        let is_counter = (event.attributes.pmu, event.attributes.config) == (1, 3);
        if event.name.starts_with("offcpu-time") {
            Self::Lengths
        } else if samples_each && (is_counter || event.name.starts_with("sched:sched_switch")) {
            Self::Departures
        } else {
            Self::Nothing
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// The sample at this offset has the stack of the next departure.
    Sampled(u64),
    Left(State),
    Arrived,
    Exited,
}

/// A wait, and the stamp at which it ends.
pub type Ended = (Wait, u64);

/// Pairs the `steps` of each thread. Gives each wait with the offset of its sample, in that order.
pub fn pair(mut steps: Vec<(u32, u64, Step)>, last_stamp: u64) -> Vec<(u64, Ended)> {
    steps.sort_by_key(|&(tid, stamp, _)| (tid, stamp));
    let mut waits = HashMap::default();
    for of_thread in steps.chunk_by(|a, b| a.0 == b.0).filter(|steps| steps[0].0 as i32 > 0) {
        let (mut sampled, mut left, mut has_exited) = (None, None, false);
        for &(_, stamp, step) in of_thread.iter().chain([&(0, last_stamp, Step::Arrived)]) {
            match step {
                Step::Sampled(offset) => sampled = Some(offset),
                Step::Left(_) if std::mem::take(&mut has_exited) => left = None,
                Step::Left(state) => left = sampled.take().map(|offset| (offset, state, stamp)),
                Step::Exited => has_exited = true,
                Step::Arrived => waits.extend(left.take().filter(|left| left.2 < stamp).map(
                    |(offset, state, since)| (offset, (Wait::new(state, stamp - since), stamp)),
                )),
            }
        }
    }
    let mut waits = Vec::from_iter(waits);
    waits.sort_unstable_by_key(|wait| wait.0);
    waits
}

/// A sample of `offcpu-time`.
pub struct Length<'a> {
    pub task: (i32, u32),
    pub nanoseconds: u64,
    /// `None` for a sum of many waits.
    pub end: Option<u64>,
    /// Since perf 6.16, it is in the program's output, like all the rest.
    pub chain: Option<Words<'a>>,
}

impl<'a> Length<'a> {
    pub fn of(sample: &Sample<'a>, header: &Header) -> Option<Self> {
        let end = sample.time.filter(|&stamp| stamp < FIRST_SUM_STAMP);
        if sample.output.is_empty() {
            let task = (sample.pid, sample.tid);
            return Some(Self { task, nanoseconds: sample.period?, end, chain: None });
        }
        let mut output = Fields { rest: sample.output, order: header.order };
        let (ids, nanoseconds, count) = (output.u64()?, output.u64()?, output.u64()?);
        // Releases differ in which comes first. As a rule, a process is older than its threads.
        let (first, second) = (ids as u32, (ids >> 32) as u32);
        let task = (first.min(second).cast_signed(), first.max(second));
        Some(Self { task, nanoseconds, end, chain: Some(output.words(count)?) })
    }
}
