//! Counts one thread's samples by stack, without naming anything. This is the hot loop.
//!
//! A sample's callers are looked up by a hash of their raw bytes in a cache of fixed size. The
//! slot also remembers the last function sampled under them, so most samples touch nothing else.

use std::hash::BuildHasher;

use foldhash::HashMap;
use pmc_image::{CodeAddress, ElfAddress};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{Detail, Query};
use crate::history::{Basis, NameId};
use crate::{Code, EventId, ImageId, IndexMap, IndexSet, Location, Sample};

/// All workers' caches together.
const CACHE_BYTES: usize = 64 << 20;
/// An unmapped sample this close after a mapping may be in a longer build of its file.
const NEAR: u64 = 16 << 20;

/// A stack entry that means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub code: Code,
    pub is_return: bool,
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
    #[inline]
    fn bytes(self) -> [u8; 16] {
        let (tag, image, address) = match self.code {
            Code::Unmapped => (0, 0, 0),
            Code::At(image, address) => (1, image.0, address.0),
            Code::AtOffset(image, offset) => (2, image.0, offset),
        };
        let flags = tag << 2 | u128::from(self.is_return) << 1 | u128::from(self.is_kernel);
        (flags << 96 | u128::from(image) << 64 | u128::from(address)).to_le_bytes()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupKey {
    pub event: EventId,
    pub process: Option<(i32, NameId)>,
    pub thread: Option<(u32, NameId)>,
    pub cpu: Option<u16>,
    pub in_idle_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowKey {
    pub group: u32,
    /// A position in `chain_ends`.
    pub callers: u32,
    /// A position in `places`; [`NO_LEAF`] if stacks were not asked for.
    pub leaf: u32,
}

pub const NO_LEAF: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub samples: u64,
    pub weight: u64,
}

impl std::ops::AddAssign for Counts {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.samples += more.samples;
        self.weight = self.weight.saturating_add(more.weight);
    }
}

/// One cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Slot {
    /// Of the callers' bytes and the mappings that they meet. With 128 seeded bits, two stacks
    /// collide less often than memory fails.
    hash: u128,
    /// The run-time addresses of leaves that belong to `row`.
    leaf_start: u64,
    leaf_length: u32,
    callers: u32,
    group: u32,
    row: u32,
    /// Not yet added to `row`.
    pending: Counts,
}

pub fn cache_slots(log_size: u64, workers: usize) -> usize {
    let allowed = (CACHE_BYTES / size_of::<Slot>() / workers).min(1 << 18);
    1 << ((log_size / 1024).clamp(256, allowed.max(256) as u64)).ilog2()
}

/// What one worker has counted.
#[derive(Default)]
pub struct Counted {
    pub groups: IndexSet<GroupKey>,
    pub places: IndexSet<Place>,
    /// Chains of callers, innermost first, back to back, and where each ends.
    pub chains: Vec<u32>,
    pub chain_ends: Vec<usize>,
    pub rows: IndexMap<RowKey, Counts>,
    /// Indexed by the number of callers.
    pub depths: Vec<u64>,
    pub cut: u64,
    /// Unmapped samples just past the end of an image's code.
    pub overruns: HashMap<ImageId, u64>,
}

pub struct Counter<'q> {
    query: &'q Query,
    counted: Counted,
    cache: Vec<Slot>,
    seed: u64,
    last_group: Option<(GroupKey, u32)>,
    chain_ids: HashMap<u128, u32>,
    scratch: Vec<[u8; 16]>,
}

