//! Profiles for tools that optimise a program: LLVM's sample profile, and BOLT's.

pub mod bolt;
mod flow;
pub mod llvm;
mod recorded;

pub use recorded::Recorded;
