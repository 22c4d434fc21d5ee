//! `memory` and `ibs`: two tables of the accesses to memory that samples tell of.

mod cache_lines;
mod gather;
mod ibs;
mod tally;
mod view;

pub use ibs::Ibs;
pub use view::Memory;
