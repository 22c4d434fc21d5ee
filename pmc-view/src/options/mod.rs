//! The options that mean the same in every view that has them.

mod by;
mod choice;
mod files;
mod shared;
mod times;
pub mod values;

pub use by::By;
pub use choice::Choice;
pub use files::Files;
pub use shared::{Common, Limit, Process, PruningOptions, Syntax};
