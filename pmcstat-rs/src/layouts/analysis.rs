//! A log, counted as one of pmcstat's reports needs it.

use std::io;

use pmc_output::advice;
use pmc_output::text::printable;
use pmc_profile::{Detail, Function, Profile, Query, Recording, Selection, Split, State};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] pmc_profile::Error),
    #[error(transparent)]
    Write(#[from] io::Error),
    #[error(transparent)]
    Output(#[from] pmc_output::Error),
}

/// What pmcstat's flags say of an analysis.
#[derive(Clone, Debug)]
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

impl Settings {
    pub(super) fn query(&self, detail: Detail) -> Query {
        Query {
            // Like pmcstat, these know nothing of waits.
            selection: Selection { states: vec![State::Running], ..self.selection.clone() },
            detail,
            split: Split { cpu: true, ..Split::default() },
            no_inline: detail != Detail::Address,
            no_demangle: true,
            no_lost: true,
            ..Query::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `-G`.
    CallGraph,
    /// `-F`.
    CallTree,
    /// `-g`.
    Gprof,
    /// `-m`.
    Leaves,
    /// `-a`.
    Frames,
}

#[derive(Debug)]
pub struct Analysis<'a> {
    pub profile: Profile,
    pub(super) recording: &'a Recording,
    pub(super) settings: &'a Settings,
}

impl<'a> Analysis<'a> {
    /// It can write that layout only.
    pub fn new(
        recording: &'a Recording,
        settings: &'a Settings,
        layout: Layout,
    ) -> Result<Self, Error> {
        let mut query = settings.query(match layout {
            Layout::CallGraph if !settings.by_address => Detail::Function,
            Layout::CallGraph | Layout::Gprof | Layout::Leaves => Detail::BareAddress,
            Layout::CallTree | Layout::Frames => Detail::Address,
        });
        query.no_mending = matches!(layout, Layout::Leaves | Layout::Frames);
        query.keeps_samples = query.no_mending || layout == Layout::CallTree;
        query.split.cpu = matches!(layout, Layout::CallGraph | Layout::CallTree);
        Ok(Self { recording, settings, profile: recording.profile(&query)? })
    }

    /// What the user should know of the losses, names and stacks.
    pub fn warnings(&self) -> Vec<String> {
        let (profile, recording) = (&self.profile, self.recording);
        let missing = advice::missing_images(profile);
        [
            advice::losses(recording.facts()),
            missing.map(|path| format!("Cannot open \"{}\".", self.rooted(path))).collect(),
            advice::about_builds(profile),
            advice::unplaced(profile, recording),
            advice::about_stacks(profile, recording),
        ]
        .concat()
    }

    pub(super) fn rooted(&self, path: &str) -> String {
        let root = if path.starts_with('/') { &*self.settings.root } else { "" };
        printable(&format!("{root}{path}")).into()
    }
}

/// The symbol, or else the bare address, as the image is named beside it.
pub fn bare_name(function: &Function) -> &str {
    match function.name.rsplit_once('+') {
        Some((_, address)) if !function.is_named => address,
        _ => &function.name,
    }
}

/// A name as one word, since the tools that read these layouts split at blanks.
pub fn word(function: &Function) -> String {
    printable(bare_name(function)).replace(' ', "_")
}
