//! The self and total cost of each stack, and from those of functions and of their calls.

use std::hash::Hash;
use std::ops::AddAssign;

use foldhash::HashMap;

use crate::model::{FunctionId, Id, Profile, Row, StackId, Table};

/// What is added up for each stack: an amount, or several side by side.
pub trait Measure: Copy + Default + AddAssign {
    /// The amount by which trees are ordered and pruned.
    fn size(self) -> u64;
}

impl Measure for u64 {
    fn size(self) -> u64 {
        self
    }
}

/// The amounts of two events or inputs, to be compared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pair {
    /// How wide it is drawn.
    pub size: u64,
    /// The amount of each.
    pub sides: [u64; 2],
}

impl AddAssign for Pair {
    fn add_assign(&mut self, other: Self) {
        self.size += other.size;
        self.sides[0] += other.sides[0];
        self.sides[1] += other.sides[1];
    }
}

impl Measure for Pair {
    fn size(self) -> u64 {
        self.size
    }
}

/// What was sampled in some code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost<M> {
    /// In the code itself. Views call this "self".
    pub own: M,
    /// In it and in all that it called. A sample counts once, however deep a recursion goes.
    pub total: M,
}

/// Adds up the costs of stacks that come in their profile's order.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum<M> {
    pub cost: Cost<M>,
    /// The stacks before this one continue a stack whose total has been added.
    covered: StackId,
}

impl<M: Measure> Sum<M> {
    #[inline]
    pub fn add(&mut self, stack: StackId, entry: &StackCost<M>) {
        self.cost.own += entry.cost.own;
        if stack >= self.covered {
            self.cost.total += entry.cost.total;
            self.covered = entry.end;
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StackCost<M> {
    pub cost: Cost<M>,
    /// The next stack that does not continue this one.
    pub end: StackId,
}

/// The cost of each stack of a profile.
#[derive(Debug)]
pub struct Costs<'a, M> {
    pub(super) profile: &'a Profile,
    pub(super) stacks: Table<StackId, StackCost<M>>,
}

impl<'a> Costs<'a, u64> {
    /// The [amounts](Profile::amount) of all rows.
    pub fn of(profile: &'a Profile) -> Self {
        Self::new(profile, |row| profile.amount(row))
    }
}

impl<'a, M: Measure> Costs<'a, M> {
    /// Adds up what `measure` gives each row.
    pub fn new(profile: &'a Profile, measure: impl Fn(&Row) -> M) -> Self {
        let mut stacks = profile.stacks.map(|_| StackCost::<M>::default());
        for row in profile.rows() {
            stacks[row.stack].cost.own += measure(row);
        }
        for stack in stacks.ids().rev() {
            let entry = &mut stacks[stack];
            entry.cost.total += entry.cost.own;
            entry.end = entry.end.max(StackId::from_index(stack.index() + 1));
            let entry = *entry;
            if stack != StackId::EMPTY {
                let parent = &mut stacks[profile.parent(stack)];
                parent.cost.total += entry.cost.total;
                parent.end = parent.end.max(entry.end);
            }
        }
        Self { profile, stacks }
    }

    /// That of all stacks together.
    pub fn total(&self) -> M {
        self.stacks[StackId::EMPTY].cost.total
    }

    /// The cost of each of `count` sets of locations. `sets` has the set of each location.
    pub fn by_set(&self, count: usize, sets: &[usize]) -> Vec<Cost<M>> {
        let mut sums = vec![Sum::default(); count];
        for stack in self.profile.stacks() {
            sums[sets[self.profile.last(stack).index()]].add(stack, &self.stacks[stack]);
        }
        sums.into_iter().map(|sum| sum.cost).collect()
    }

    /// The cost of each function.
    pub fn functions(&self) -> Table<FunctionId, Cost<M>> {
        let functions = self.profile.locations().map(|location| location.function.index());
        self.by_set(self.profile.functions().len(), &functions).into_iter().collect()
    }

    /// For each caller of `function`, the cost of `function` when called from there.
    pub fn callers(&self, function: FunctionId) -> HashMap<FunctionId, Cost<M>> {
        self.calls(|caller, callee| (callee == function).then_some(caller))
    }

    /// For each callee of `function`, its cost when called from there.
    pub fn callees(&self, function: FunctionId) -> HashMap<FunctionId, Cost<M>> {
        self.calls(|caller, callee| (caller == function).then_some(callee))
    }

    fn calls<K: Hash + Eq>(
        &self,
        key: impl Fn(FunctionId, FunctionId) -> Option<K>,
    ) -> HashMap<K, Cost<M>> {
        let profile = self.profile;
        let function = |stack| profile[profile.last(stack)].function;
        let mut sums = HashMap::<K, Sum<M>>::default();
        for stack in profile.stacks().filter(|&stack| profile.parent(stack) != StackId::EMPTY) {
            if let Some(key) = key(function(profile.parent(stack)), function(stack)) {
                sums.entry(key).or_default().add(stack, &self.stacks[stack]);
            }
        }
        let costs = sums.into_iter().map(|(key, sum)| (key, sum.cost));
        costs.filter(|(_, cost)| cost.total.size() > 0).collect()
    }
}
