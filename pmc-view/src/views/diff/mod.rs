//! `diff`: what changed between two inputs, each taken as shares of its own total.

mod builds;
mod comparison;
mod view;

pub use view::Diff;
