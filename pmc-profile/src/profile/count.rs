//! Counts one thread's samples by stack, without naming anything. This is the hot loop.
//!
//! A sample's callers are looked up by a hash of their raw bytes in a cache of fixed size. The
//! slot also remembers the last function sampled under them, so most samples touch nothing else.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::Query;
use super::key::{GroupKey, Place, Stretch, random_seed, raw_hash};
use crate::history::{Basis, Mapping};
use crate::{Chunk, Code, ImageId, IndexMap, IndexSet, Sample};

/// All workers' caches together.
const CACHE_BYTES: usize = 64 << 20;
/// The samples whose slots are fetched from memory at once.
const BATCH: usize = 32;
/// An unmapped sample this close after a mapping may be in a longer build of its file.
const NEAR: u64 = 16 << 20;
const LEAST_HITS_TO_JOIN: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowKey {
    pub group: u32,
    /// A position in `chain_ends`.
    pub callers: u32,
    /// A position in `places`; `NO_LEAF` if stacks were not asked for.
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
    hash: u128,
    /// The run-time addresses of leaves that belong to `row`.
    leaf_start: u64,
    leaf_length: u32,
    is_exact: bool,
    callers: u32,
    group: u32,
    row: u32,
    /// Not yet added to `row`.
    pending: Counts,
}

/// A chain of callers, whatever process has it, and the row of the last sample under it.
struct Chain {
    id: u32,
    last: Option<(Stretch, u32, u32)>,
}

pub fn cache_slots(log_size: u64, workers: usize) -> usize {
    let allowed = (CACHE_BYTES / size_of::<Slot>() / workers).min(1 << 18);
    1 << ((log_size / 1024).clamp(256, allowed.max(256) as u64)).ilog2()
}

/// What one worker has counted.
#[derive(Default)]
pub struct Counted {
    pub(super) groups: IndexSet<GroupKey>,
    pub places: Vec<Place>,
    /// Chains of callers, innermost first, back to back, and where each ends.
    pub chains: Vec<u32>,
    pub chain_ends: Vec<usize>,
    pub rows: Vec<(RowKey, Counts)>,
    /// Unmapped samples just past the end of an image's code.
    pub overruns: HashMap<ImageId, u64>,
}

/// Numbers places. Unlike an `IndexSet`, it finds one with a single miss of the processor's cache.
#[derive(Default)]
struct Places(HashMap<u128, u32>);

impl Places {
    #[inline]
    fn id(&mut self, place: [u8; 16]) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(u128::from_le_bytes(place)).or_insert(next)
    }

    fn into_list(self) -> Vec<Place> {
        let mut list = vec![[0; 16]; self.0.len()];
        self.0.into_iter().for_each(|(place, id)| list[id as usize] = place.to_le_bytes());
        list.into_iter().map(Place::from_bytes).collect()
    }
}

pub struct Counter<'q> {
    query: &'q Query,
    counted: Counted,
    places: Places,
    rows: IndexMap<RowKey, Counts>,
    /// Samples that need their exact address: a row and an offset in its function. Sorting these
    /// now and then is several times faster than a table that outgrows the processor's caches.
    hits: Vec<(u64, Counts)>,
    hits_limit: usize,
    cache: Vec<Slot>,
    seed: u64,
    last_group: Option<(GroupKey, u32)>,
    chains: HashMap<u128, Chain>,
    scratch: Vec<[u8; 16]>,
}

impl<'q> Counter<'q> {
    pub fn new(query: &'q Query, cache_slots: usize) -> Self {
        Self {
            query,
            counted: Counted::default(),
            places: Places::default(),
            rows: IndexMap::default(),
            hits: Vec::new(),
            hits_limit: LEAST_HITS_TO_JOIN,
            cache: vec![Slot::default(); if query.needs_stacks() { cache_slots } else { 0 }],
            seed: random_seed(),
            last_group: None,
            chains: HashMap::default(),
            scratch: Vec::new(),
        }
    }

    pub fn add_chunk(&mut self, chunk: Chunk<'_>) {
        let mut batch = Vec::with_capacity(BATCH);
        chunk.for_each_sample(|sample| {
            if !self.query.selection.takes(sample) {
                return;
            }
            if self.cache.is_empty() {
                let key = RowKey { group: self.group_of(sample), callers: 0, leaf: NO_LEAF };
                *self.rows.entry(key).or_default() += Counts { samples: 1, weight: sample.period };
                return;
            }
            batch.push((*sample, raw_hash(sample, self.seed)));
            if batch.len() == BATCH {
                self.add_batch(&mut batch);
            }
        });
        self.add_batch(&mut batch);
        if self.hits.len() > self.hits_limit {
            self.join_hits();
        }
    }

    fn add_batch(&mut self, batch: &mut Vec<(Sample<'_>, u128)>) {
        // These reads overlap, which those in the loop below are too far apart to do.
        let touched = batch.iter().map(|(_, hash)| self.cache[self.index_of(*hash)].row);
        std::hint::black_box(touched.fold(0, u32::wrapping_add));
        batch.iter().for_each(|(sample, hash)| self.add(sample, *hash));
        batch.clear();
    }

    #[inline]
    fn index_of(&self, hash: u128) -> usize {
        hash as usize & (self.cache.len() - 1)
    }

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, hash: u128) {
        let (group, index) = (self.group_of(sample), self.index_of(hash));
        let leaf = sample.taken.leaf.map(|leaf| sample.context.conventions.clean(leaf));
        let old = &self.cache[index];
        let has_same_leaf =
            leaf.is_some_and(|leaf| leaf.wrapping_sub(old.leaf_start) < old.leaf_length.into());
        if old.hash != hash || old.group != group || !has_same_leaf {
            self.refill(sample, group, hash);
        }
        let (slot, counts) = (&mut self.cache[index], Counts { samples: 1, weight: sample.period });
        match leaf {
            Some(leaf) if slot.is_exact => {
                self.hits
                    .push((u64::from(slot.row) << 32 | leaf.wrapping_sub(slot.leaf_start), counts));
            }
            _ => slot.pending += counts,
        }
    }

