//! The command line.

mod invocation;
mod parse;
mod suffix;

pub use invocation::Invocation;
pub use parse::parse;
