//! The tables that all counting threads share, so that memory does not grow with their number.

use std::hash::Hash;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::place::Place;
use super::query::Split;
use crate::history::{EventId, NameId, Sample};
use crate::model::State;

/// Enough that threads seldom wait for each other.
const CHAIN_SHARDS: usize = 256;
const ROW_SHARDS: usize = 64;
const _: () = assert!(ROW_SHARDS <= 256, "a shard's number is kept in a byte");
const LEAST_ROWS_TO_JOIN: usize = 4096;

/// What a row's samples share besides their stack, before anything is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GroupKey {
    pub event: EventId,
    pub process: Option<(i32, NameId)>,
    pub thread: Option<(u32, NameId)>,
    pub cpu: Option<u16>,
    pub state: Option<State>,
    pub label_set: u64,
    pub bucket: u32,
    pub in_idle_thread: bool,
}

impl GroupKey {
    #[inline(always)]
    pub fn of(sample: &Sample<'_>, split: &Split) -> Self {
        let raw = &sample.raw;
        let bucket = split.time.map_or(0, |axis| axis.column(sample.seconds().unwrap_or(0.0)));
        Self {
            event: sample.event,
            process: split.process.then_some((raw.pid, sample.process.name)),
            thread: split.thread.then(|| (raw.tid, sample.thread_name_id())),
            cpu: split.cpu.then_some(raw.cpu),
            state: raw.wait.map(|wait| wait.state),
            label_set: if split.labels { raw.label_set } else { 0 },
            bucket: bucket as u32,
            in_idle_thread: sample.process.is_idle,
        }
    }
}

/// The numbers of a chain of callers, a range of leaves and a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKey {
    pub chain: u32,
    pub leaf: u32,
    /// How far into an exact range the sampled address lies.
    pub offset: u32,
    pub group: u32,
}

impl RowKey {
    #[inline]
    fn packed(self) -> u128 {
        let [chain, leaf, offset, group] =
            [self.chain, self.leaf, self.offset, self.group].map(u128::from);
        chain << 96 | leaf << 64 | offset << 32 | group
    }
}

impl Hash for RowKey {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u128(self.packed());
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub samples: u64,
    pub weight: u64,
    pub squares: u128,
}

impl Counts {
    /// Those of so many samples that each have this weight.
    #[inline]
    pub fn of(samples: u64, weight: u64) -> Self {
        let square = u128::from(weight) * u128::from(weight);
        Self {
            samples,
            weight: weight.saturating_mul(samples),
            squares: square.saturating_mul(samples.into()),
        }
    }

    #[inline]
    pub fn add(&mut self, more: Self) {
        self.samples += more.samples;
        self.weight = self.weight.saturating_add(more.weight);
        self.squares = self.squares.saturating_add(more.squares);
    }
}

/// A chain of callers, whatever process has it, and the leaf of the last sample under it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chain {
    pub id: u32,
    pub leaf: u32,
}

/// Numbers values. Each thread remembers the numbers that it has asked for.
#[derive(Debug)]
pub struct Numbering<K>(Mutex<IndexSet<K, foldhash::fast::RandomState>>);

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Copy + Hash + Eq> Numbering<K> {
    #[inline]
    pub fn number(&self, value: K, known: &mut HashMap<K, u32>) -> u32 {
        *known.entry(value).or_insert_with(|| lock(&self.0).insert_full(value).0 as u32)
    }

    pub fn values(&self) -> Vec<K> {
        lock(&self.0).iter().copied().collect()
    }
}

/// Rows in no order, whose equal keys are joined whenever they have doubled. Sorting is several
/// times faster than a hash table that has outgrown the processor's caches.
#[derive(Debug, Default)]
struct RowShard {
    rows: Vec<(RowKey, Counts)>,
    joined: usize,
}

impl RowShard {
    fn join(&mut self) {
        self.rows.sort_by_key(|(key, _)| key.packed());
        self.rows.dedup_by(|(key, counts), (kept_key, kept)| {
            if key == kept_key {
                kept.add(*counts);
            }
            key == kept_key
        });
        self.joined = self.rows.len();
    }
}

#[derive(Debug)]
pub struct Shared {
    pub groups: Numbering<GroupKey>,
    /// The first place of each range of leaves.
    pub leaves: Numbering<Place>,
    pub callers: Numbering<Place>,
    /// By a hash of their places.
    chains: Vec<Mutex<HashMap<[u64; 2], Chain>>>,
    chain_count: AtomicU32,
    /// All the rows of a chain are in one shard.
    rows: Vec<Mutex<RowShard>>,
    pub seed: u64,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            groups: Numbering::default(),
            leaves: Numbering::default(),
            callers: Numbering::default(),
            chains: (0..CHAIN_SHARDS).map(|_| Mutex::default()).collect(),
            chain_count: AtomicU32::new(0),
            rows: (0..ROW_SHARDS).map(|_| Mutex::default()).collect(),
            seed: std::hash::BuildHasher::hash_one(&foldhash::quality::RandomState::default(), 0),
        }
    }
}

impl Shared {
    /// Lets `update` see the chain with this hash, and tells it whether that is new.
    #[inline]
    pub fn chain<T>(&self, hash: u128, update: impl FnOnce(&mut Chain, bool) -> T) -> T {
        let mut shard = lock(&self.chains[(hash >> 64) as usize % CHAIN_SHARDS]);
        let mut is_new = false;
        let chain = shard.entry([hash as u64, (hash >> 64) as u64]).or_insert_with(|| {
            is_new = true;
            Chain { id: self.chain_count.fetch_add(1, Ordering::Relaxed), ..Chain::default() }
        });
        update(chain, is_new)
    }

    pub fn chain_count(&self) -> usize {
        self.chain_count.load(Ordering::Relaxed) as usize
    }

    pub fn shard_of(key: &RowKey) -> usize {
        key.chain as usize % ROW_SHARDS
    }

    pub fn add_rows(&self, rows: impl Iterator<Item = (RowKey, Counts)>) {
        let mut parts = vec![Vec::new(); ROW_SHARDS];
        for row in rows {
            parts[Self::shard_of(&row.0)].push(row);
        }
        for (part, shard) in parts.into_iter().zip(&self.rows) {
            let mut shard = lock(shard);
            shard.rows.extend(part);
            if shard.rows.len() > LEAST_ROWS_TO_JOIN.max(2 * shard.joined) {
                shard.join();
            }
        }
    }

    /// Takes the rows of each shard, joined and in order.
    pub fn take_rows(&self) -> Vec<Vec<(RowKey, Counts)>> {
        let take = |shard| {
            let mut shard: RowShard = std::mem::take(&mut lock(shard));
            shard.join();
            shard.rows.shrink_to_fit();
            shard.rows
        };
        self.rows.par_iter().map(take).collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
