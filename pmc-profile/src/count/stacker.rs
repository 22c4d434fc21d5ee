//! Turns rows of places into mended stacks of locations, one shard at a time.

use foldhash::HashMap;

use super::mend::{Link, Mended, mend};
use super::place::Place;
use super::shared::{Counts, RowKey};
use super::symbolize::Symbols;
use crate::history::Context;
use crate::input::StackEnd;
use crate::model::{Cut, Id, Profile, StackId};

pub struct Stacker<'a> {
    pub context: &'a Context,
    pub mends: bool,
    /// By number: the callers as positions in `logged`, and what is known of their end.
    pub chains: Vec<(&'a [u32], StackEnd)>,
    /// By number, as positions in `logged`.
    pub leaves: Vec<u32>,
    /// The places that were logged, with their links and their positions in `all`.
    pub logged: &'a [Place],
    pub links: &'a [Link],
    pub named_at: Vec<u32>,
    /// The places that have been named.
    pub all: &'a [Place],
    pub symbols: &'a Symbols,
}

/// The stacks of one shard's rows, with ids of their own.
#[derive(Default)]
pub struct Shard {
    pub stacks: Profile,
    pub of_rows: Vec<(StackId, Option<Cut>)>,
}

impl Shard {
    pub fn append_to(mut self, profile: &mut Profile) -> Vec<(StackId, Option<Cut>)> {
        let before = profile.stacks.len() - 1;
        let moved = |stack: StackId| match stack {
            StackId::EMPTY => stack,
            _ => StackId::from_index(before + stack.index()),
        };
        for stack in self.stacks.stacks() {
            profile.push_stack(moved(self.stacks.parent(stack)), self.stacks.last(stack));
        }
        for (depth, samples) in self.stacks.depths {
            *profile.depths.entry(depth).or_default() += samples;
        }
        for (stack, _) in &mut self.of_rows {
            *stack = moved(*stack);
        }
        self.of_rows
    }
}

impl Stacker<'_> {
    pub fn shard(&self, rows: &[(RowKey, Counts)]) -> Shard {
        let mut shard = Shard::default();
        let (mut linked, mut mended) = (Vec::new(), Vec::new());
        // The mended callers of the current chain by what its leaf does to them, and its stacks.
        let mut callers_by_leaf = HashMap::default();
        let mut stacks_by_list = HashMap::default();
        for same in rows.chunk_by(|a, b| a.0.chain == b.0.chain) {
            let (callers, end) = self.chains[same[0].0.chain as usize];
            let samples: u64 = same.iter().map(|(_, counts)| counts.samples).sum();
            *shard.stacks.depths.entry(callers.len() + 1).or_default() += samples;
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
                    let cut = self.mend(&linked, end, &mut mended);
                    let positions = mended[1..].iter().rev().map(|&entry| match entry {
                        Mended::Logged(index) => self.named_at[callers[index - 1] as usize],
                        Mended::Added(place) => position(self.all, place),
                    });
                    let push = |parent, at| self.push(parent, at, &mut shard.stacks);
                    (positions.fold(StackId::EMPTY, push), cut)
                });
                let at = self.exact_position(leaf, key.offset);
                let known = stacks_by_list.entry((parent, self.symbols.list_number(at)));
                let stack = *known.or_insert_with(|| self.push(parent, at, &mut shard.stacks));
                shard.of_rows.push((stack, cut));
            }
            // Clearing takes as long as a table is large, and most chains have few rows.
            stacks_by_list.shrink_to(0);
        }
        shard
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
