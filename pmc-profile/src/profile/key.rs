//! What makes two samples the same for a query, before anything is named.

use std::ops::Range;

use pmc_image::{CodeAddress, ElfAddress};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::Query;
use crate::history::NameId;
use crate::mend::Marked;
use crate::{Code, EventId, ImageId, Location, Sample};

/// A stack entry that means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// What lay there.
    pub code: Code,
    /// Whether it stands for a return address, which lies one byte further on.
    pub is_return: bool,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
}

impl From<Location> for Place {
    #[inline]
    fn from(Location { address, code, is_kernel }: Location) -> Self {
        let is_return = matches!(address, CodeAddress::Return(_)) && code != Code::Unmapped;
        Self { code, is_return, is_kernel }
    }
}

impl Place {
    /// [`Code::Gap`] or [`Code::Cut`].
    pub(crate) fn mark(code: Code) -> Self {
        Self { code, is_return: false, is_kernel: false }
    }

    #[inline]
    pub(crate) fn bytes(self) -> [u8; 16] {
        let (tag, image, address) = match self.code {
            Code::Unmapped => (0, 0, 0),
            Code::At(image, address) => (1, image.0, address.0),
            Code::AtOffset(image, offset) => (2, image.0, offset),
            Code::Gap => (3, 0, 0),
            Code::Cut => (4, 0, 0),
        };
        let flags = tag << 2 | u128::from(self.is_return) << 1 | u128::from(self.is_kernel);
        (flags << 96 | u128::from(image) << 64 | u128::from(address)).to_le_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_le_bytes(bytes);
        let (flags, image, address) = (bits >> 96, ImageId((bits >> 64) as u32), bits as u64);
        let code = match flags >> 2 {
            0 => Code::Unmapped,
            1 => Code::At(image, ElfAddress(address)),
            2 => Code::AtOffset(image, address),
            3 => Code::Gap,
            _ => Code::Cut,
        };
        Self { code, is_return: flags & 2 != 0, is_kernel: flags & 1 != 0 }
    }
}

/// The leaves that a query does not tell apart until it reads DWARF, if it does.
pub struct Stretch {
    /// The first of them.
    pub place: Place,
    /// Their number; 0 for a leaf outside any mapping.
    pub length: u32,
    /// Whether each of them is to be named by itself.
    pub is_exact: bool,
}

impl Stretch {
    pub fn around(place: Place, sample: &Sample<'_>, query: &Query) -> Self {
        let single = Self { place, length: (place.code != Code::Unmapped).into(), is_exact: false };
        let Code::At(id, address) = place.code else { return single };
        let image = &sample.context.images[id].image;
        let (Some(_), Range { mut start, mut end }) = image.function_at(address) else {
            return single;
        };
        // Whether the function had a frame decides what the next address of a chain is.
        if !place.is_kernel && !sample.context.conventions.is_unwound {
            let same = image.frame_at(address).1;
            start = start.max(same.start);
            end = end.min(same.end);
        }
        let Ok(length) = u32::try_from(end.0 - start.0) else { return single };
        let is_exact =
            query.detail == super::Detail::Address || query.needs_dwarf() && image.has_dwarf();
        Self { place: Place { code: Code::At(id, start), ..place }, length, is_exact }
    }

    /// How far into it `leaf` lies, if it does.
    #[inline]
    pub fn offset_of(&self, leaf: Place) -> Option<u32> {
        let offset = match (self.place.code, leaf.code) {
            (Code::At(own, start), Code::At(image, at)) if own == image => {
                at.0.wrapping_sub(start.0)
            }
            (own, other) if own == other => 0,
            _ => return None,
        };
        (offset < self.length.into() && leaf.is_kernel == self.place.is_kernel)
            .then_some(offset as u32)
    }
}

impl Place {
    pub(crate) fn plus(self, offset: u32) -> Self {
        match self.code {
            Code::At(image, at) => {
                Self { code: Code::At(image, ElfAddress(at.0.wrapping_add(offset.into()))), ..self }
            }
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct GroupKey {
    pub event: EventId,
    pub process: Option<(i32, NameId)>,
    pub thread: Option<(u32, NameId)>,
    pub cpu: Option<u16>,
    pub label_set: u64,
    pub in_idle_thread: bool,
    pub marked: Marked,
}

impl GroupKey {
    #[inline]
    pub fn of(sample: &Sample<'_>, query: &Query) -> Self {
        let record = sample.record();
        Self {
            event: sample.event,
            process: query.by_process.then_some((record.pid, sample.process.name)),
            thread: query.by_thread.then(|| (record.tid, sample.thread_name_id())),
            cpu: query.by_cpu.then_some(record.cpu()),
            label_set: if query.by_labels { sample.label_set } else { 0 },
            in_idle_thread: sample.process.is_idle,
            marked: Marked::of(sample),
        }
    }
}

/// A hash of the callers' bytes and of the mappings that they meet. With 128 seeded bits, two
/// stacks collide less often than memory fails. It is never 0.
#[inline]
pub fn raw_hash(sample: &Sample<'_>, seed: u64) -> u128 {
    let user_version = if sample.may_reach_user_code() { sample.process.version } else { 0 };
    let mappings =
        (user_version << 32 ^ sample.kernel.version) << 1 | u64::from(sample.is_kernel());
    let bytes = sample.taken.callers.logged_bytes().unwrap_or_default();
    let spread = u128::from(mappings).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    (xxh3_128_with_seed(bytes, seed) ^ spread.rotate_left(64)) | 1 << 127
}

pub fn random_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::RandomState::default(), 0)
}
