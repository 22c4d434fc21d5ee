//! Leads from each sample to its row of a profile, for the views that go sample by sample.

use foldhash::HashMap;

use super::build::{FrameTable, group};
use super::key::{GroupKey, Place, Stretch, random_seed, raw_hash};
use super::{Profile, Query};
use crate::{Error, Recording, Sample};

/// Forgetting costs only time.
const MAX_REMEMBERED: usize = 1 << 19;

/// A profile, and the means to tell which of its rows a sample went into.
pub struct Index {
    profile: Profile,
    query: Query,
    table: FrameTable,
}

impl Recording {
    /// Like [`Self::profile`], for a caller who will then go through the samples.
    pub fn index(&self, query: &Query) -> Result<Index, Error> {
        let (profile, table) = self.count(query)?;
        Ok(Index { profile, query: query.clone(), table })
    }
}

impl Index {
    /// The profile.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// A finder for one thread.
    pub fn finder(&self) -> RowFinder<'_> {
        RowFinder { index: self, seed: random_seed(), known: HashMap::default() }
    }

    /// The row of a sample, and the leaves that would give the same.
    fn find(&self, sample: &Sample<'_>, key: &GroupKey) -> (Option<usize>, Stretch) {
        let Self { profile, query, table } = self;
        let (location, mapping) = sample.leaf();
        let mut stretch = Stretch { place: location.into(), length: 1, is_exact: true };
        let mut places = Vec::new();
        if query.needs_stacks() {
            let around = Stretch::around(stretch.place, sample, query);
            stretch = if around.is_exact { stretch } else { around };
            places.extend(
                [stretch.place].into_iter().chain(sample.callers(mapping).map(Place::from)),
            );
        }
        let row = || {
            let mut stack = Vec::new();
            for place in places.iter().rev() {
                stack.extend(table.of(table.places.binary_search(place).ok()? as u32));
            }
            table.sieve.apply(&mut stack, key.in_idle_thread).then_some(())?;
            let group =
                profile.groups.binary_search(&group(key, sample.context, query)).ok()? as u32;
            let rows = &profile.rows;
            rows.binary_search_by(|row| {
                (profile.frame_indices(row), row.group).cmp(&(&stack, group))
            })
            .ok()
        };
        (row(), stretch)
    }
}

/// Finds the rows of samples, and remembers the stacks that it has met.
pub struct RowFinder<'a> {
    index: &'a Index,
    seed: u64,
    known: HashMap<(u128, GroupKey), (Option<usize>, Stretch)>,
}

impl RowFinder<'_> {
    /// A position in [`Profile::rows`]; `None` if the query does not take the sample.
    pub fn row_of(&mut self, sample: &Sample<'_>) -> Option<usize> {
        let query = &self.index.query;
        query.selection.takes(sample).then_some(())?;
        let has_stack = query.needs_stacks();
        let key =
            (if has_stack { raw_hash(sample, self.seed) } else { 0 }, GroupKey::of(sample, query));
        if let Some((row, stretch)) = self.known.get(&key)
            && (!has_stack || stretch.offset_of(sample.leaf().0.into()).is_some())
        {
            return *row;
        }
        if self.known.len() == MAX_REMEMBERED {
            self.known.clear();
        }
        self.known.entry(key).insert_entry(self.index.find(sample, &key.1)).get().0
    }
}
