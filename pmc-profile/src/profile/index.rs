//! Leads from each sample to its row of a profile, for the views that go sample by sample.

use foldhash::{HashMap, HashSet};

use super::build::{FrameTable, group};
use super::key::{GroupKey, Place, Stretch, random_seed, raw_hash};
use super::{Profile, Query};
use crate::mend::{Link, mended_places};
use crate::{Error, ImageId, IndexSet, Recording, Sample};

/// Forgetting costs only time.
const MAX_REMEMBERED: usize = 1 << 19;

/// A profile, and the means to tell which of its rows a sample went into.
pub struct Index {
    profile: Profile,
    query: Query,
    table: FrameTable,
    /// For each place, its list of frames in `table`.
    lists: HashMap<Place, u32>,
}

impl Recording {
    /// Like [`Self::profile`], for a caller who will then go through the samples.
    pub fn index(&self, query: &Query) -> Result<Index, Error> {
        let (profile, table) = self.count(query)?;
        let lists = table.lists_by_place().collect();
        Ok(Index { profile, query: query.clone(), table, lists })
    }
}

impl Index {
    /// The profile.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// A finder for one thread.
    pub fn finder(&self) -> RowFinder<'_> {
        let (known, chains, rows) = Default::default();
        let distrusted = self.profile.distrusted_images();
        RowFinder { index: self, distrusted, seed: random_seed(), known, chains, rows }
    }

    /// The frames of a mended stack, outermost first; `None` if the log has changed since it was
    /// counted.
    fn frames(&self, places: &[Place]) -> Option<Vec<u32>> {
        let mut frames = Vec::with_capacity(places.len());
        for place in places.iter().rev() {
            frames.extend(self.table.list(*self.lists.get(place)?));
        }
        Some(frames)
    }

    /// The leaves that give the same row as the sample's own.
    fn stretch(&self, leaf: Place, sample: &Sample<'_>) -> Stretch {
        match Stretch::around(leaf, sample, &self.query) {
            Stretch { is_exact: true, .. } => Stretch { place: leaf, length: 1, is_exact: true },
            around => around,
        }
    }

    fn row(&self, mut stack: Vec<u32>, key: &GroupKey, sample: &Sample<'_>) -> Option<u32> {
        let Self { profile, query, table, .. } = self;
        table.sieve.apply(&mut stack, key.in_idle_thread).then_some(())?;
        let group = profile.groups.binary_search(&group(key, sample.context, query)).ok()? as u32;
        let order = |row| (profile.frame_indices(row), row.group).cmp(&(&stack, group));
        profile.rows.binary_search_by(order).ok().map(|row| row as u32)
    }
}

/// Finds the rows of samples, and remembers the stacks that it has met.
pub struct RowFinder<'a> {
    index: &'a Index,
    distrusted: HashSet<ImageId>,
    seed: u64,
    /// By the hash of the raw callers.
    known: HashMap<u128, Known>,
    /// Callers as they were logged, innermost first.
    chains: IndexSet<Vec<Place>>,
    /// By group, chain, and the leaf's list of frames and its link.
    rows: HashMap<(GroupKey, u32, u32, Link), Option<u32>>,
}

struct Known {
    chain: u32,
    /// What the last sample under these callers had.
    last: Option<(GroupKey, Stretch, Option<u32>)>,
}

impl RowFinder<'_> {
    /// A position in [`Profile::rows`]; `None` if the query does not take the sample.
    pub fn row_of(&mut self, sample: &Sample<'_>) -> Option<usize> {
        let Self { index, distrusted, seed, known, chains, rows } = self;
        index.query.selection.takes(sample).then_some(())?;
        let key = GroupKey::of(sample, &index.query);
        if !index.query.needs_stacks() {
            let same = (key, 0, 0, Link::default());
            let row = rows.entry(same).or_insert_with(|| index.row(vec![], &key, sample));
            return row.map(|row| row as usize);
        }
        if known.len() == MAX_REMEMBERED {
            known.clear();
        }
        let callers = || sample.callers(sample.leaf().1).map(Place::from).collect();
        let Known { chain, last } = known
            .entry(raw_hash(sample, *seed))
            .or_insert_with(|| Known { chain: chains.insert_full(callers()).0 as u32, last: None });
        let leaf = Place::from(sample.leaf().0);
        last.take_if(|last| last.0 != key || last.1.offset_of(leaf).is_none());
        let (.., row) = last.get_or_insert_with(|| {
            let stretch = index.stretch(leaf, sample);
            let row = index.lists.get(&stretch.place).and_then(|&list| {
                let link = |place| Link::of(place, sample.context, |id| !distrusted.contains(&id));
                *rows.entry((key, *chain, list, link(stretch.place))).or_insert_with(|| {
                    let logged = [&stretch.place].into_iter().chain(&chains[*chain as usize]);
                    let linked: Vec<_> = logged.map(|&place| (place, link(place))).collect();
                    let stack = mended_places(&linked, key.marked, sample.context);
                    index.row(index.frames(&stack)?, &key, sample)
                })
            });
            (key, stretch, row)
        });
        row.map(|row| row as usize)
    }
}
