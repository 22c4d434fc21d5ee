//! The records of a log, less the samples that the options leave out.

use pmc_profile::{Chunk, Piece, Profile, Query, Recording, Sample};
use pmclog_format::{Kind, RawRecord};

use super::open::require_log;
use super::set::Inputs;
use crate::error::Error;

#[derive(Clone, Copy)]
pub struct Chosen<'a> {
    pub log: &'a Recording,
    /// `None` if every sample is taken.
    choice: Option<(&'a Query, &'a Profile)>,
}

impl Inputs<'_> {
    pub fn for_each_chosen(
        &self,
        mut visit: impl FnMut(Chosen<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.choice.filters() && self.choice.event.is_empty() {
            return self.for_each(|source| visit(Chosen::all(require_log(source)?)));
        }
        let query = self.query().for_choosing();
        self.check(&query)?;
        let mut is_empty = true;
        self.for_each(|source| {
            let profile = source.profile(&query)?;
            self.review(source, &profile);
            is_empty &= profile.rows().is_empty();
            visit(Chosen { log: require_log(source)?, choice: Some((&query, &profile)) })
        })?;
        self.explain_if_empty(is_empty)
    }
}

impl<'a> Chosen<'a> {
    pub fn all(log: &'a Recording) -> Self {
        Self { log, choice: None }
    }

    pub fn takes_all(&self) -> bool {
        self.choice.is_none()
    }

    /// Whether samples of which only the time is known are among them.
    pub fn takes_lost(&self, stamp: u64) -> bool {
        let seconds = self.log.facts().seconds(stamp);
        self.choice.is_none_or(|(query, _)| {
            query.selection.takes_any_sample_at(seconds) && !query.filter.drops_samples()
        })
    }

    pub fn takes(&self, sample: &Sample<'_>) -> bool {
        self.choice.is_none_or(|(query, profile)| query.takes(sample, profile))
    }

    /// The parts of a wait that lie in the times that are chosen, if that cuts it.
    pub fn pieces_of(&self, wait: &Sample<'_>) -> Option<Vec<Piece>> {
        let selection = &self.choice?.0.selection;
        let is_whole = |own: &Vec<Piece>| matches!(&own[..], [only] if only.weight == wait.period);
        (wait.raw.is_wait() && !selection.seconds.is_empty())
            .then(|| selection.pieces_of(wait, None))
            .filter(|pieces| !is_whole(pieces))
    }

    /// Those of one chunk. A sample's note goes with its sample.
    pub fn records<'c>(&self, chunk: Chunk<'c>) -> impl Iterator<Item = RawRecord<'c>> + use<'c> {
        let (takes_all, mut taken) = (self.takes_all(), Vec::new());
        if !takes_all {
            chunk.for_each_sample(|sample| {
                if self.takes(sample) {
                    taken.push(sample.raw.offset);
                }
            });
        }
        chunk.records().filter(move |raw| {
            let sample = match raw.kind() {
                _ if takes_all => None,
                Kind::CallChain | Kind::PcSample => Some(raw.offset()),
                _ if raw.is_wait() => Some(raw.offset()),
                _ => raw.is_sample_note().then(|| raw.offset() + raw.bytes().len() as u64),
            };
            sample.is_none_or(|offset| taken.binary_search(&offset).is_ok())
        })
    }

    /// Visits them in file order.
    pub fn for_each_record(
        &self,
        mut visit: impl FnMut(&RawRecord<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.log
            .stream()
            .for_each_chunk(|chunk| self.records(chunk).try_for_each(|raw| visit(&raw)))
    }
}
