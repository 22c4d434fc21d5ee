//! Works out what old logs leave out. Where the evidence is ambiguous, nothing is named.

mod page_size;
mod pie;

pub use page_size::page_size;
pub use pie::pie_biases;
