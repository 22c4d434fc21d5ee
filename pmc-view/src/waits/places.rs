//! Gathers the waits that have one stack, with their lengths and their wakers.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};
use pmc_profile::{Labels, Profile, StackId, State, TimedSample};
use regex::Regex;

use super::idle;
use super::kinds::Kind;
use super::wakers::{Stack, Waker};
use crate::IndexMap;
use crate::options::By;

static SEMAPHORE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("sem_(timed|clock)?wait|do_sem2_wait|semtimedop").expect("it is valid")
});

/// What the waits that one waker ended add up to.
#[derive(Default)]
pub struct Woken {
    pub nanoseconds: u64,
    /// By the waker's process and thread id.
    by_task: HashMap<[Option<i64>; 2], u64>,
}

impl Woken {
    /// The ids of the thread that ended most of them.
    pub fn chief_ids(&self) -> [Option<i64>; 2] {
        let chief =
            self.by_task.iter().max_by_key(|&(ids, nanoseconds)| (nanoseconds, Reverse(ids)));
        chief.map(|(ids, _)| *ids).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// Those of `--group-by`.
    pub titles: Vec<String>,
    pub stack: Stack,
    pub state: State,
    pub kind: Kind,
    pub is_idle: bool,
}

#[derive(Default)]
pub struct Place {
    pub nanoseconds: u64,
    /// The length of each wait that was recorded, and the number that it stands for.
    lengths: Vec<(u64, f64)>,
    pub threads: HashSet<[Option<i64>; 2]>,
    pub by_process: HashMap<String, u64>,
    pub wakers: HashMap<Arc<Waker>, Woken>,
}

impl Place {
    /// The number of its waits, unless the input has only their sum.
    pub fn count(&self) -> Option<u64> {
        let count: f64 = self.lengths.iter().map(|length| length.1).sum();
        (!self.lengths.is_empty()).then_some(count.round() as u64)
    }

    /// The length that this share of its waits does not exceed.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        let mut left = share * self.lengths.iter().map(|length| length.1).sum::<f64>();
        let is_reached = |(_, count): &&(u64, f64)| {
            left -= count;
            left <= 0.0
        };
        self.lengths.iter().find(is_reached).or(self.lengths.last()).map(|length| length.0)
    }

    pub fn longest(&self) -> Option<u64> {
        self.lengths.last().map(|length| length.0)
    }

    /// Whether its threads mostly wake each other, as they do when they take turns.
    fn is_woken_by_peers(&self) -> bool {
        let by_task = self.wakers.values().flat_map(|woken| &woken.by_task);
        let by_peers = by_task.filter(|(ids, _)| self.threads.contains(*ids));
        by_peers.map(|(_, &time)| u128::from(time)).sum::<u128>() > u128::from(self.nanoseconds / 2)
    }

    /// Those that ended most of its time come first.
    pub fn ranked_wakers(&self) -> Vec<(&Waker, &Woken)> {
        let mut wakers: Vec<_> =
            self.wakers.iter().map(|(waker, woken)| (&**waker, woken)).collect();
        wakers.sort_by_key(|&(waker, woken)| (Reverse(woken.nanoseconds), waker));
        wakers
    }
}

#[derive(Default)]
pub struct Places {
    places: IndexMap<Key, Place>,
    /// The time on a CPU, by the titles of `--group-by`.
    pub running: IndexMap<Vec<String>, u64>,
}

impl Places {
    /// Adds one input. Both profiles keep its samples, and a waker has the offset of its wait.
    pub fn add(&mut self, profile: &Profile, wakers: &Profile, group_by: &[By]) {
        let titles =
            profile.groups().map(|own| Vec::from_iter(group_by.iter().map(|by| by.title(own))));
        let kinds = Kind::of_stacks(profile);
        let idle = idle::find(profile, &kinds);
        let (mut positions, mut known_wakers) = (HashMap::default(), HashMap::default());
        for sample in profile.timed_samples() {
            let group = &profile[sample.group];
            let Some(state) = group.state.filter(|&state| state != State::Running) else {
                *self.running.entry(titles[sample.group].clone()).or_default() += sample.weight;
                continue;
            };
            let ids = By::Thread.ids(group);
            let position = *positions.entry((sample.stack, sample.group)).or_insert_with(|| {
                // A thread that has labels is at work on something.
                let has_labels = group.labels.iter().any(|(key, _)| key != Labels::HOST);
                let is_blocked = state == State::Blocked;
                let entry = self.places.entry(Key {
                    titles: titles[sample.group].clone(),
                    // Where a thread was is no cause of its wait for a CPU.
                    stack: Stack::of(
                        profile,
                        if is_blocked { sample.stack } else { StackId::EMPTY },
                    ),
                    state,
                    kind: if is_blocked { kinds[sample.stack] } else { Kind::Cpu },
                    is_idle: is_blocked && !has_labels && idle.contains(&(ids, sample.stack)),
                });
                let position = entry.index();
                entry.or_default().threads.insert(ids);
                position
            });
            let place = &mut self.places[position];
            place.nanoseconds = place.nanoseconds.saturating_add(sample.weight);
            if sample.length > 0 {
                place.lengths.push((sample.length, sample.weight as f64 / sample.length as f64));
            }
            add(place.by_process.entry(By::Process.value(group).into()).or_default(), sample);
            if let Some(own) = wakers.sample_at(sample.offset) {
                let new = || Arc::new(Waker::of(wakers, own));
                let waker = known_wakers.entry((own.stack, own.group)).or_insert_with(new);
                let ids = if waker.is_interrupt() {
                    [None; 2]
                } else {
                    By::Thread.ids(&wakers[own.group])
                };
                let woken = place.wakers.entry(waker.clone()).or_default();
                add(&mut woken.nanoseconds, sample);
                add(woken.by_task.entry(ids).or_default(), sample);
            }
        }
    }

    /// The idle ones last, and else the longest first.
    pub fn ranked(&mut self) -> Vec<(Key, Place)> {
        let mut places: Vec<_> = self.places.drain(..).collect();
        for (key, place) in &mut places {
            // Python's locks are semaphores, and so are its queues.
            if key.stack.names.iter().any(|name| SEMAPHORE.is_match(name))
                && place.is_woken_by_peers()
            {
                (key.kind, key.is_idle) = (Kind::Lock, false);
            }
            place.lengths.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        }
        let rank = |(key, place): &(Key, Place)| (key.is_idle, Reverse(place.nanoseconds));
        places.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.0.cmp(&b.0)));
        places
    }
}

fn add(sum: &mut u64, sample: &TimedSample) {
    *sum = sum.saturating_add(sample.weight);
}
