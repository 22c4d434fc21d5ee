//! The findings that both forms show. They are of the whole capture, whatever the filters.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pmc_output::advice;
use pmc_profile::{
    Cut, Event, Facts, Function, ImageUse, PageSizeSource, Profile, Query, Row, Source,
};
use pmclog_format::{Kind, Mode};

/// The query for the profile that [`Health`] needs.
pub fn query(event: &str) -> Query {
    Query { events: Some(vec![event.into()]), no_inline: true, no_lost: true, ..Query::default() }
}

/// What the filters leave.
pub struct Selected {
    pub samples: u64,
    pub filters: String,
}

pub struct Health<'a> {
    pub selected: Option<Selected>,
    pub(super) source: &'a Source,
    pub(super) profile: &'a Profile,
    /// The event that the shares are of.
    pub(super) event: Option<&'a Event>,
    pub(super) samples: u64,
    /// `None` if nothing tells idle samples from others.
    pub(super) idle: Option<u64>,
    pub(super) unnamed: u64,
    pub(super) cuts: BTreeMap<Cut, u64>,
    /// The samples in whose stack callers are missing between two frames.
    pub(super) with_gaps: u64,
    /// The greatest depth, and the samples that have it.
    pub(super) deepest: (usize, u64),
    pub(super) images: Vec<&'a ImageUse>,
}

impl<'a> Health<'a> {
    /// `profile` holds all samples of `event`.
    pub fn new(source: &'a Source, profile: &'a Profile, event: &str) -> Self {
        let count = |test: &dyn Fn(&Row) -> bool| {
            profile.rows().iter().filter(|row| test(row)).map(|row| row.samples).sum()
        };
        let event = source.events().iter().find(|own| own.name == event);
        let has_gap = profile.stacks_with(|at| profile[at.function].is_mark(Function::GAP));
        let mut images: Vec<_> = profile.images().iter().collect();
        images.sort_by_key(|used| (Reverse(used.samples), &used.path));
        // Names from the log need no file, but the user should still learn whether one is at hand.
        for files in images.iter().filter_map(|used| used.files.as_ref()) {
            files.has_dwarf();
        }

        // The idle thread is known by its process's record, or else by its functions.
        let idle = count(&|row| row.is_idle);
        let lacks_processes = source
            .recording()
            .is_none_or(|log| !log.facts().records.contains_key(&Kind::ProcessCreate));
        let is_nameless = |row: &Row| {
            profile
                .leaf(row.stack)
                .is_some_and(|leaf| leaf.location.is_kernel && !leaf.function.is_named)
        };
        let may_hide_idle = idle == 0
            && lacks_processes
            && event.is_some_and(|event| event.mode.is_none_or(Mode::is_system))
            && count(&is_nameless) > 0;
        Self {
            selected: None,
            source,
            profile,
            event,
            samples: profile.samples(),
            idle: (!may_hide_idle).then_some(idle),
            unnamed: advice::unnamed(profile),
            cuts: advice::cuts(profile.rows().iter()),
            with_gaps: count(&|row| has_gap[row.stack]),
            deepest: profile.depths().last_key_value().map_or((0, 0), |(&depth, &n)| (depth, n)),
            images,
        }
    }
}

/// The samples of `events` on each CPU that is known to have been sampled.
pub fn cpus<'a>(events: impl IntoIterator<Item = &'a Event>) -> BTreeMap<u32, u64> {
    let mut cpus = BTreeMap::new();
    for event in events.into_iter().filter(|event| event.mode.is_none_or(Mode::is_sampling)) {
        for (&cpu, samples) in &event.cpus {
            *cpus.entry(cpu).or_default() += samples;
        }
    }
    cpus
}

pub fn page_size_source(facts: &Facts) -> &'static str {
    match facts.page_size_source {
        PageSizeSource::Recorded => "recorded",
        PageSizeSource::Given => "given",
        PageSizeSource::Inferred => "inferred",
        PageSizeSource::Ambiguous => "ambiguous",
        PageSizeSource::Assumed => "assumed",
    }
}
