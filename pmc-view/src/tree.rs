//! A profile's stacks as a tree, flattened so that no depth needs recursion.

use std::cmp::Reverse;

use pmc_profile::Profile;

/// One line of a tree. Parents come before their children, and larger siblings before smaller.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub what: What,
    pub depth: usize,
    /// The samples whose stack passes through it, and those whose stack ends at it.
    pub total: u64,
    pub own: u64,
    pub is_first: bool,
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    /// A position in the profile's frames.
    Frame(u32),
    /// So many siblings that are too small to show.
    Others(u64),
}

/// The tree from the roots of the stacks, or from their leaves, without the nodes that have
/// fewer than `least` samples.
pub fn flatten(profile: &Profile, from_leaves: bool, least: u64) -> Vec<Node> {
    let stacks = profile.rows().iter().map(|row| (profile.frame_indices(row), row.samples));
    flatten_stacks(stacks.collect(), from_leaves, least)
}

/// The same for a picture, in which a run of frames outside any mapping is drawn as one: code
/// without frame pointers leaves towers of them.
pub fn flatten_for_reading(profile: &Profile, from_leaves: bool, least: u64) -> Vec<Node> {
    let is_gap: Vec<_> =
        profile.frames().iter().map(|frame| frame.image.is_none() && !frame.is_named).collect();
    if !is_gap.contains(&true) {
        return flatten(profile, from_leaves, least);
    }
    let join = |row| {
        let mut stack = profile.frame_indices(row).to_vec();
        stack.dedup_by(|a, b| a == b && is_gap[*a as usize]);
        (stack, row.samples)
    };
    let mut stacks: Vec<_> = profile.rows().iter().map(join).collect();
    stacks.sort();
    flatten_stacks(
        stacks.iter().map(|(stack, samples)| (&stack[..], *samples)).collect(),
        from_leaves,
        least,
    )
}

/// The same for stacks with their samples, which must be in order unless `from_leaves` is set.
pub fn flatten_stacks(mut stacks: Vec<(&[u32], u64)>, from_leaves: bool, least: u64) -> Vec<Node> {
    let frame_at = |stack: &[u32], depth: usize| {
        let index = if from_leaves { stack.len().checked_sub(depth + 1)? } else { depth };
        stack.get(index).copied()
    };
    let mut nodes = Vec::new();
    let mut pending = vec![(None::<Node>, 0..stacks.len())];
    while let Some((parent, range)) = pending.pop() {
        let depth = parent.map_or(0, |parent| parent.depth + 1);
        let mut start = range.start;
        let below = &mut stacks[range];
        if from_leaves {
            below.sort_by_cached_key(|(stack, _)| frame_at(stack, depth));
        }
        let (mut children, mut own, mut others) = (Vec::new(), 0, (0, 0));
        for same in below.chunk_by(|a, b| frame_at(a.0, depth) == frame_at(b.0, depth)) {
            let total = same.iter().map(|(_, samples)| samples).sum();
            match frame_at(same[0].0, depth) {
                None => own = total,
                Some(_) if total < least => others = (others.0 + 1, others.1 + total),
                Some(frame) => {
                    children.push((What::Frame(frame), total, start..start + same.len()))
                }
            }
            start += same.len();
        }
        nodes.extend(parent.map(|parent| Node { own, ..parent }));
        children.sort_by_key(|child| Reverse(child.1));
        children.extend((others.0 > 0).then_some((What::Others(others.0), others.1, 0..0)));
        let count = children.len();
        for (index, (what, total, range)) in children.into_iter().enumerate().rev() {
            let (is_first, is_last) = (index == 0, index + 1 == count);
            pending.push((Some(Node { what, depth, total, own: 0, is_first, is_last }), range));
        }
    }
    nodes
}
