//! A function's instructions and source lines, with what was sampled at each.

mod branches;
mod build;
mod disassemble;
mod print;
mod sources;

pub use branches::TakenBranches;
pub use build::{Listing, listings};
pub use disassemble::{Flow, Instruction, disassemble, x86_texts};
pub use print::{write_data, write_text};
pub use sources::Sources;
