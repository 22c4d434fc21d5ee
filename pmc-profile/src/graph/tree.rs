//! A tree of callees or of callers, as a list, so that no depth needs recursion.

use std::cmp::Reverse;

use super::costs::{Cost, Costs, Measure, StackCost, Sum};
use crate::model::{FunctionId, Id, LocationId, Profile, StackId, Table};

/// What a [`Node`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    /// A frame. In a tree of callers it is inlined only if all of its function's calls there are.
    Frame(LocationId),
    /// So many siblings that are too small to show.
    Others(u64),
}

/// One line of a tree.
#[derive(Clone, Copy, Debug)]
pub struct Node<M> {
    /// What it stands for.
    pub branch: Branch,
    /// 0 for a root.
    pub depth: usize,
    /// In a tree of callers, this is the cost of the root when it is called by this path.
    pub cost: Cost<M>,
    /// The part of its cost by which the tree is ordered and pruned.
    pub size: u64,
    /// Whether it is the first of its siblings.
    pub is_first: bool,
    /// Whether it is the last.
    pub is_last: bool,
}

/// The branches to sum up as [`Branch::Others`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Pruning {
    /// Those of a size under this.
    pub least: u64,
    /// Those below so many levels.
    pub levels: Option<usize>,
}

/// Parents come before their children, and larger siblings before smaller.
pub type CallTree<M> = Vec<Node<M>>;

/// A walk from one stack along its frames.
#[derive(Clone, Copy)]
struct Walker<M> {
    /// Walkers with one key are one node.
    key: usize,
    origin: StackId,
    /// The stack whose innermost frame it has reached.
    at: StackId,
    entry: StackCost<M>,
}

impl<M: Measure> Costs<'_, M> {
    /// The tree from the outermost frames inwards, ordered by total cost.
    pub fn callee_tree(&self, pruning: Pruning) -> CallTree<M> {
        let children = |parent: StackId, walkers: &mut Vec<_>| {
            let mut child = StackId::from_index(parent.index() + 1);
            while child < self.stacks[parent].end {
                walkers.push(self.walker(child, self.profile.last(child).index()));
                child = self.stacks[child].end;
            }
        };
        let mut roots = Vec::new();
        children(StackId::EMPTY, &mut roots);
        let step = |walker: &Walker<M>, next: &mut _| children(walker.at, next);
        let mut nodes = grow(self.profile, roots, step, |cost| cost.total.size(), pruning);
        // The others' own samples may lie anywhere below them.
        for node in nodes.iter_mut().filter(|node| matches!(node.branch, Branch::Others(_))) {
            node.cost.own = M::default();
        }
        nodes
    }

    /// The tree from the sampled functions outwards, ordered by their self cost.
    pub fn caller_tree(&self, pruning: Pruning) -> CallTree<M> {
        let is_sampled = self.functions().map(|cost| cost.own.size() > 0);
        let roots = self.walkers(|location| is_sampled[self.profile[location].function]);
        grow_outwards(self.profile, roots, |cost| cost.own.size(), pruning)
    }

    /// The tree from the chosen functions outwards, ordered by their total cost.
    pub fn caller_tree_of(
        &self,
        is_root: &Table<FunctionId, bool>,
        pruning: Pruning,
    ) -> CallTree<M> {
        let roots = self.walkers(|location| is_root[self.profile[location].function]);
        grow_outwards(self.profile, roots, |cost| cost.total.size(), pruning)
    }

    fn walkers(&self, is_root: impl Fn(LocationId) -> bool) -> Vec<Walker<M>> {
        let stacks = self.profile.stacks().filter(|&stack| is_root(self.profile.last(stack)));
        stacks.map(|stack| self.walker(stack, function_key(self.profile, stack))).collect()
    }

    fn walker(&self, stack: StackId, key: usize) -> Walker<M> {
        Walker { key, origin: stack, at: stack, entry: self.stacks[stack] }
    }
}

impl Profile {
    /// The tree of callers of some stacks, each with its amount. It has no total costs, and so
    /// takes no time for the profile's other stacks. With `by_address`, sampled addresses are roots.
    pub fn caller_tree(
        &self,
        stacks: impl Iterator<Item = (StackId, u64)>,
        by_address: bool,
        pruning: Pruning,
    ) -> CallTree<u64> {
        let roots = stacks.map(|(stack, own)| Walker {
            key: if by_address { self.last(stack).index() } else { function_key(self, stack) },
            origin: stack,
            at: stack,
            entry: StackCost { cost: Cost { own, total: 0 }, end: stack },
        });
        grow_outwards(self, roots.collect(), |cost| cost.own, pruning)
    }
}

fn function_key(profile: &Profile, stack: StackId) -> usize {
    profile[profile.last(stack)].function.index()
}

fn grow_outwards<M: Measure>(
    profile: &Profile,
    roots: Vec<Walker<M>>,
    size: impl Fn(Cost<M>) -> u64,
    pruning: Pruning,
) -> CallTree<M> {
    let step = |walker: &Walker<M>, next: &mut Vec<_>| {
        let at = profile.parent(walker.at);
        if at != StackId::EMPTY {
            next.push(Walker { key: function_key(profile, at), at, ..*walker });
        }
    };
    grow(profile, roots, step, size, pruning)
}

/// `step` appends the walkers that follow one, a level further from the roots.
fn grow<M: Measure>(
    profile: &Profile,
    mut walkers: Vec<Walker<M>>,
    step: impl Fn(&Walker<M>, &mut Vec<Walker<M>>),
    size: impl Fn(Cost<M>) -> u64,
    pruning: Pruning,
) -> CallTree<M> {
    let mut nodes = Vec::new();
    // The nodes that are still to come, with their walkers. Those of later nodes lie before them.
    let mut pending = Vec::new();
    let (mut siblings, mut next) = (Vec::new(), Vec::new());
    let (mut first, mut depth) = (0, 0);
    loop {
        walkers[first..].sort_unstable_by_key(|walker| (walker.key, walker.origin));
        let (mut others, mut others_cost) = (0, Cost::<M>::default());
        let mut start = first;
        for same in walkers[first..].chunk_by(|a, b| a.key == b.key) {
            let mut sum = Sum::default();
            for walker in same {
                sum.add(walker.origin, &walker.entry);
            }
            let own_size = size(sum.cost);
            if own_size >= pruning.least.max(1) && pruning.levels != Some(depth) {
                let location = same.iter().map(|walker| profile.last(walker.at)).min();
                let branch = Branch::Frame(location.unwrap_or_default());
                siblings.push((branch, sum.cost, start..start + same.len()));
            } else if own_size > 0 {
                others += 1;
                others_cost.own += sum.cost.own;
                others_cost.total += sum.cost.total;
            }
            start += same.len();
        }
        siblings.sort_by_key(|(_, cost, _)| Reverse(size(*cost)));
        if others > 0 {
            siblings.push((Branch::Others(others), others_cost, 0..0));
        }
        let count = siblings.len();
        for (index, (branch, cost, own)) in siblings.drain(..).enumerate().rev() {
            let (is_first, is_last) = (index == 0, index + 1 == count);
            let node = Node { branch, depth, cost, size: size(cost), is_first, is_last };
            pending.push((node, own, walkers.len()));
        }

        let Some((node, own, needed)) = pending.pop() else { return nodes };
        for walker in &walkers[own] {
            step(walker, &mut next);
        }
        walkers.truncate(pending.last().map_or(0, |(.., needed)| *needed).min(needed));
        first = walkers.len();
        walkers.append(&mut next);
        depth = node.depth + 1;
        nodes.push(node);
    }
}
