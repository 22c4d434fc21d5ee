//! The formats that are read. One with addresses gives an [`Outline`] and then [`RawSample`]s. One
//! whose frames have names gives a profile.

pub mod cores;
mod decoder;
pub mod extras;
mod file;
pub mod import;
mod outline;
mod packing;
pub mod perf;
pub mod pmclog;
mod sample;
mod window;

pub use decoder::Decoder;
pub use file::{LogFile, no_room};
pub use outline::Outline;
pub use sample::{RawSample, StackEnd, WAITS, Wait};
pub use window::Window;
