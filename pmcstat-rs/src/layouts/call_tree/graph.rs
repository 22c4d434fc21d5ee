//! The cost of each sampled address and of each call, as pmcstat counts them: a recursive call
//! counts as often as a stack has it.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use pmc_profile::{FunctionId, LocationId, Profile, StackId, Table};
use rayon::prelude::*;

use crate::layouts::counters::Counters;

const SAMPLES_PER_PART: usize = 1 << 20;

/// The samples in each column that has any.
pub type Costs = Vec<(usize, u64)>;

/// A caller, or `None` for the root, and its callee.
pub type Call = (Option<FunctionId>, FunctionId);

/// A sampled address, as its outermost and its innermost frame.
pub type Site = (LocationId, LocationId);

pub struct Graph {
    pub sites: Vec<(Site, Costs)>,
    /// With the runs of consecutive samples that hold it, which is as near to its calls as one gets.
    pub calls: Vec<(Call, Costs, u64)>,
}

/// Numbers each site and call, and lists those of each sampled stack.
#[derive(Default)]
struct Numbers {
    items: IndexSet<Item, RandomState>,
    of_stacks: Table<StackId, Sampled>,
    /// The calls of each stack that has a sampled callee, back to back.
    paths: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Site(Site),
    Call(Call),
}

/// The start and end of a part of [`Numbers::paths`].
type Path = (u32, u32);

#[derive(Clone, Copy, Default)]
struct Sampled {
    site: u32,
    call: u32,
    callers: Path,
}

/// A frame that leads to the current stack, and is not inlined.
struct Open {
    stack: StackId,
    call: u32,
    /// The calls up to it, once they have been needed.
    path: Option<Path>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    cost: u64,
    runs: u32,
    /// The number of the last sample that held it, from 2 on.
    last: u32,
}

/// A sample's stack and amount.
type Sample = (StackId, u64);

impl Graph {
    /// `profile` keeps its samples.
    pub fn new(profile: &Profile, counters: &Counters) -> Self {
        let by_column = || {
            let mut columns = vec![Vec::new(); counters.list.len()];
            for sample in profile.timed_samples() {
                columns[counters.of_groups[sample.group]]
                    .push((sample.stack, profile.amount_of_sample(sample)));
            }
            columns
        };
        let (numbers, columns) = rayon::join(|| Numbers::new(profile), by_column);
        let mut parts = Vec::new();
        for (column, samples) in columns.iter().enumerate() {
            let mut before = None;
            for part in samples.chunks(SAMPLES_PER_PART) {
                parts.push((column, before, part));
                before = part.last().map(|&(stack, _)| stack);
            }
        }
        let zeros = || vec![Tally::default(); numbers.items.len()];
        let found = parts.par_iter().map_init(zeros, |tallies, &(column, before, samples)| {
            (column, numbers.tally(before, samples, tallies))
        });
        let mut sums = vec![(Costs::new(), 0); numbers.items.len()];
        for (column, tallies) in found.collect::<Vec<_>>() {
            for (number, tally) in tallies {
                let (costs, runs) = &mut sums[number as usize];
                add(costs, column, tally.cost);
                *runs += u64::from(tally.runs);
            }
        }

        let mut graph = Self { sites: Vec::new(), calls: Vec::new() };
        for (item, (costs, runs)) in numbers.items.into_iter().zip(sums) {
            match item {
                Item::Site(site) => graph.sites.push((site, costs)),
                Item::Call(call) => graph.calls.push((call, costs, runs)),
            }
        }
        graph.sites.par_sort_by_key(|&((outer, _), _)| outer);
        graph.calls.par_sort_by_key(|&((caller, _), ..)| caller);
        graph.scale(counters);
        graph
    }

