//! The call tree, of which some branches are open.

use pmc_profile::{Branch, CallTree, Costs, Profile, Pruning};

use super::model::{Entry, Nesting};

/// Branches under one in so many samples are left out.
const THINNEST: u64 = 10_000;
/// Those with at least one in so many start open.
const OPEN: u64 = 10;

pub struct Tree {
    nodes: CallTree<u64>,
    is_open: Vec<bool>,
}

impl Tree {
    pub fn new(costs: &Costs<'_, u64>) -> Self {
        let mut nodes =
            costs.callee_tree(Pruning { least: costs.total() / THINNEST, levels: None });
        nodes.retain(|node| matches!(node.branch, Branch::Frame(_)));
        let is_open = nodes.iter().map(|node| node.size >= costs.total().div_ceil(OPEN)).collect();
        Self { nodes, is_open }
    }

    pub fn set_open(&mut self, node: usize, is_open: bool) {
        self.is_open[node] = is_open;
    }

    /// Those that no closed branch hides.
    pub fn entries(&self, profile: &Profile) -> Vec<Entry> {
        let (mut entries, mut deepest) = (Vec::new(), 0);
        for (index, node) in self.nodes.iter().enumerate() {
            let Branch::Frame(location) = node.branch else { continue };
            if node.depth > deepest {
                continue;
            }
            deepest = node.depth + usize::from(self.is_open[index]);
            let has_callees = self.nodes.get(index + 1).is_some_and(|next| next.depth > node.depth);
            let is_open = has_callees.then_some(self.is_open[index]);
            let nesting = Some(Nesting { node: index, depth: node.depth, is_open });
            entries.push(Entry { function: profile[location].function, cost: node.cost, nesting });
        }
        entries
    }
}
