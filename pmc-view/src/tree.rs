//! A profile's stacks as a tree, flattened so that no depth needs recursion.

use std::cmp::Reverse;

use pmc_profile::{Frame, Profile, Row};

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

/// Which tree to make of some stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    /// Start from their leaves, not from their roots.
    pub from_leaves: bool,
    /// Sum up the nodes that have fewer samples than this, and those below so many levels.
    pub least: u64,
    pub levels: Option<usize>,
}

impl Shape {
    pub fn new(profile: &Profile, min_percent: f64, levels: Option<usize>) -> Self {
        Self {
            from_leaves: false,
            least: (profile.samples() as f64 * min_percent / 100.0).ceil() as u64,
            levels,
        }
    }
}

pub fn flatten(profile: &Profile, shape: Shape) -> Vec<Node> {
    let stacks = profile.rows().iter().map(|row| (profile.frame_indices(row), row.samples));
    flatten_stacks(stacks.collect(), shape)
}

/// The same for a picture, in which a run of frames outside any mapping is drawn as one: code
/// without frame pointers leaves towers of them.
pub fn flatten_for_reading(profile: &Profile, shape: Shape) -> Vec<Node> {
    if !profile.frames().iter().any(is_gap) {
        return flatten(profile, shape);
    }
    let join = |row| (without_gaps(profile, row), row.samples);
    let mut stacks: Vec<_> = profile.rows().iter().map(join).collect();
    stacks.sort();
    flatten_stacks(stacks.iter().map(|(stack, samples)| (&stack[..], *samples)).collect(), shape)
}

/// The same for stacks with their samples, which must be in order unless it starts from their leaves.
pub fn flatten_stacks(mut stacks: Vec<(&[u32], u64)>, shape: Shape) -> Vec<Node> {
    let Shape { from_leaves, least, levels } = shape;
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
                Some(_) if total < least || levels == Some(depth) => {
                    others = (others.0 + 1, others.1 + total)
                }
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

fn is_gap(frame: &Frame) -> bool {
    frame.image.is_none() && !frame.is_named
}

/// A row's stack, with each run of frames outside any mapping as one.
pub fn without_gaps(profile: &Profile, row: &Row) -> Vec<u32> {
    let mut stack = profile.frame_indices(row).to_vec();
    stack.dedup_by(|a, b| a == b && is_gap(&profile.frames()[*a as usize]));
    stack
}
