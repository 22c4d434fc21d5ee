//! Profiles made from other profiles. Each transform maps ids, and names nothing anew.

mod filter;
mod glob;
mod idle;
mod merge;
mod reshape;

pub use filter::{FrameFilter, Root, Side};
pub use glob::Glob;
pub use merge::Merger;
