//! `diff`: whether a program got slower, and where.

mod builds;
mod changes;
mod comparison;
mod heading;
mod noise;
mod page;
mod picture;
mod runs;
mod scale;
mod speeds;
mod table;
mod view;

pub use view::Diff;
