//! Counts one thread's samples by stack, without naming anything. This is the hot loop.
//!
//! A sample's callers are looked up by a hash of their raw bytes in a cache of fixed size. The
//! slot also remembers the last function sampled under them, so most samples touch nothing else.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::chains::Chains;
use super::place::{LeafRange, Place};
use super::query::Query;
use super::shared::{Chain, Counts, GroupKey, RowKey, Shared};
use super::waits::Piece;
use crate::history::{Chunk, Context, LoggedImageId, Mapping, Sample};
use crate::input::StackEnd;

/// All workers' caches together, and the rows that they hold before passing them on.
const CACHE_BYTES: usize = 32 << 20;
const HELD_ROWS: usize = 400_000;
/// The samples whose slots are fetched from memory at once.
const BATCH: usize = 32;

/// The sizes of a worker's own tables.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// A power of two.
    pub slots: usize,
    pub rows: usize,
}

impl Capacity {
    pub fn new(log_size: u64, workers: usize) -> Self {
        let allowed = (CACHE_BYTES / size_of::<Slot>() / workers).clamp(256, 1 << 18);
        Self {
            slots: 1 << (log_size / 1024).clamp(256, allowed as u64).ilog2(),
            rows: (HELD_ROWS / workers).clamp(1000, 100_000),
        }
    }
}

/// One cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Slot {
    hash: u128,
    /// The run-time addresses of the leaves that have `leaf`.
    leaf_start: u64,
    leaf_length: u32,
    is_exact: bool,
    chain: u32,
    leaf: u32,
    group: u32,
    /// So many samples of this weight have not been added to their row yet.
    pending: u64,
    weight: u64,
}

impl Slot {
    #[inline]
    fn key(&self, offset: u32) -> RowKey {
        RowKey { chain: self.chain, leaf: self.leaf, offset, group: self.group }
    }
}

/// One sample by itself.
#[derive(Clone, Copy, Debug)]
pub struct KeptSample {
    pub key: RowKey,
    pub weight: u64,
    pub nanoseconds: u64,
    pub length: u64,
    pub offset: u64,
}

/// What a worker has found, besides what it has put in the shared tables.
#[derive(Clone, Debug, Default)]
pub struct Counted {
    /// Those that it was the first to meet.
    pub chains: Chains,
    /// Unmapped samples just past the end of an image's code.
    pub overruns: HashMap<LoggedImageId, u64>,
    /// Those of each chunk, if the query keeps them.
    pub samples: Vec<Vec<KeptSample>>,
}

pub struct Counter<'a> {
    query: &'a Query,
    shared: &'a Shared,
    /// By event; empty if the query takes every sample.
    takes_event: Vec<bool>,
    counted: Counted,
    cache: Vec<Slot>,
    rows: HashMap<RowKey, Counts>,
    most_rows: usize,
    kept: Vec<KeptSample>,
    place_numbers: HashMap<Place, u32>,
    leaf_numbers: HashMap<Place, u32>,
    /// By the numbers of the leaves.
    leaf_ranges: HashMap<u32, LeafRange>,
    group_numbers: HashMap<GroupKey, u32>,
    last_group: Option<(GroupKey, u32)>,
    scratch: Vec<[u8; 16]>,
    numbered: Vec<u32>,
}

impl<'a> Counter<'a> {
    pub fn new(
        query: &'a Query,
        shared: &'a Shared,
        context: &Context,
        capacity: Capacity,
    ) -> Self {
        let mut takes_event: Vec<_> =
            context.events.list.iter().map(|event| query.needs_event(event)).collect();
        if query.selection.is_empty() && !takes_event.contains(&false) {
            takes_event.clear();
        }
        Self {
            query,
            shared,
            takes_event,
            counted: Counted::default(),
            cache: vec![Slot::default(); if query.needs_stacks() { capacity.slots } else { 0 }],
            rows: HashMap::default(),
            most_rows: capacity.rows,
            kept: Vec::new(),
            place_numbers: HashMap::default(),
            leaf_numbers: HashMap::default(),
            leaf_ranges: HashMap::default(),
            group_numbers: HashMap::default(),
            last_group: None,
            scratch: Vec::new(),
            numbered: Vec::new(),
        }
    }

    pub fn add_chunk(&mut self, chunk: Chunk<'_>) {
        let (mut batch, takes_wakers) = (Vec::with_capacity(BATCH), self.query.takes_wakers);
        chunk.for_each_sample(
            #[inline(always)]
            |sample| {
                if sample.raw.wait.is_some() || takes_wakers {
                    self.add_batch(&mut batch);
                    return self.add_wait(sample);
                }
                batch.push(*sample);
                if batch.len() == BATCH {
                    self.add_batch(&mut batch);
                }
            },
        );
        self.add_batch(&mut batch);
        if !self.kept.is_empty() {
            self.counted.samples.push(self.kept.clone());
            self.kept.clear();
        }
    }

