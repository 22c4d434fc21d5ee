//! Counts the taken branches that samples carry, and the straight runs of code between them.

use std::ops::AddAssign;

use foldhash::HashMap;

use super::build::RawProfile;
use super::counter::{Counted, KeptSample};
use super::place::Place;
use super::query::{Detail, Query, Split};
use super::shared::{Counts, GroupKey, RowKey};
use crate::error::Error;
use crate::history::{Chunk, Recording, Sample};
use crate::input::StackEnd;
use crate::input::extras::{Branch, Extras};
use crate::limits;
use crate::model::{Fit, Profile, StackId};

/// How often a branch was taken, and what that cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BranchCounts {
    /// The times that it was recorded.
    pub taken: u64,
    /// Those of them for which the processor told how it had predicted.
    pub judged: u64,
    /// Those of these that it had got wrong.
    pub mispredicted: u64,
    /// Those for which it told the cycles since the branch before.
    pub timed: u64,
    /// The sum of those.
    pub cycles: u64,
}

impl BranchCounts {
    fn of(branch: &Branch) -> Self {
        Self {
            taken: 1,
            judged: branch.is_mispredicted.is_some().into(),
            mispredicted: (branch.is_mispredicted == Some(true)).into(),
            timed: branch.cycles.is_some().into(),
            cycles: branch.cycles.unwrap_or(0).into(),
        }
    }
}

impl AddAssign for BranchCounts {
    fn add_assign(&mut self, other: Self) {
        self.taken += other.taken;
        self.judged += other.judged;
        self.mispredicted += other.mispredicted;
        self.timed += other.timed;
        self.cycles += other.cycles;
    }
}

/// The branches of one log. An end of one is a stack of [`Self::code`]: a function, and those
/// that are inlined there.
#[derive(Debug, Default)]
pub struct Branches {
    /// It has addresses and lines, and no counts of its own.
    pub code: Profile,
    /// The samples that had any.
    pub samples: u64,
    /// By source and target.
    pub taken: Vec<([StackId; 2], BranchCounts)>,
    /// How often code ran from a branch's target to the next branch, by those two.
    pub runs: Vec<([StackId; 2], u64)>,
}

#[derive(Default)]
struct Tally {
    samples: u64,
    taken: HashMap<[Place; 2], BranchCounts>,
    runs: HashMap<[Place; 2], u64>,
    /// That of any sample.
    group: Option<GroupKey>,
}

impl Tally {
    fn add(&mut self, sample: &Sample<'_>, extras: &Extras) {
        if extras.branches.is_empty() || self.size() > limits::BRANCHES.most {
            return;
        }
        self.samples += 1;
        self.group.get_or_insert_with(|| GroupKey::of(sample, &Split::default()));
        let mut newer = None;
        for branch in &extras.branches {
            let [from, to] =
                [branch.from, branch.to].map(|address| Place::from(sample.locate(address)));
            *self.taken.entry([from, to]).or_default() += BranchCounts::of(branch);
            if let Some(end) =
                newer.replace(from).filter(|&end| extras.has_runs && to.is_alike(end))
            {
                *self.runs.entry([to, end]).or_default() += 1;
            }
        }
    }

    fn size(&self) -> u64 {
        (self.taken.len() + self.runs.len()) as u64
    }

    fn joined(mut self, other: Self) -> Self {
        self.samples += other.samples;
        self.group = self.group.or(other.group);
        for (ends, counts) in other.taken {
            *self.taken.entry(ends).or_default() += counts;
        }
        for (ends, count) in other.runs {
            *self.runs.entry(ends).or_default() += count;
        }
        self
    }
}

impl Recording {
    /// Those of the samples that `query` takes. `chosen` is the log's profile for that query, and
    /// must keep its samples if a filter on frames drops any.
    pub fn branches(&self, query: &Query, chosen: &Profile) -> Result<Branches, Error> {
        let add = |tally: &mut Tally, chunk: Chunk<'_>| {
            chunk.for_each_with_extras(
                |sample| query.takes(sample, chosen),
                |sample, extras| tally.add(sample, extras),
            );
        };
        let tallies = self.stream.fold_chunks(Tally::default, add)?;
        let tally = tallies.into_iter().reduce(Tally::joined).unwrap_or_default();
        limits::BRANCHES
            .check(tally.size())
            .map_err(|cause| Error::new(self.log().name(), cause))?;
        let Some(group) = tally.group else { return Ok(Branches::default()) };

        let mut places = Vec::from_iter(tally.taken.keys().flatten().copied());
        places.sort_unstable();
        places.dedup();
        let code = self.name_places(&places, group, query, chosen);
        let stack =
            |place| code.timed_samples()[places.partition_point(|&other| other < place)].stack;
        let mut taken =
            Vec::from_iter(tally.taken.into_iter().map(|(ends, own)| (ends.map(stack), own)));
        let mut runs =
            Vec::from_iter(tally.runs.into_iter().map(|(ends, own)| (ends.map(stack), own)));
        taken.sort_unstable_by_key(|own| own.0);
        runs.sort_unstable();
        Ok(Branches { code, samples: tally.samples, taken, runs })
    }

    /// A profile that has a sample without callers for each place, in their order.
    fn name_places(
        &self,
        places: &[Place],
        group: GroupKey,
        query: &Query,
        chosen: &Profile,
    ) -> Profile {
        let keys = (0..places.len() as u32).map(|leaf| RowKey { leaf, ..RowKey::default() });
        let sample = |key| KeptSample { key, weight: 1, nanoseconds: 0, length: 0, offset: 0 };
        let mut part =
            Counted { samples: vec![keys.clone().map(sample).collect()], ..Counted::default() };
        part.chains.push(0, &[], StackEnd::NoChain);
        let misfits = chosen.images().iter().filter(|image| image.fit != Fit::Plausible);
        let raw = RawProfile {
            rows: vec![keys.map(|key| (key, Counts::of(1, 1))).collect()],
            groups: vec![group],
            leaves: places.into(),
            chain_count: 1,
            parts: vec![part],
            fits: misfits.map(|image| (image.path.clone(), image.fit.clone())).collect(),
            ..RawProfile::default()
        };
        let Query { no_inline, no_demangle, .. } = *query;
        let query = Query {
            detail: Detail::Address,
            no_inline,
            no_demangle,
            no_mending: true,
            no_lost: true,
            ..Query::default()
        };
        raw.into_profile(&self.stream.context, &query)
    }
}
