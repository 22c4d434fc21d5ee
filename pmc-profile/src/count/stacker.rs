//! Turns rows of places into mended stacks of locations.
//!
//! Chains are taken in the order of their outer frames, so each shares most of its stack with the
//! one before. That needs no table of stacks, which would be far larger than a processor's caches.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::chains::Callers;
use super::mend::{Link, Mended, mend};
use super::place::Place;
use super::shared::{Counts, RowKey};
use super::symbolize::Symbols;
use crate::history::Context;
use crate::input::StackEnd;
use crate::model::{Cut, Id, LocationId, Profile, StackId};

/// The parts into which the work is divided.
const PARTS: usize = 64;

pub struct Stacker<'a> {
    pub context: &'a Context,
    pub mends: bool,
    /// By number, as positions in `logged`.
    pub callers: Vec<u32>,
    pub leaves: Vec<u32>,
    /// The places that were logged, with their links and their positions in `all`.
    pub logged: &'a [Place],
    pub links: &'a [Link],
    pub named_at: Vec<u32>,
    /// The places that have been named.
    pub all: &'a [Place],
    pub symbols: &'a Symbols,
}

/// The stack of each row, and why it is cut, in the shards of the rows.
pub type RowStacks = Vec<Vec<(StackId, Option<Cut>)>>;

/// The rows of one chain.
#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    pub callers: Callers<'a>,
    /// Its shard, and its position there. The filters may have left the chain no row.
    pub first_row: Option<(u8, u32)>,
}

impl Run<'_> {
    /// Its shard, and its part of that.
    fn rows(&self, shards: &[Vec<(RowKey, Counts)>]) -> (usize, Range<usize>) {
        let Some((shard, start)) = self.first_row else { return (0, 0..0) };
        let (shard, start) = (usize::from(shard), start as usize);
        let rest = &shards[shard][start..];
        (shard, start..start + rest.iter().take_while(|row| row.0.chain == rest[0].0.chain).count())
    }
}

/// The stacks of some runs, with ids of their own.
#[derive(Default)]
struct Part {
    stacks: Profile,
    of_rows: Vec<(StackId, Option<Cut>)>,
    /// The callers that were added last, from their root on.
    path: Vec<StackId>,
}

impl Part {
    fn push_callers(&mut self, locations: impl Iterator<Item = LocationId>) -> StackId {
        let (mut depth, mut stack) = (0, StackId::EMPTY);
        for location in locations {
            if self.path.get(depth).is_none_or(|&known| self.stacks.last(known) != location) {
                self.path.truncate(depth);
                self.path.push(self.stacks.push_stack(stack, location));
            }
            stack = self.path[depth];
            depth += 1;
        }
        stack
    }

    fn append_to(
        self,
        profile: &mut Profile,
    ) -> impl Iterator<Item = (StackId, Option<Cut>)> + use<> {
        let before = profile.stacks.len() - 1;
        let moved = move |stack: StackId| match stack {
            StackId::EMPTY => stack,
            _ => StackId::from_index(before + stack.index()),
        };
        for stack in self.stacks.stacks() {
            profile.push_stack(moved(self.stacks.parent(stack)), self.stacks.last(stack));
        }
        for (depth, samples) in self.stacks.depths {
            *profile.depths.entry(depth).or_default() += samples;
        }
        self.of_rows.into_iter().map(move |(stack, cut)| (moved(stack), cut))
    }
}