impl<'q> Counter<'q> {
    pub fn new(query: &'q Query, cache_slots: usize) -> Self {
        let cache_slots = if query.detail == Detail::NoStacks { 0 } else { cache_slots };
        Self {
            query,
            counted: Counted::default(),
            cache: vec![Slot::default(); cache_slots],
            seed: foldhash::quality::RandomState::default().hash_one(0),
            last_group: None,
            chain_ids: HashMap::default(),
            scratch: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, sample: &Sample<'_>) {
        if !self.query.selection.takes(sample) {
            return;
        }
        let (group, counts) = (self.group_of(sample), Counts { samples: 1, weight: sample.period });
        self.note_depth(sample);
        if self.query.detail == Detail::NoStacks {
            *self.counted.rows.entry(RowKey { group, callers: 0, leaf: NO_LEAF }).or_default() +=
                counts;
            return;
        }
        let hash = self.raw_hash(sample);
        let index = hash as usize & (self.cache.len() - 1);
        let slot = &mut self.cache[index];
        let has_same_leaf = (sample.taken.leaf)
            .is_some_and(|leaf| leaf.wrapping_sub(slot.leaf_start) < slot.leaf_length.into());
        if slot.hash == hash && slot.group == group && has_same_leaf {
            slot.pending += counts;
        } else {
            let old = *slot;
            self.cache[index] =
                Slot { hash, pending: counts, ..self.resolve(sample, group, &old, hash) };
        }
    }

    #[inline]
    fn group_of(&mut self, sample: &Sample<'_>) -> u32 {
        let (query, record) = (self.query, sample.record());
        let key = GroupKey {
            event: sample.event,
            process: query.by_process.then_some((record.pid, sample.process.name)),
            thread: query.by_thread.then(|| (record.tid, sample.thread_name_id())),
            cpu: query.by_cpu.then_some(record.cpu()),
            in_idle_thread: sample.process.is_idle,
        };
        match self.last_group {
            Some((last, id)) if last == key => id,
            _ => self.last_group.insert((key, self.counted.groups.insert_full(key).0 as u32)).1,
        }
    }

    #[inline]
    fn note_depth(&mut self, sample: &Sample<'_>) {
        let (depths, callers) = (&mut self.counted.depths, sample.taken.callers.len());
        if depths.len() <= callers {
            depths.resize(callers + 1, 0);
        }
        depths[callers] += 1;
        self.counted.cut += u64::from(sample.is_cut);
    }

    #[inline]
    fn raw_hash(&self, sample: &Sample<'_>) -> u128 {
        let user_version = if sample.may_reach_user_code() { sample.process.version } else { 0 };
        let mappings =
            (user_version << 32 ^ sample.kernel.version) << 1 | u64::from(sample.is_kernel());
        let bytes = sample.taken.callers.logged_bytes().unwrap_or_default();
        // The lowest bits choose the slot; the highest keeps the hash apart from an empty one.
        let spread = u128::from(mappings).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        (xxh3_128_with_seed(bytes, self.seed) ^ spread.rotate_left(64)) | 1 << 127
    }

    /// Empties a slot, and returns its new content for `sample`.
    #[inline(never)]
    fn resolve(&mut self, sample: &Sample<'_>, group: u32, old: &Slot, hash: u128) -> Slot {
        self.flush(old);
        let callers = if old.hash == hash { old.callers } else { self.chain_of(sample) };
        let (place, same) = self.leaf_of(sample);
        let leaf = self.counted.places.insert_full(place).0 as u32;
        let entry = self.counted.rows.entry(RowKey { group, callers, leaf });
        let row = entry.index() as u32;
        entry.or_default();
        let leaf_length = same.end.saturating_sub(same.start).min(u32::MAX.into()) as u32;
        Slot { leaf_start: same.start, leaf_length, callers, group, row, ..Slot::default() }
    }

    fn flush(&mut self, slot: &Slot) {
        if slot.pending.samples > 0 {
            self.counted.rows[slot.row as usize] += slot.pending;
        }
    }

    fn chain_of(&mut self, sample: &Sample<'_>) -> u32 {
        self.scratch.clear();
        self.scratch.extend(sample.callers().map(|location| Place::from(location).bytes()));
        let hash = xxh3_128_with_seed(self.scratch.as_flattened(), self.seed);
        let Counted { places, chains, chain_ends, .. } = &mut self.counted;
        *self.chain_ids.entry(hash).or_insert_with(|| {
            chains
                .extend(sample.callers().map(|caller| places.insert_full(caller.into()).0 as u32));
            chain_ends.push(chains.len());
            chain_ends.len() as u32 - 1
        })
    }

    /// The leaf as coarsely as the query allows, and the run-time addresses that give the same.
    fn leaf_of(&mut self, sample: &Sample<'_>) -> (Place, std::ops::Range<u64>) {
        let (location, mapping) = sample.leaf();
        let (place, pc) = (Place::from(location), location.address.instruction().0);
        let exact = sample.taken.leaf.map_or(0..0, |leaf| leaf..leaf.saturating_add(1));
        let (Code::At(id, address), Some(mapping)) = (place.code, mapping) else {
            if place.code == Code::Unmapped {
                self.note_overrun(sample, pc);
                return (place, 0..0);
            }
            return (place, exact);
        };
        let image = &sample.context.images[id].image;
        if self.query.detail != Detail::Function || !self.query.no_inline && image.has_dwarf() {
            return (place, exact);
        }
        let (Some(_), same) = image.function_at(address) else { return (place, exact) };
        let start = pc.saturating_sub(address.0 - same.start.0).max(mapping.start);
        let end = pc.saturating_add(same.end.0.saturating_sub(address.0)).min(mapping.end);
        (Place { code: Code::At(id, ElfAddress(same.start.0)), ..place }, start..end)
    }

    fn note_overrun(&mut self, sample: &Sample<'_>, pc: u64) {
        let state = if sample.is_kernel() { sample.kernel } else { sample.process };
        let before = state.space.at_or_before(pc).filter(|mapping| mapping.basis == Basis::Elf);
        if let Some(mapping) = before.filter(|mapping| pc.wrapping_sub(mapping.end) < NEAR) {
            *self.counted.overruns.entry(mapping.image).or_default() += 1;
        }
    }

    pub fn finish(mut self) -> Counted {
        std::mem::take(&mut self.cache).iter().for_each(|slot| self.flush(slot));
        self.counted
    }
}
