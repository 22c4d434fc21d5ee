//! Turns hwpmc logs into resolved samples and profiles.
//!
//! [`Recording::open`] makes the first pass over a log and builds the history of its address
//! spaces. The second pass yields each [`Sample`] with the mappings of its own moment, and a
//! [`Profile`] counts those samples by stack. [`Live`] does the same for a log that is still
//! being written. Work is spread over rayon's current thread pool, and no result depends on its
//! size.
//!
//! ```no_run
//! use pmc_profile::{LogFile, Options, Query, Recording};
//!
//! let recording = Recording::open(LogFile::open("out.pmclog".as_ref())?, &Options::default())?;
//! let profile = recording.profile(&Query::default())?;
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
mod infer;
mod input;
mod live;
mod profile;
mod recording;
mod sample;
mod selection;
mod stream;

pub use diagnostics::{Error, Warning};
pub use events::{Event, EventId};
pub use facts::{Facts, PageSizeSource};
pub use history::{GUESSED_LENGTH, ImageId, LoggedImage};
pub use input::LogFile;
pub use live::Live;
pub use profile::{Detail, Fit, Frame, Group, ImageUse, Profile, Query, Row, Task};
pub use recording::{Options, Recording};
pub use sample::{Code, Location, Sample};
pub use selection::Selection;
pub use stream::Chunk;

type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
