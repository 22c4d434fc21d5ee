//! The profile that every input is counted into, and that every view reads.

mod axis;
mod code;
mod contents;
pub mod entries;
mod labels;
mod normalize;
mod profile;
mod qualifier;
mod rows;
mod table;
mod weight;

pub use axis::Axis;
pub use code::{Fit, Frame, Function, ImageUse, Location};
pub use contents::Contents;
pub use labels::Labels;
pub use profile::Profile;
pub use qualifier::Qualifier;
pub use rows::{Cut, Group, Row, State, Task, TimedSample};
pub use table::{FileId, FunctionId, GroupId, Id, ImageId, LocationId, StackId, Table};
pub use weight::{Unit, Weighting};
