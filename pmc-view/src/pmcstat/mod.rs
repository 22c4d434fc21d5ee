//! The outputs of FreeBSD's pmcstat, in the layouts that existing tools read.
//!
//! `docs/pmcstat.md` in the repository lists where they differ on purpose.

mod call_graph;
mod call_tree;
pub mod dump;
mod gprof;
mod listings;
mod sites;
mod statistics;
pub mod top;

use std::collections::BTreeMap;

use pmc_profile::{Detail, Event, EventId, Profile, Query, Recording, Selection};
use pmclog_format::Mode;

use crate::privacy::KernelFrames;
use crate::{Error, advice, printable};

/// What pmcstat's flags say of an analysis.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `-c` and `-i`.
    pub selection: Selection,
    /// `-z`: the frames to keep, the sampled one included.
    pub depth: usize,
    /// `-A` and `-I`: keep the sampled addresses of a function apart.
    pub by_address: bool,
    /// `-r`: what to print in front of each path.
    pub root: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { selection: Selection::default(), depth: 16, by_address: false, root: String::new() }
    }
}

/// A log from which any of pmcstat's reports can be written.
#[derive(Debug)]
pub struct Analysis<'a> {
    recording: &'a Recording,
    settings: Settings,
    profile: Profile,
}

/// One of hwpmc's counters: an event, and its CPU if it is system-wide.
type Counter = (EventId, Option<u16>);

fn counter(events: &[Event], event: EventId, cpu: u16) -> Counter {
    (event, events[event.0].mode.is_some_and(Mode::is_system).then_some(cpu))
}

/// A name as one word, since the tools that read these layouts split at blanks.
fn word(name: &str) -> String {
    printable(name).replace(' ', "_")
}

impl<'a> Analysis<'a> {
    /// Counts the samples that `settings` selects.
    pub fn new(recording: &'a Recording, settings: Settings) -> Result<Self, Error> {
        let mut query = Query::default();
        query.selection = settings.selection.clone();
        query.detail = if settings.by_address { Detail::Address } else { Detail::Function };
        (query.no_inline, query.no_demangle, query.by_cpu) = (true, true, true);
        Ok(Self { recording, settings, profile: recording.profile(&query)? })
    }

    /// What its reports show of the kernel.
    pub fn kernel_frames(&self) -> KernelFrames {
        KernelFrames::of(&self.profile)
    }

    /// What the user should know of the losses, names and stacks.
    pub fn warnings(&self) -> Vec<String> {
        let missing = advice::missing_images(&self.profile, self.recording);
        let missing = missing.iter().map(|path| format!("Cannot open \"{}\".", self.rooted(path)));
        let doubts = advice::about_builds(&self.profile, self.recording);
        let cuts = advice::about_stacks(&self.profile, self.recording);
        advice::losses(self.recording.facts())
            .into_iter()
            .chain(missing)
            .chain(doubts)
            .chain(cuts)
            .collect()
    }

    fn rooted(&self, path: &str) -> String {
        let root = if path.starts_with('/') { &*self.settings.root } else { "" };
        printable(&format!("{root}{path}")).into()
    }

    fn event_name(&self, counter: Counter) -> &str {
        &self.recording.events()[counter.0.0].name
    }

    /// The rows of each counter that has samples, in the order of allocation.
    fn rows_by_counter(&self) -> BTreeMap<Counter, Vec<&pmc_profile::Row>> {
        let events = self.recording.events();
        let ids: BTreeMap<_, _> = events.iter().map(|event| &*event.name).zip(0..).collect();
        let mut counters = BTreeMap::<_, Vec<_>>::new();
        for row in self.profile.rows() {
            let group = self.profile.group(row);
            let key = counter(events, EventId(ids[&*group.event]), group.cpu.unwrap_or(0));
            counters.entry(key).or_default().push(row);
        }
        counters
    }
}
