//! Tells which samples a query takes, to those who go through a log's records themselves.

use super::query::{Detail, Query};
use crate::history::Sample;
use crate::model::{Profile, TimedSample};

impl Query {
    /// The cheapest query whose profile lets [`Self::takes`] answer for this one.
    pub fn for_choosing(self) -> Self {
        Self { detail: Detail::NoStacks, keeps_samples: self.filter.drops_samples(), ..self }
    }

    /// Whether it takes `sample`. `profile` is what it made of that sample's log.
    pub fn takes(&self, sample: &Sample<'_>, profile: &Profile) -> bool {
        if self.filter.drops_samples() {
            return profile.sample_at(sample.raw.offset).is_some();
        }
        self.needs_event(&sample.context.events.list[sample.event.0])
            && self.selection.takes(sample)
    }
}

impl Profile {
    /// In the profile of one log, the kept sample whose record starts at `offset`.
    pub fn sample_at(&self, offset: u64) -> Option<&TimedSample> {
        let samples = self.timed_samples();
        samples.binary_search_by_key(&offset, |sample| sample.offset).ok().map(|at| &samples[at])
    }
}
