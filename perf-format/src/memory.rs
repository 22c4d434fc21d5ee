//! What a sample tells of an access to memory.

use crate::attributes::{Layout, has};
use crate::fields::Fields;
use crate::sample::Sample;

/// What its counter's [`Layout`] lacks, or the kernel left at 0, is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The virtual address of the data.
    pub address: Option<u64>,
    /// Its physical address.
    pub physical_address: Option<u64>,
    /// The latency, mostly in cycles.
    pub weight: Option<u64>,
    /// A `perf_mem_data_src`, whose bits lie alike in both byte orders.
    pub source: Option<u64>,
}

impl Layout {
    /// Whether its samples may tell of accesses to memory.
    pub fn has_accesses(&self) -> bool {
        self.fields & (has::ADDR | has::DATA_SRC) != 0
    }

    /// `sample` must be of a counter with this layout.
    pub fn memory(&self, sample: &Sample<'_>) -> Memory {
        let (address, mut rest) = sample.memory;
        let word = |rest: &mut Fields<'_>, fields: u64| {
            (self.fields & fields != 0).then(|| rest.u64()).flatten()
        };
        let weight = word(&mut rest, has::WEIGHT | has::WEIGHT_STRUCT);
        let weight = weight.map(|own| if self.has(has::WEIGHT) { own } else { own & 0xffff_ffff });
        let source = word(&mut rest, has::DATA_SRC);
        word(&mut rest, has::TRANSACTION);
        let has_registers = word(&mut rest, has::REGS_INTR).is_some_and(|abi| abi != 0);
        let registers = if has_registers { self.interrupt_registers.count_ones() } else { 0 };
        let physical = rest.words(registers.into()).and_then(|_| word(&mut rest, has::PHYS_ADDR));
        let [address, physical_address, weight, source] =
            [address, physical, weight, source].map(|own| own.filter(|&value| value != 0));
        Memory { address, physical_address, weight, source }
    }
}
