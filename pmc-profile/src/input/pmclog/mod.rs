//! hwpmc's logs, from any recorder.

mod decode;
pub mod ibs;
mod scan;
mod swallowed;
mod walk;

pub use decode::Decoder;
pub use scan::scan;
