//! The payloads of multipart samples (driver 10.1 and later).

use crate::{CallChain, Words};

/// One payload of a multipart sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part<'a> {
    /// An instruction fetch, sampled by AMD's IBS.
    IbsFetch(IbsFetch<'a>),
    /// A micro-operation, sampled by AMD's IBS.
    IbsOp(IbsOp<'a>),
    /// Any other payload: its type, and its words.
    Other(u8, Words<'a>),
}

impl<'a> CallChain<'a> {
    /// The payloads, in order; none unless [`Self::is_multipart`]. A payload that the record is
    /// too short for has only the words that are there.
    pub fn parts(&self) -> impl Iterator<Item = Part<'a>> + use<'a> {
        let parts = if self.is_multipart() { self.split_parts().0 } else { [None; 4] };
        parts.into_iter().flatten()
    }

    pub(crate) fn split_parts(&self) -> ([Option<Part<'a>>; 4], Words<'a>) {
        let mut parts = [None; 4];
        let Some((descriptors, mut rest)) = self.words.split_descriptors() else {
            return (parts, self.words.split_at(0).0);
        };
        for (part, &[kind, length]) in parts.iter_mut().zip(descriptors.as_chunks().0) {
            // Type 0 ends the list, and so does 1, which stands for the addresses.
            if kind <= 1 {
                break;
            }
            let payload;
            (payload, rest) = rest.split_at(length.into());
            *part = Some(match kind {
                2 => Part::IbsFetch(IbsFetch(payload)),
                3 => Part::IbsOp(IbsOp(payload)),
                _ => Part::Other(kind, payload),
            });
        }
        (parts, rest)
    }
}

fn bit(words: Words<'_>, word: usize, bit: u32) -> bool {
    words.get(word).is_some_and(|value| value >> bit & 1 != 0)
}

/// The IBS fetch registers: control, extended control, linear address, physical address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IbsFetch<'a>(Words<'a>);

impl<'a> IbsFetch<'a> {
    /// The registers as logged.
    pub fn registers(&self) -> Words<'a> {
        self.0
    }

    /// The address fetched, if the sample is marked valid.
    pub fn address(&self) -> Option<u64> {
        self.0.get(2).filter(|_| bit(self.0, 0, 49))
    }

    /// The cycles that the fetch took.
    pub fn latency(&self) -> Option<u16> {
        self.0.get(0).map(|control| (control >> 32) as u16)
    }

    /// Whether it missed the instruction cache.
    pub fn cache_miss(&self) -> bool {
        bit(self.0, 0, 51)
    }

    /// Whether it missed the first-level TLB.
    pub fn tlb_miss(&self) -> bool {
        bit(self.0, 0, 55)
    }

    /// Whether it missed the second-level TLB.
    pub fn l2_tlb_miss(&self) -> bool {
        bit(self.0, 0, 56)
    }

    /// Whether it missed the second-level cache.
    pub fn l2_miss(&self) -> bool {
        bit(self.0, 0, 58)
    }

    /// Whether it missed the op cache.
    pub fn op_cache_miss(&self) -> bool {
        bit(self.0, 0, 60)
    }

    /// Whether it missed the third-level cache.
    pub fn l3_miss(&self) -> bool {
        bit(self.0, 0, 61)
    }
}

/// The IBS op registers: control, RIP, data, data 2, data 3, the data's linear and physical
/// addresses, branch target, data 4. Kernels log seven or more of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IbsOp<'a>(Words<'a>);

impl<'a> IbsOp<'a> {
    /// The registers as logged.
    pub fn registers(&self) -> Words<'a> {
        self.0
    }

    /// The instruction's exact address, unless it is marked invalid. The sample's first address
    /// is only where the interrupt landed.
    pub fn address(&self) -> Option<u64> {
        self.0.get(1).filter(|_| self.0.len() > 2 && !bit(self.0, 2, 38))
    }

    /// Whether it read memory.
    pub fn is_load(&self) -> bool {
        bit(self.0, 4, 0)
    }

    /// Whether it wrote memory.
    pub fn is_store(&self) -> bool {
        bit(self.0, 4, 1)
    }

    /// Whether it missed the data cache.
    pub fn cache_miss(&self) -> bool {
        bit(self.0, 4, 7)
    }

    /// Whether it missed the first-level TLB.
    pub fn tlb_miss(&self) -> bool {
        bit(self.0, 4, 2)
    }

    /// Whether it missed the second-level TLB.
    pub fn l2_tlb_miss(&self) -> bool {
        bit(self.0, 4, 3)
    }

    /// Whether it missed the second-level cache.
    pub fn l2_miss(&self) -> bool {
        bit(self.0, 4, 20)
    }

    /// The cycles that the miss took.
    pub fn latency(&self) -> Option<u16> {
        self.0.get(4).map(|data3| (data3 >> 32) as u16)
    }

    /// Whether its memory is not cached at all.
    pub fn is_uncached(&self) -> bool {
        bit(self.0, 4, 14)
    }

    /// Whether it joined an earlier miss of its cache line.
    pub fn joined_a_miss(&self) -> bool {
        bit(self.0, 4, 16)
    }

    /// AMD's number for where a load that missed its core's caches got its data; 0 if unknown.
    pub fn data_source(&self) -> u8 {
        self.0.get(3).map_or(0, |data2| (data2 & 7 | data2 >> 3 & 0x18) as u8)
    }

    /// Whether that was on another node.
    pub fn is_remote(&self) -> bool {
        bit(self.0, 3, 4)
    }

    /// Whether the cache that had it held it modified. Zen 3 always says so.
    pub fn was_modified(&self) -> bool {
        !bit(self.0, 3, 5)
    }

    /// For a branch that was taken: its target if that was logged, and whether it was mispredicted.
    pub fn taken_branch(&self) -> Option<(Option<u64>, bool)> {
        let target = self.0.get(7).filter(|&target| target != 0);
        (bit(self.0, 2, 37) && bit(self.0, 2, 35)).then_some((target, bit(self.0, 2, 36)))
    }

    /// The physical address of the data, if it is marked valid.
    pub fn physical_address(&self) -> Option<u64> {
        self.0.get(6).filter(|_| bit(self.0, 4, 18))
    }

    /// The linear address of the data, if it is marked valid.
    pub fn data_address(&self) -> Option<u64> {
        self.0.get(5).filter(|_| bit(self.0, 4, 17))
    }
}
