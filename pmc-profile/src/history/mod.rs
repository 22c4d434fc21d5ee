//! Gives each sample the processes, mappings and counters of its own moment.

mod batch;
mod context;
mod event_names;
mod events;
mod extras;
mod facts;
mod images;
mod infer;
mod live;
mod maps;
mod moment;
mod options;
mod perf;
mod place;
mod processes;
mod recording;
mod replay;
mod sample;
mod space;
mod stream;
mod timed_code;

pub use context::Context;
pub use event_names::has_event_tables;
pub use events::{Event, EventId, Role};
pub use facts::{Facts, Marker, PageSizeSource};
pub use images::{LoggedImage, LoggedImageId};
pub use live::Live;
pub use maps::MappedCode;
pub use moment::Moment;
pub use options::Options;
pub use place::GUESSED_LENGTH;
pub use processes::NameId;
pub use recording::Recording;
pub use sample::{Address, Code, Sample};
pub use space::Mapping;
pub use stream::{Chunk, Stream};
