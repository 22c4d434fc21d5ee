//! The formats that are read. Each gives an [`Outline`] and then [`RawSample`]s, or, if it has only
//! sums of named stacks, a profile.

mod decoder;
mod file;
mod outline;
pub mod perf;
pub mod pmclog;
mod sample;
pub mod text;
mod window;

pub use decoder::{Decoder, is_known};
pub use file::LogFile;
pub use outline::Outline;
pub use sample::{RawSample, StackEnd};
pub use window::Window;
