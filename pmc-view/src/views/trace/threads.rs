//! Tells which thread, with which mappings, a part of a perf.data file's trace belongs to.

use std::ops::Range;

use foldhash::HashMap;
use pmc_profile::{HardwareTrace, Recording, Switch, TraceStream};
use pmc_trace::Decoder;

use super::memory::Space;

/// A trace's time lags by up to the gap between its timing packets, which is well under this.
const LAG: u64 = 1_000_000;

/// The positions in perf's parameters for Intel PT.
mod parameter {
    pub const PMU: usize = 0;
    pub const TIME_SHIFT: usize = 1;
    pub const TIME_FACTOR: usize = 2;
    pub const TIME_ZERO: usize = 3;
    pub const MTC_FREQUENCY_MASK: usize = 11;
    pub const CRYSTAL_RATIO: [usize; 2] = [12, 13];
}

pub struct Threads<'a> {
    recording: &'a Recording,
    trace: &'a HardwareTrace,
    by_cpu: HashMap<u32, Vec<Switch>>,
    pid_of: HashMap<u32, i32>,
}

impl<'a> Threads<'a> {
    pub fn new(recording: &'a Recording, trace: &'a HardwareTrace) -> Self {
        let mut by_cpu = HashMap::<_, Vec<_>>::default();
        trace
            .switches
            .iter()
            .for_each(|switch| by_cpu.entry(switch.cpu).or_default().push(*switch));
        Self {
            recording,
            trace,
            by_cpu,
            pid_of: trace.switches.iter().map(|switch| (switch.tid, switch.pid)).collect(),
        }
    }

    fn parameter(&self, index: usize) -> u64 {
        self.trace.parameters.get(index).copied().unwrap_or(0)
    }

    pub fn decoder(&self, stream: &'a TraceStream) -> Decoder<'a> {
        let (mut decoder, mask) =
            (Decoder::new(&stream.bytes), self.parameter(parameter::MTC_FREQUENCY_MASK));
        let config = self
            .trace
            .configs
            .iter()
            .find(|config| u64::from(config.0) == self.parameter(parameter::PMU));
        let frequency =
            (config.map_or(0, |config| config.1) & mask).unbounded_shr(mask.trailing_zeros());
        decoder.set_crystal(
            frequency as u8,
            parameter::CRYSTAL_RATIO.map(|index| self.parameter(index) as u32),
        );
        decoder
    }

    /// The stamp that perf's records have at a value of the time stamp counter.
    pub fn stamp(&self, ticks: Option<u64>) -> Option<u64> {
        let factor = Some(self.parameter(parameter::TIME_FACTOR)).filter(|&factor| factor != 0)?;
        let scaled = (u128::from(ticks?) * u128::from(factor))
            >> (self.parameter(parameter::TIME_SHIFT) & 63);
        Some(self.parameter(parameter::TIME_ZERO).wrapping_add(scaled as u64))
    }

    /// The process and thread that ran in `stream` at `stamp`.
    pub fn task(&self, stream: &TraceStream, stamp: Option<u64>) -> (i32, u32) {
        let switches =
            stream.cpu.and_then(|cpu| self.by_cpu.get(&cpu)).map_or(&[][..], Vec::as_slice);
        let latest =
            switches.partition_point(|switch| Some(switch.stamp) <= stamp).saturating_sub(1);
        let tid = stream.tid.unwrap_or(0);
        switches
            .get(latest)
            .map_or((self.pid_of.get(&tid).copied().unwrap_or(tid.cast_signed()), tid), |switch| {
                (switch.pid, switch.tid)
            })
    }

    /// The mappings of `pid` at `stamp`, or its last, and the stamps for which they serve.
    pub fn space(&self, pid: i32, stamp: Option<u64>) -> (Space, Range<u64>) {
        let (mut space, stamp) = (Space::default(), stamp.unwrap_or(u64::MAX));
        let [(soon, soon_stamps), (now, stamps)] =
            [stamp.saturating_add(LAG), stamp].map(|stamp| self.recording.mappings(pid, stamp));
        [soon, now].iter().for_each(|mappings| space.add_logged(self.recording, mappings));
        let until = if soon_stamps.end == u64::MAX {
            u64::MAX
        } else {
            soon_stamps.end.saturating_sub(LAG)
        };
        (space, stamps.start..stamps.end.min(until))
    }
}
