//! Counts the samples of a log that is still being written. They are named only when a profile is
//! asked for, as names may come after samples.

use foldhash::HashMap;

use super::build::RawProfile;
use super::counter::Counted;
use super::place::Place;
use super::query::Query;
use super::shared::{Counts, GroupKey, RowKey};
use crate::history::{Live, LoggedImageId, Sample};
use crate::input::StackEnd;
use crate::model::Profile;

/// Samples from a [`Live`], by their stacks.
#[derive(Clone, Debug, Default)]
pub struct LiveCounts {
    stacks: HashMap<(GroupKey, Vec<Place>, StackEnd), Counts>,
    overruns: HashMap<LoggedImageId, u64>,
}

impl LiveCounts {
    /// Counts a sample, if `query` selects it.
    pub fn add(&mut self, sample: &Sample<'_>, query: &Query) {
        if query.selection.takes(sample) {
            let places = sample.addresses().map(Place::from).collect();
            let key = (GroupKey::of(sample, &query.split), places, sample.raw.end);
            self.stacks.entry(key).or_default().add(Counts::of(1, sample.period));
            if let Some(image) = sample.overrun(sample.leaf().0) {
                *self.overruns.entry(image).or_default() += 1;
            }
        }
    }

    /// Adds other counts.
    pub fn append(&mut self, other: Self) {
        for (key, counts) in other.stacks {
            self.stacks.entry(key).or_default().add(counts);
        }
        for (image, samples) in other.overruns {
            *self.overruns.entry(image).or_default() += samples;
        }
    }

    /// Their profile, with the names that `live` has by now.
    pub fn profile(&self, live: &mut Live, query: &Query) -> Profile {
        live.refresh_names();
        let mut part = Counted { overruns: self.overruns.clone(), ..Counted::default() };
        let (mut raw, mut rows) = (RawProfile::default(), Vec::new());
        for (((group, places, end), &counts), id) in self.stacks.iter().zip(0..) {
            let first = raw.callers.len() as u32;
            raw.callers.extend(&places[1..]);
            part.chains.push(id, &Vec::from_iter(first..raw.callers.len() as u32), *end);
            raw.leaves.push(places[0]);
            raw.groups.push(*group);
            rows.push((RowKey { chain: id, leaf: id, offset: 0, group: id }, counts));
        }
        raw.chain_count = rows.len();
        raw.rows.push(rows);
        raw.parts.push(part);
        raw.into_profile(&live.context, query)
    }
}
