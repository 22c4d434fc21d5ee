//! Counts samples by their raw stacks, then mends and names each distinct one once.

mod accesses;
mod branches;
mod build;
mod chains;
mod chooser;
mod counter;
mod fit;
mod import;
mod live;
mod lost;
mod mend;
mod place;
mod query;
mod selection;
mod shared;
mod stacker;
mod symbolize;
mod waits;

#[cfg(test)]
mod tests;

pub use accesses::{SampledAccess, Variable};
pub use branches::{BranchCounts, Branches};
pub use live::LiveCounts;
pub use query::{Detail, Query, Split};
pub use selection::Selection;
pub use waits::Piece;
