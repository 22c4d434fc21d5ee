//! Adds up accesses.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pmc_profile::{AccessKind, Level, Misses};

use super::gather::Seen;

/// Each kind of miss in JSON and in a heading.
pub const MISSES: [(&str, &str); 6] = [
    ("op_cache_misses", "OC"),
    ("l1_misses", "L1"),
    ("l2_misses", "L2"),
    ("l3_misses", "L3"),
    ("l1_tlb_misses", "TLB1"),
    ("l2_tlb_misses", "TLB2"),
];

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub samples: u64,
    pub loads: u64,
    pub stores: u64,
    /// The samples that tell their latency, and its sum.
    pub timed: u64,
    pub cycles: u64,
    /// Those that took a cache line which another core had changed.
    pub contended: u64,
    pub misses: [u64; MISSES.len()],
    /// The cycles and the samples of each.
    pub levels: BTreeMap<Level, (u64, u64)>,
    /// The input and the offset of the last sample, which may be both a load and a store.
    last: Option<(usize, u64)>,
}

impl Tally {
    pub fn add(&mut self, seen: &Seen<'_>) {
        let access = &seen.sampled.access;
        self.loads += u64::from(access.kind == AccessKind::Load);
        self.stores += u64::from(access.kind == AccessKind::Store);
        let sample = (seen.input, seen.sampled.offset);
        if self.last.replace(sample) == Some(sample) {
            return;
        }
        let cycles = u64::from(access.latency.unwrap_or(0));
        self.samples += 1;
        self.timed += u64::from(access.latency.is_some());
        self.cycles += cycles;
        self.contended += u64::from(access.is_contended);
        let Misses { op_cache, l1, l2, l3, l1_tlb, l2_tlb } = access.misses;
        for (sum, is_miss) in self.misses.iter_mut().zip([op_cache, l1, l2, l3, l1_tlb, l2_tlb]) {
            *sum += u64::from(is_miss);
        }
        let level = self.levels.entry(access.level).or_default();
        *level = (level.0 + cycles, level.1 + 1);
    }

    /// Those that cost most come first.
    pub fn rank(&self) -> Reverse<(u64, u64)> {
        Reverse((self.cycles, self.samples))
    }

    /// The level that took most of its cycles, or else of its samples.
    pub fn chief_level(&self) -> Level {
        self.levels.iter().max_by_key(|own| own.1).map(|own| *own.0).unwrap_or_default()
    }
}
