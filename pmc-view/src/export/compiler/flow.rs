//! How often each instruction ran: counted from the runs between branches, or else estimated from samples.

use std::collections::{BTreeMap, BTreeSet};

use pmc_image::ElfAddress;

use super::recorded::Recorded;
use crate::render::listing::{Flow, Instruction, disassemble};

/// A sample in a block of this many instructions counts for one pass, so that counts stay whole.
const PASS: f64 = 100.0;

/// A function's code, with its counts.
pub struct Executed {
    pub instructions: Vec<Instruction>,
    /// The times that each ran.
    pub counts: Vec<u64>,
    /// The times that the next one ran straight after it. Only runs tell that.
    pub falls: Vec<u64>,
}

impl Executed {
    /// That of the instruction which starts at `address`.
    pub fn position(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |own| own.addresses.start).ok()
    }

    /// The targets of its direct jumps.
    pub fn labels(&self) -> BTreeSet<u64> {
        let jumps = self
            .instructions
            .iter()
            .filter(|own| matches!(own.flow, Flow::Conditional | Flow::Jump));
        jumps.filter_map(|own| own.target).collect()
    }

    /// Branch stacks can lack an entry, so a run counts only if the code could have taken it.
    fn add_runs(&mut self, runs: impl Iterator<Item = ([u64; 2], u64)>) {
        let leaves = |own: &Instruction| matches!(own.flow, Flow::Jump | Flow::Call | Flow::Return);
        let exits = Vec::from_iter(
            (0..self.instructions.len()).filter(|&at| leaves(&self.instructions[at])),
        );
        let (mut begun, mut ended) = (self.counts.clone(), self.counts.clone());
        for (ends, count) in runs {
            let [Some(first), Some(last)] = ends.map(|address| self.position(address)) else {
                continue;
            };
            let next_exit = exits.get(exits.partition_point(|&exit| exit < first));
            if first <= last && next_exit.is_none_or(|&exit| exit >= last) {
                begun[first] += count;
                ended[last] += count;
            }
        }
        let mut running = 0;
        for at in 0..self.counts.len() {
            self.counts[at] = running + begun[at];
            running = self.counts[at] - ended[at];
            self.falls[at] = running;
        }
    }

    /// All instructions of a block run equally often, whichever of them took the time.
    fn spread_samples(&mut self, samples: &BTreeMap<u64, f64>) {
        let labels = self.labels();
        let goes_on = |own: &Instruction, next: &Instruction| {
            matches!(own.flow, Flow::Next | Flow::Nop | Flow::Call)
                && !labels.contains(&next.addresses.start)
        };
        self.counts.clear();
        for block in self.instructions.chunk_by(goes_on) {
            let addresses = block[0].addresses.start..block[block.len() - 1].addresses.end;
            let sum: f64 = samples.range(addresses).map(|own| own.1).sum();
            self.counts.extend(std::iter::repeat_n(
                (PASS * sum / block.len() as f64).ceil() as u64,
                block.len(),
            ));
        }
    }
}

impl Recorded {
    /// The start and the end of the function that has `address`.
    pub fn bounds(&self, address: u64) -> Option<(u64, u64)> {
        let function = self.image.function_at(ElfAddress(address)).0?;
        Some((function.start.0, function.start.0.saturating_add(function.size)))
    }

    /// The functions that ran, by their starts.
    pub fn executed(&self) -> BTreeMap<u64, Executed> {
        let addresses = match self.has_runs() {
            true => Vec::from_iter(
                self.runs
                    .keys()
                    .map(|run| run[0])
                    .chain(self.taken.keys().filter_map(|own| own[0])),
            ),
            false => self.samples.keys().copied().collect(),
        };
        let bounds =
            BTreeSet::from_iter(addresses.into_iter().filter_map(|address| self.bounds(address)));
        let execute = |(start, end)| {
            let instructions = disassemble(&self.image, start..end, false)?;
            let zeros = vec![0; instructions.len()];
            let mut executed = Executed { instructions, counts: zeros.clone(), falls: zeros };
            match self.has_runs() {
                true => executed.add_runs(
                    self.runs.range([start, 0]..[end, 0]).map(|(&ends, &count)| (ends, count)),
                ),
                false => executed.spread_samples(&self.samples),
            }
            Some((start, executed))
        };
        bounds.into_iter().filter_map(execute).collect()
    }
}
