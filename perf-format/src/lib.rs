//! Decodes the records of Linux's perf_event, from a ring or a file, and the headers of perf.data.
//!
//! [`Raw`] frames a record. What a sample holds depends on its counter, whose [`Layout`] decodes it.
//! A record that is too short for its fields gives `None`, and never zeros.
//!
//! The other crates for this format assert on their input and drop hardware traces. This one is
//! internal to pmcstat-rs and pmc-view, and may change in any release.

mod attributes;
mod branches;
mod features;
mod fields;
mod header;
mod memory;
mod names;
mod record;
mod registers;
mod sample;

pub use attributes::{Attributes, Layout, has};
pub use branches::{Branch, Branches};
pub use features::{Date, Features};
pub use fields::{Fields, Order, Words};
pub use header::{Error, Event, Header, is_perf_data};
pub use memory::Memory;
pub use record::{FileId, Mmap, Mode, Origin, Raw, Record, kind};
pub use registers::{Family, Registers, UserState};
pub use sample::{Count, Counts, Sample};
