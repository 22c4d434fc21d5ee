//! Turns hwpmc logs into resolved samples and profiles.
//!
//! [`Source::open`] recognises a file by its content, and makes the first pass: a [`Recording`]
//! knows the history of its address spaces. The second pass gives each [`Sample`] the mappings of
//! its own moment, and counts a [`Profile`]. [`Costs`] adds that up into trees and tables. [`Live`]
//! follows a log that is still being written. Work is spread over rayon's current thread pool, and
//! no result depends on its size.
//!
//! ```no_run
//! use pmc_profile::{Options, Query, Source};
//!
//! let sources = Source::open("out.pmclog".as_ref(), &Options::default())?;
//! let profile = sources[0].profile(&Query::default())?;
//! for row in profile.rows() {
//!     let names: Vec<_> = profile.stack(row).map(|frame| &*frame.name).collect();
//!     println!("{} {}", names.join(";"), row.samples);
//! }
//! # Ok::<(), pmc_profile::Error>(())
//! ```

mod count;
mod error;
mod graph;
mod history;
mod input;
mod limits;
mod lossy;
mod model;
mod progress;
mod source;
mod transform;

pub use count::{
    BranchCounts, Branches, Detail, LiveCounts, Piece, Query, SampledAccess, Selection, Split,
    Variable,
};
pub use error::{Cause, Error, Warning};
pub use graph::{
    Branch, CallTree, Column, Cost, Costs, Measure, Node, Pair, Pruning, StackWalk, Timeline, Track,
};
pub use history::{
    Address, Chunk, Code, Event, EventId, Facts, GUESSED_LENGTH, Live, LoggedImage, LoggedImageId,
    MappedCode, Marker, Moment, Options, PageSizeSource, Recording, Role, Sample, Stream,
    has_event_tables,
};
pub use input::cores::names_a_core;
pub use input::extras::{Access, AccessKind, Level, Misses};
pub use input::import::ImportKind;
#[doc(hidden)]
pub use input::import::pprof::messages as pprof;
#[doc(hidden)]
pub use input::perf::machine_of;
pub use input::perf::{HardwareTrace, Switch, TraceStream};
pub use input::{LogFile, RawSample};
pub use limits::MAX_JOINED_LOGS;
pub use model::{
    Axis, Contents, Cut, FileId, Fit, Frame, Function, FunctionId, Group, GroupId, Id, ImageId,
    ImageUse, Labels, Location, LocationId, Profile, Qualifier, Row, StackId, State, Table, Task,
    TimedSample, Unit, Weighting,
};
pub use progress::Progress;
pub use source::{Import, Source};
pub use transform::{FrameFilter, Glob, Merger, Root, Side};
