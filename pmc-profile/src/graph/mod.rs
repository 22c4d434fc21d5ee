//! The sums that views show: one call tree, one graph of callers and callees, and one timeline.

mod costs;
mod timeline;
mod tree;
mod walk;

pub use costs::{Cost, Costs, Measure, Pair};
pub use timeline::{Column, Timeline, Track};
pub use tree::{Branch, CallTree, Node, Pruning};
pub use walk::StackWalk;