    #[inline]
    fn group_of(&mut self, sample: &Sample<'_>) -> u32 {
        let key = GroupKey::of(sample, self.query);
        match self.last_group {
            Some((last, id)) if last == key => id,
            _ => self.last_group.insert((key, self.counted.groups.insert_full(key).0 as u32)).1,
        }
    }

    /// Empties the slot of `hash`, and makes it `sample`'s.
    #[inline(never)]
    fn refill(&mut self, sample: &Sample<'_>, group: u32, hash: u128) {
        let index = self.index_of(hash);
        let old = self.cache[index];
        self.flush(&old);
        let (location, mapping) = sample.leaf();
        let (leaf, pc) = (Place::from(location), location.address.instruction().0);
        if leaf.code == Code::Unmapped {
            self.note_overrun(sample, pc);
        }
        let mut own = Chain { id: old.callers, last: None };
        let chain = if old.hash == hash {
            &mut own
        } else {
            let key = self.chain_key(sample, mapping);
            let Counted { chains, chain_ends, .. } = &mut self.counted;
            self.chains.entry(key).or_insert_with(|| {
                chains.extend(self.scratch.iter().map(|&caller| self.places.id(caller)));
                chain_ends.push(chains.len());
                Chain { id: chain_ends.len() as u32 - 1, last: None }
            })
        };
        let callers = chain.id;
        chain.last.take_if(|last| last.1 != group || last.0.offset_of(leaf).is_none());
        let (stretch, _, row) = chain.last.get_or_insert_with(|| {
            let stretch = Stretch::around(leaf, sample, self.query);
            let leaf = self.places.id(stretch.place.bytes());
            let entry = self.rows.entry(RowKey { group, callers, leaf });
            let row = entry.index() as u32;
            entry.or_default();
            (stretch, group, row)
        });
        let leaf_start = pc.wrapping_sub(stretch.offset_of(leaf).unwrap_or(0).into());
        // Beyond its mapping, an address would be another image's.
        let is_inside = |mapping: &Mapping| {
            mapping.holds(leaf_start) && mapping.end - leaf_start >= stretch.length.into()
        };
        let leaf_length = if mapping.is_none_or(is_inside) { stretch.length } else { 0 };
        let (is_exact, row, pending) = (stretch.is_exact, *row, Counts::default());
        self.cache[index] =
            Slot { hash, leaf_start, leaf_length, is_exact, callers, group, row, pending };
    }

    fn flush(&mut self, slot: &Slot) {
        if slot.pending.samples > 0 {
            self.rows[slot.row as usize] += slot.pending;
        }
    }

    /// Leaves the callers in `scratch`.
    fn chain_key<'a>(&mut self, sample: &Sample<'a>, near: Option<&'a Mapping>) -> u128 {
        self.scratch.clear();
        self.scratch.extend(sample.callers(near).map(|location| Place::from(location).bytes()));
        xxh3_128_with_seed(self.scratch.as_flattened(), self.seed)
    }

    fn note_overrun(&mut self, sample: &Sample<'_>, pc: u64) {
        let state = if sample.is_kernel() { sample.kernel } else { sample.process };
        let before = state.space.at_or_before(pc).filter(|mapping| mapping.basis == Basis::Elf);
        if let Some(mapping) = before.filter(|mapping| pc.wrapping_sub(mapping.end) < NEAR) {
            *self.counted.overruns.entry(mapping.image).or_default() += 1;
        }
    }

    fn join_hits(&mut self) {
        self.hits.sort_unstable_by_key(|hit| hit.0);
        self.hits.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
        self.hits_limit = LEAST_HITS_TO_JOIN.max(2 * self.hits.len());
    }

    pub fn finish(mut self) -> Counted {
        std::mem::take(&mut self.cache).iter().for_each(|slot| self.flush(slot));
        self.join_hits();
        let Self { mut counted, places, rows, hits, .. } = self;
        counted.places = places.into_list();
        let key_of = |hit: &(u64, Counts)| rows.get_index((hit.0 >> 32) as usize).map(|row| *row.0);
        let mut runs: Vec<_> = hits.chunk_by(|a, b| a.0 >> 32 == b.0 >> 32).collect();
        runs.sort_by_cached_key(|run| key_of(&run[0]).map(|key| key.leaf));
        // The exact places of one function at a time, by their offsets.
        let (mut function, mut exact) = (NO_LEAF, HashMap::default());
        for (run, key) in runs.into_iter().filter_map(|run| Some((run, key_of(&run[0])?))) {
            if std::mem::replace(&mut function, key.leaf) != key.leaf {
                exact = HashMap::default();
            }
            counted.rows.extend(run.iter().map(|&(hit, counts)| {
                let leaf = *exact.entry(hit as u32).or_insert_with(|| {
                    counted.places.push(counted.places[key.leaf as usize].plus(hit as u32));
                    counted.places.len() as u32 - 1
                });
                (RowKey { leaf, ..key }, counts)
            }));
        }
        counted.rows.extend(rows.into_iter().filter(|row| row.1.samples > 0));
        counted
    }
}