impl Stacker<'_> {
    /// Each of `shards` is in order.
    pub fn add_stacks(
        &self,
        mut runs: Vec<Run<'_>>,
        shards: &[Vec<(RowKey, Counts)>],
        profile: &mut Profile,
    ) -> RowStacks {
        runs.retain(|run| run.first_row.is_some());
        runs.par_sort_unstable_by_key(|run| run.callers);
        let mut stacks: RowStacks =
            shards.iter().map(|rows| vec![Default::default(); rows.len()]).collect();
        let size = runs.len().div_ceil(PARTS).max(1);
        // A few parts at a time, so that the stacks are not all held twice.
        for batch in runs.chunks(2 * rayon::current_num_threads() * size) {
            let parts: Vec<_> = batch.par_chunks(size).map(|own| self.part(own, shards)).collect();
            for (part, own) in parts.into_iter().zip(batch.chunks(size)) {
                let mut found = part.append_to(profile);
                for run in own {
                    let (shard, rows) = run.rows(shards);
                    stacks[shard][rows]
                        .iter_mut()
                        .zip(&mut found)
                        .for_each(|(slot, stack)| *slot = stack);
                }
            }
        }
        stacks
    }

    fn part(&self, runs: &[Run<'_>], shards: &[Vec<(RowKey, Counts)>]) -> Part {
        let mut part = Part::default();
        let (mut callers, mut linked, mut mended) = (Vec::new(), Vec::new(), Vec::new());
        // The mended callers of the current chain by what its leaf does to them, and its stacks.
        let mut callers_by_leaf = HashMap::default();
        let mut stacks_by_list = HashMap::default();
        for run in runs {
            let (chain, (shard, rows)) = (run.callers, run.rows(shards));
            let same = &shards[shard][rows];
            callers.clear();
            callers.extend(chain.places().map(|number| self.callers[number as usize]));
            callers.reverse();
            let samples: u64 = same.iter().map(|(_, counts)| counts.samples).sum();
            *part.stacks.depths.entry(callers.len() + 1).or_default() += samples;
            linked.clear();
            linked.push(Default::default());
            linked.extend(callers.iter().map(|&caller| self.linked(caller)));
            callers_by_leaf.clear();
            stacks_by_list.clear();
            for (key, _) in same {
                let leaf = self.leaves[key.leaf as usize];
                linked[0] = self.linked(leaf);
                let effect = linked[0].1.effect_on_callers(linked[0].0);
                let (parent, cut) = *callers_by_leaf.entry(effect).or_insert_with(|| {
                    let cut = self.mend(&linked, chain.end(), &mut mended);
                    let positions = mended[1..].iter().rev().map(|&entry| match entry {
                        Mended::Logged(index) => self.named_at[callers[index - 1] as usize],
                        Mended::Added(place) => position(self.all, place),
                    });
                    (part.push_callers(positions.flat_map(|at| self.symbols.of(at)).copied()), cut)
                });
                let at = self.exact_position(leaf, key.offset);
                let known = stacks_by_list.entry((parent, self.symbols.list_number(at)));
                let stack = *known.or_insert_with(|| self.push(parent, at, &mut part.stacks));
                part.of_rows.push((stack, cut));
            }
            // Clearing takes as long as a table is large, and most chains have few rows.
            stacks_by_list.shrink_to(0);
        }
        part
    }

    fn linked(&self, position: u32) -> (Place, Link) {
        (self.logged[position as usize], self.links[position as usize])
    }

    fn mend(
        &self,
        stack: &[(Place, Link)],
        end: StackEnd,
        mended: &mut Vec<Mended>,
    ) -> Option<Cut> {
        mended.clear();
        if self.mends {
            return mend(stack, end, self.context, mended);
        }
        mended.extend((0..stack.len()).map(Mended::Logged));
        None
    }

    /// The position in `all` of the place so far after a logged one.
    fn exact_position(&self, logged: u32, offset: u32) -> u32 {
        let first = self.named_at[logged as usize];
        if offset == 0 {
            return first;
        }
        // Each address may be there with and without its two flags.
        let end = self.all.len().min(first as usize + 4 * (offset as usize + 1));
        first + position(&self.all[first as usize..end], self.logged[logged as usize].plus(offset))
    }

    fn push(&self, parent: StackId, position: u32, profile: &mut Profile) -> StackId {
        let locations = self.symbols.of(position).iter();
        locations.fold(parent, |parent, &location| profile.push_stack(parent, location))
    }
}

/// Where `place` lies in `places`, which are in order and hold it.
pub fn position(places: &[Place], place: Place) -> u32 {
    places.partition_point(|other| *other < place) as u32
}
