//! A function's instructions and source lines, with what was sampled at each.

mod build;
mod disassemble;
mod print;

pub use build::listings;
pub use disassemble::x86_texts;
pub use print::{Sources, write_data, write_text};
