//! Turns hwpmc logs into resolved samples and profiles.
//!
//! [`Source::open`] recognises a file by its content. A [`Recording`] makes the first pass over a log and builds the history of its address
//! spaces. The second pass yields each [`Sample`] with the mappings of its own moment, and a
//! [`Profile`] counts those samples by stack. [`Live`] does the same for a log that is still
//! being written. Work is spread over rayon's current thread pool, and no result depends on its
//! size.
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

mod diagnostics;
mod events;
mod facts;
mod history;
mod import;
mod infer;
mod input;
mod labels;
mod limits;
mod live;
mod maps;
mod mend;
mod profile;
mod progress;
mod recording;
mod sample;
mod selection;
mod source;
mod stream;

pub use diagnostics::{Cause, Error, Warning};
pub use events::{Event, EventId};
pub use facts::{Facts, PageSizeSource};
pub use history::{GUESSED_LENGTH, ImageId, LoggedImage};
pub use import::{HardwareTrace, Imported, Switch, TextKind, TraceStream};
pub use input::LogFile;
pub use labels::Labels;
pub use live::Live;
pub use maps::MappedCode;
pub use mend::{Cut, LoggedStack, Mender};
pub use profile::{
    Detail, Fit, Frame, FrameFilter, Group, ImageUse, Index, Place, Profile, Query, Row, RowFinder,
    Task,
};
pub use progress::Progress;
pub use recording::{Options, Recording};
pub use sample::{Code, Location, Sample};
pub use selection::{Glob, Selection};
pub use source::Source;
pub use stream::Chunk;

type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
