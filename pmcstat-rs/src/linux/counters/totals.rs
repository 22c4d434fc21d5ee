//! Adds up an event's counters. Each PMU's are scaled by themselves, as the rate of events on one
//! kind of core says nothing of that on another.

use std::collections::{BTreeMap, BTreeSet};

use kmod_shim::perf_event::Reading;

use super::clocks::{Clock, Times};
use super::counting::Scaled;
use crate::linux::open::Site;
use crate::linux::plan::Plan;
use crate::linux::pmus::Scope;

/// A clock and a counter differ by a little at each context switch. Less than one part in so many
/// of an interval is therefore no sign of multiplexing.
const TOLERANCE: u64 = 100;

/// The counters that are scaled as one: those of a part on one CPU, or in all targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    cpu: Option<u32>,
    part: usize,
}

#[derive(Default)]
struct Sum {
    /// Empty where the counters' own times will do.
    clocks: BTreeSet<Clock>,
    /// What those showed at the last reading, and by how much the counters then lagged them.
    time: u64,
    waited: u64,
    /// The lag, less that of the intervals in which it was within the tolerance.
    missed: u64,
    is_software: bool,
    scaled: Scaled,
}

#[derive(Default)]
pub struct Totals {
    /// The sum to which each counter belongs.
    keys: Vec<Key>,
    sums: BTreeMap<Key, Sum>,
}

impl Totals {
    /// Takes in a counter of the part at that position in `plan`.
    pub fn add(&mut self, plan: &Plan, part: usize, site: Site) {
        let key = Key { cpu: site.cpu.filter(|_| site.task.is_none()), part };
        self.keys.push(key);
        let sum = self.sums.entry(key).or_default();
        let part = &plan.parts[part];
        sum.is_software = part.source.is_software();
        if sum.is_software || site.task.is_none() {
            return;
        }
        let clock = |cpu| Clock { site: Site { cpu, ..site }, follow: plan.settings.follow };
        match (&part.scope, site.cpu) {
            (Scope::Cores(cpus), None) => {
                sum.clocks.extend(cpus.iter().copied().map(Some).map(clock))
            }
            (Scope::Cores(_), cpu) => sum.clocks.extend([clock(cpu)]),
            (_, Some(_)) => sum.clocks.extend([clock(None)]),
            (_, None) => {}
        }
    }

    /// Those whose times [`Self::update`] needs.
    pub fn clocks(&self) -> impl Iterator<Item = Clock> {
        self.sums.values().flat_map(|sum| &sum.clocks).copied()
    }

    /// Takes a reading of each counter, in the order in which they were added.
    pub fn update(&mut self, readings: &[Reading], times: &Times) {
        let mut added: BTreeMap<Key, Reading> = BTreeMap::new();
        for (&key, reading) in self.keys.iter().zip(readings) {
            let all = added.entry(key).or_default();
            all.value += reading.value;
            all.enabled += reading.enabled;
            all.running += reading.running;
        }
        for (key, sum) in &mut self.sums {
            let mut all = added.remove(key).unwrap_or_default();
            if sum.is_software {
                all.enabled = all.running;
            } else if !sum.clocks.is_empty() {
                let time: u64 = sum.clocks.iter().filter_map(|clock| times.get(clock)).sum();
                let waited = time.saturating_sub(all.running);
                let newly = waited.saturating_sub(sum.waited);
                if newly > time.saturating_sub(sum.time) / TOLERANCE {
                    sum.missed += newly;
                }
                sum.time = time;
                sum.waited = sum.waited.max(waited);
                all.enabled = all.running + sum.missed;
            }
            sum.scaled.update(all);
        }
    }

    /// The count of each CPU in order, or with `None` that of all targets.
    pub fn by_cpu(&self) -> BTreeMap<Option<u32>, Scaled> {
        let mut counts: BTreeMap<_, Scaled> = BTreeMap::new();
        for (key, sum) in &self.sums {
            counts.entry(key.cpu).or_default().add(&sum.scaled);
        }
        counts
    }

    pub fn whole(&self) -> Scaled {
        let mut whole = Scaled::default();
        for sum in self.sums.values() {
            whole.add(&sum.scaled);
        }
        whole
    }
}