    /// A hash of the callers' bytes and of the mappings that they meet. With 128 seeded bits, two
    /// stacks collide less often than memory fails. It is never 0.
    #[inline]
    fn raw_hash(&self, sample: &Sample<'_>) -> u128 {
        let user_version = match sample.may_reach_user_code() {
            true => sample.process.version ^ sample.code_version() << 32,
            false => 0,
        };
        let mappings = u128::from(user_version) << 64 | u128::from(sample.kernel.version);
        let meaning =
            mappings << 3 | (sample.raw.end as u128) << 1 | u128::from(sample.is_kernel());
        let spread = meaning.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        let bytes = sample.raw.callers.bytes();
        (xxh3_128_with_seed(bytes, self.shared.seed) ^ spread ^ spread >> 80) | 1 << 127
    }

    #[inline(never)]
    fn add_batch(&mut self, batch: &mut Vec<Sample<'_>>) {
        if !self.takes_event.is_empty() {
            batch.retain(|sample| self.takes(sample));
        }
        if self.cache.is_empty() {
            for sample in &*batch {
                let key = RowKey { group: self.group_of(sample), ..RowKey::default() };
                self.add_to_row(key, Counts::of(1, sample.period));
                self.keep(key, sample);
            }
        } else {
            let mut hashes = [0; BATCH];
            for (hash, sample) in hashes.iter_mut().zip(&*batch) {
                *hash = self.raw_hash(sample);
            }
            // These reads overlap, which those in the loop below are too far apart to do.
            let touched = hashes.iter().map(|&hash| self.cache[self.index_of(hash)].leaf);
            std::hint::black_box(touched.fold(0, u32::wrapping_add));
            for (sample, hash) in batch.iter().zip(hashes) {
                self.add(sample, hash);
            }
        }
        batch.clear();
    }

    #[inline]
    fn takes(&self, sample: &Sample<'_>) -> bool {
        self.takes_event.is_empty()
            || self.takes_event[sample.event.0] && self.query.selection.takes(sample)
    }

    /// A wait may lie in several columns, and partly outside the times that are chosen.
    #[inline(never)]
    fn add_wait(&mut self, wait: &Sample<'_>) {
        if self.query.takes_wakers {
            return self.add_batch(&mut Vec::from_iter(wait.waker()));
        } else if !self.takes(wait) {
            return;
        }
        let mut key = RowKey::default();
        if !self.cache.is_empty() {
            let hash = self.raw_hash(wait);
            self.refill(wait, hash);
            let slot = &self.cache[self.index_of(hash)];
            let leaf = wait.context.conventions.clean(wait.raw.leaf.unwrap_or(0));
            key =
                slot.key(if slot.is_exact { leaf.wrapping_sub(slot.leaf_start) as u32 } else { 0 });
        }
        let (axis, group) = (self.query.split.time, GroupKey::of(wait, &self.query.split));
        let pieces = self.query.selection.pieces_of(wait, axis);
        let weight = pieces.iter().map(|piece| piece.weight).sum();
        for (index, Piece { seconds, weight: own }) in pieces.into_iter().enumerate() {
            let bucket = axis.map_or(0, |axis| axis.column(seconds.start.midpoint(seconds.end)));
            let group = GroupKey { bucket: bucket as u32, ..group };
            key.group = self.shared.groups.number(group, &mut self.group_numbers);
            self.add_to_row(key, Counts { samples: (index == 0).into(), ..Counts::of(1, own) });
            if index == 0 && self.query.keeps_samples {
                let whole = u128::from(wait.raw.wait.map_or(0, |wait| wait.length));
                let length = (whole * u128::from(weight)).div_ceil(wait.period.into()) as u64;
                let (nanoseconds, offset) = ((seconds.start * 1e9) as u64, wait.raw.offset);
                self.kept.push(KeptSample { key, weight, nanoseconds, length, offset });
            }
        }
    }

