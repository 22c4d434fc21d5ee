//! Profiles in the formats of other tools.

mod callgrind;
mod firefox;
#[cfg(feature = "parquet")]
mod parquet;
mod pprof;
mod speedscope;

pub use callgrind::write_callgrind;
pub use firefox::write_firefox;
#[cfg(feature = "parquet")]
pub use parquet::write_parquet;
use pmc_profile::Profile;
pub use pprof::write_pprof;
pub use speedscope::write_speedscope;

use crate::IndexSet;

/// The events that a profile has samples of: `first`, then the others by name.
pub(crate) fn events<'a>(profile: &'a Profile, first: &'a str) -> IndexSet<&'a str> {
    let names: std::collections::BTreeSet<_> =
        profile.rows().iter().map(|row| &*profile.group(row).event).collect();
    [if first.is_empty() { "samples" } else { first }].into_iter().chain(names).collect()
}
