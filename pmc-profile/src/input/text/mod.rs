//! Profiles that come as text, in whatever way it was saved.

mod call_graph;
mod folded;
mod lines;
mod read;
mod stacks;

pub use read::{Imported, TextKind, kind_of, read};