    #[inline]
    fn index_of(&self, hash: u128) -> usize {
        hash as usize & (self.cache.len() - 1)
    }

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, hash: u128) {
        let (group, index) = (self.group_of(sample), self.index_of(hash));
        let leaf = sample.raw.leaf.map(|leaf| sample.context.conventions.clean(leaf));
        let old = &self.cache[index];
        let has_same_leaf =
            leaf.is_some_and(|leaf| leaf.wrapping_sub(old.leaf_start) < old.leaf_length.into());
        if old.hash != hash || !has_same_leaf {
            self.refill(sample, hash);
        }
        if self.cache[index].group != group || self.cache[index].weight != sample.period {
            self.flush(index);
            self.cache[index].group = group;
            self.cache[index].weight = sample.period;
        }
        let slot = &mut self.cache[index];
        if slot.is_exact {
            let key = slot.key(leaf.unwrap_or(0).wrapping_sub(slot.leaf_start) as u32);
            self.add_to_row(key, Counts::of(1, sample.period));
            self.keep(key, sample);
        } else {
            slot.pending += 1;
            let key = slot.key(0);
            self.keep(key, sample);
        }
    }

    #[inline]
    fn keep(&mut self, key: RowKey, sample: &Sample<'_>) {
        if self.query.keeps_samples {
            let nanoseconds = sample.context.facts.nanoseconds(sample.raw.stamp).unwrap_or(0);
            let (weight, offset) = (sample.period, sample.raw.offset);
            self.kept.push(KeptSample { key, weight, nanoseconds, length: 0, offset });
        }
    }

    #[inline(always)]
    fn group_of(&mut self, sample: &Sample<'_>) -> u32 {
        let key = GroupKey::of(sample, &self.query.split);
        match self.last_group {
            Some((last, number)) if last == key => number,
            _ => {
                let number = self.shared.groups.number(key, &mut self.group_numbers);
                self.last_group = Some((key, number));
                number
            }
        }
    }

    /// Empties the slot of `hash`, and makes it `sample`'s.
    #[inline(never)]
    fn refill(&mut self, sample: &Sample<'_>, hash: u128) {
        let index = self.index_of(hash);
        self.flush(index);
        let (address, mapping) = sample.leaf();
        let (leaf, pc) = (Place::from(address), address.logged.instruction().0);
        if let Some(image) = sample.overrun(address) {
            *self.counted.overruns.entry(image).or_default() += 1;
        }
        let old = self.cache[index];
        let (chain, range) = if old.hash == hash {
            let (number, range) = self.find_leaf(leaf, sample.context);
            (Chain { id: old.chain, leaf: number }, range)
        } else {
            self.find_chain(sample, leaf, mapping)
        };
        let leaf_start = pc.wrapping_sub(range.offset_of(leaf).unwrap_or(0).into());
        // Beyond its mapping, an address would be another image's.
        let is_inside = |mapping: &Mapping| {
            mapping.holds(leaf_start) && mapping.end - leaf_start >= range.length.into()
        };
        self.cache[index] = Slot {
            hash,
            leaf_start,
            leaf_length: if mapping.is_none_or(is_inside) { range.length } else { 0 },
            is_exact: range.is_exact,
            chain: chain.id,
            leaf: chain.leaf,
            pending: 0,
            ..old
        };
    }

    /// `near` is the leaf's mapping.
    fn find_chain<'s>(
        &mut self,
        sample: &Sample<'s>,
        leaf: Place,
        near: Option<&'s Mapping>,
    ) -> (Chain, LeafRange) {
        self.scratch.clear();
        sample.for_each_caller(near, |address| self.scratch.push(Place::from(address).to_bytes()));
        let shared = self.shared;
        let hash = xxh3_128_with_seed(self.scratch.as_flattened(), shared.seed);
        shared.chain(hash ^ sample.raw.end as u128, |chain, is_new| {
            if is_new {
                self.store_chain(chain.id, sample.raw.end);
            }
            let known =
                self.leaf_ranges.get(&chain.leaf).filter(|own| own.offset_of(leaf).is_some());
            let range;
            (chain.leaf, range) = match known {
                Some(&range) => (chain.leaf, range),
                None => self.find_leaf(leaf, sample.context),
            };
            (*chain, range)
        })
    }

    fn store_chain(&mut self, id: u32, end: StackEnd) {
        let number =
            |&bytes| self.shared.callers.number(Place::from_bytes(bytes), &mut self.place_numbers);
        self.numbered.clear();
        self.numbered.extend(self.scratch.iter().map(number));
        self.counted.chains.push(id, &self.numbered, end);
    }

    /// The range of a leaf, after its number.
    fn find_leaf(&mut self, leaf: Place, context: &Context) -> (u32, LeafRange) {
        let range = LeafRange::around(leaf, context, self.query);
        let number = self.shared.leaves.number(range.first, &mut self.leaf_numbers);
        self.leaf_ranges.insert(number, range);
        (number, range)
    }

    #[inline]
    fn flush(&mut self, index: usize) {
        let slot = &mut self.cache[index];
        if slot.pending > 0 {
            let counts = Counts::of(std::mem::take(&mut slot.pending), slot.weight);
            let key = slot.key(0);
            self.add_to_row(key, counts);
        }
    }

    #[inline]
    fn add_to_row(&mut self, key: RowKey, counts: Counts) {
        self.rows.entry(key).or_default().add(counts);
        if self.rows.len() >= self.most_rows {
            self.shared.add_rows(self.rows.drain());
        }
    }

    pub fn finish(mut self) -> Counted {
        for index in 0..self.cache.len() {
            self.flush(index);
        }
        self.shared.add_rows(self.rows.drain());
        self.counted
    }
}