    /// Turns amounts into counts.
    fn scale(&mut self, counters: &Counters) {
        let mut shares: Vec<_> = counters.list.iter().map(|(_, shares)| *shares).collect();
        for (column, cost) in self.calls.iter_mut().flat_map(|(_, costs, _)| costs) {
            *cost = shares[*column].of(*cost);
        }
        for (column, cost) in self.sites.iter_mut().flat_map(|(_, costs)| costs) {
            *cost = shares[*column].take(*cost);
        }
    }
}

impl Numbers {
    fn new(profile: &Profile) -> Self {
        let of_stacks = profile.fold_stacks(Sampled::default(), |none, _| none);
        let mut numbers = Self { of_stacks, ..Self::default() };
        let mut sampled = profile.rows().iter().map(|row| row.stack).peekable();
        let mut open = Vec::<Open>::new();
        // Looking the same site or call up again would take most of the time.
        let mut plain_sites = profile.locations().map(|_| None);
        let mut last_call = None;
        for stack in profile.stacks() {
            let (parent, at) = (profile.parent(stack), profile.last(stack));
            while open.pop_if(|frame| frame.stack > parent).is_some() {}
            if !profile[at].is_inlined || open.is_empty() {
                let caller = open.last().map(|frame| profile[profile.last(frame.stack)].function);
                let call = (caller, profile[at].function);
                last_call.take_if(|(last, _)| *last != call);
                let (_, call) =
                    *last_call.get_or_insert_with(|| (call, numbers.of(Item::Call(call))));
                open.push(Open { stack, call, path: None });
            }
            if sampled.peek() != Some(&stack) {
                continue;
            }
            while sampled.next_if_eq(&stack).is_some() {}
            let Some((leaf, callers)) = open.split_last_mut() else { continue };
            let site = Item::Site((profile.last(leaf.stack), at));
            let site = match leaf.stack == stack {
                true => *plain_sites[at].get_or_insert_with(|| numbers.of(site)),
                false => numbers.of(site),
            };
            numbers.of_stacks[stack] =
                Sampled { site, call: leaf.call, callers: numbers.path(callers) };
        }
        numbers
    }

    fn of(&mut self, item: Item) -> u32 {
        self.items.insert_full(item).0 as u32
    }

    fn path(&mut self, frames: &mut [Open]) -> Path {
        let Some((last, outer)) = frames.split_last_mut() else { return (0, 0) };
        *last.path.get_or_insert_with(|| {
            let start = self.paths.len() as u32;
            self.paths.extend(outer.iter().map(|frame| frame.call).chain([last.call]));
            (start, self.paths.len() as u32)
        })
    }

    /// `before` is the stack of the sample before these. `tallies` are zero, and are left so.
    fn tally(
        &self,
        before: Option<StackId>,
        samples: &[Sample],
        tallies: &mut [Tally],
    ) -> Vec<(u32, Tally)> {
        let all = before.map(|stack| (stack, 0)).into_iter().chain(samples.iter().copied());
        // These reads overlap, which they could not in the loop below.
        let all: Vec<_> = all.map(|(stack, count)| (self.of_stacks[stack], count)).collect();
        let mut touched = Vec::new();
        for ((Sampled { site, call, callers: (start, end) }, count), number) in
            all.into_iter().zip(2..)
        {
            let is_own = number > 2 || before.is_none();
            let mut add = |item: u32| {
                let tally = &mut tallies[item as usize];
                if tally.last == 0 {
                    touched.push(item);
                }
                tally.cost = tally.cost.saturating_add(count);
                tally.runs += u32::from(is_own & (tally.last + 1 < number));
                tally.last = number;
            };
            add(site);
            add(call);
            self.paths[start as usize..end as usize].iter().copied().for_each(add);
        }
        touched
            .into_iter()
            .map(|item| (item, std::mem::take(&mut tallies[item as usize])))
            .collect()
    }
}

/// Columns must come in order.
fn add(costs: &mut Costs, column: usize, cost: u64) {
    match costs.last_mut() {
        Some((last, sum)) if *last == column => *sum = sum.saturating_add(cost),
        _ => costs.push((column, cost)),
    }
}
