//! An address space that costs nothing to copy: a treap whose versions share their nodes.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::images::LoggedImageId;

/// What a [`Mapping`]'s addresses turn into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// ELF addresses.
    Elf,
    /// Offsets from the mapping's start, as no file tells more.
    Offset,
    /// The same, and its length is not known either.
    OffsetToGuessedEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// A run-time address less this is the image's.
    pub bias: u64,
    /// A run-time address less this is the offset in its file, unless its end is a guess.
    pub file_bias: u64,
    pub image: LoggedImageId,
    pub basis: Basis,
}

impl Mapping {
    #[inline]
    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

type Tree = Option<Arc<Node>>;

#[derive(Clone, Debug)]
struct Node {
    mapping: Mapping,
    below: Tree,
    above: Tree,
}

/// Seeded, so that no log can make the tree a list.
fn priority(mapping: &Mapping) -> u64 {
    static SEED: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    SEED.hash_one(mapping.start)
}

/// Mappings that do not overlap.
#[derive(Clone, Debug, Default)]
pub struct Space(Tree);

impl Space {
    /// The last mapping that starts at or before `address`.
    #[inline]
    pub fn at_or_before(&self, address: u64) -> Option<&Mapping> {
        let (mut tree, mut best) = (&self.0, None);
        while let Some(node) = tree {
            if node.mapping.start > address {
                tree = &node.below;
            } else if address < node.mapping.end {
                return Some(&node.mapping);
            } else {
                (tree, best) = (&node.above, Some(&node.mapping));
            }
        }
        best
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        self.at_or_before(address).filter(|mapping| address < mapping.end)
    }

    /// The first mapping that starts after `address`.
    pub fn after(&self, address: u64) -> Option<&Mapping> {
        let (mut tree, mut best) = (&self.0, None);
        while let Some(node) = tree {
            match node.mapping.start > address {
                true => (tree, best) = (&node.below, Some(&node.mapping)),
                false => tree = &node.above,
            }
        }
        best
    }

    /// Adds a mapping in place of whatever it overlaps. One whose end is a guess stops at the next.
    pub fn map(&mut self, mut mapping: Mapping) {
        if mapping.basis == Basis::OffsetToGuessedEnd {
            mapping.end = mapping.end.min(self.after(mapping.start).map_or(u64::MAX, |m| m.start));
        }
        if mapping.start < mapping.end {
            self.unmap(mapping.start..mapping.end);
            insert(&mut self.0, mapping);
        }
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        let last = self.at_or_before(range.end.saturating_sub(1)).copied();
        let Some(last) = last.filter(|last| last.end > range.start && !range.is_empty()) else {
            return;
        };
        let first = self.find(range.start).copied();
        let (below, rest) = split(self.0.take(), first.map_or(range.start, |first| first.start));
        self.0 = join(below, split(rest, range.end).1);
        if let Some(first) = first.filter(|first| first.start < range.start) {
            insert(&mut self.0, Mapping { end: range.start, ..first });
        }
        // Something else lay there, so a guess went too far.
        if last.end > range.end && last.basis != Basis::OffsetToGuessedEnd {
            insert(&mut self.0, Mapping { start: range.end, ..last });
        }
    }
}

fn insert(tree: &mut Tree, mapping: Mapping) {
    match tree {
        Some(node) if priority(&node.mapping) > priority(&mapping) => {
            let node = Arc::make_mut(node);
            let is_below = mapping.start < node.mapping.start;
            insert(if is_below { &mut node.below } else { &mut node.above }, mapping);
        }
        _ => {
            let (below, above) = split(tree.take(), mapping.start);
            *tree = Some(Arc::new(Node { mapping, below, above }));
        }
    }
}

/// The mappings that start before `address`, and the others.
fn split(tree: Tree, address: u64) -> (Tree, Tree) {
    let Some(mut root) = tree else { return (None, None) };
    let node = Arc::make_mut(&mut root);
    let other;
    if node.mapping.start < address {
        (node.above, other) = split(node.above.take(), address);
        (Some(root), other)
    } else {
        (other, node.below) = split(node.below.take(), address);
        (other, Some(root))
    }
}

fn join(below: Tree, above: Tree) -> Tree {
    match (below, above) {
        (Some(mut low), Some(high)) if priority(&low.mapping) > priority(&high.mapping) => {
            let node = Arc::make_mut(&mut low);
            node.above = join(node.above.take(), Some(high));
            Some(low)
        }
        (low @ Some(_), Some(mut high)) => {
            let node = Arc::make_mut(&mut high);
            node.below = join(low, node.below.take());
            Some(high)
        }
        (below, above) => below.or(above),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_version_equals_a_table_of_addresses(
            steps in prop::collection::vec((0..60u64, 0..20u64, any::<bool>()), 1..40)
        ) {
            let mut versions = vec![(Space::default(), [None; 80])];
            for (index, (start, length, is_map)) in steps.into_iter().enumerate() {
                let (mut space, mut table) = versions[index].clone();
                let (end, image) = (start + length, LoggedImageId(index as u32));
                match is_map {
                    true => space.map(Mapping { start, end, bias: 0, file_bias: 0, image, basis: Basis::Elf }),
                    false => space.unmap(start..end),
                }
                table[start as usize..end as usize].fill(is_map.then_some(image));
                versions.push((space, table));
            }
            for (space, table) in &versions {
                for (address, image) in table.iter().enumerate() {
                    prop_assert_eq!(space.find(address as u64).map(|found| found.image), *image);
                }
            }
        }
    }
}
