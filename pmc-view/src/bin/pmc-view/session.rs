//! Turns the options into opened logs and profiles, and tells the user what to beware of.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pmc_image::Debuginfod;
use pmc_profile::{Event, EventId, LogFile, Options, Profile, Query, Recording};
use pmc_view::advice;

use crate::args::Common;
use crate::{Failure, report};

const DEBUGINFOD_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Session<'a> {
    common: &'a Common,
    pub recordings: Vec<Recording>,
    /// The first reason for `--strict` to fail.
    pub flaw: Option<String>,
}

impl<'a> Session<'a> {
    pub fn open(common: &'a Common) -> Result<Self, Failure> {
        let options = options(common);
        let mut session = Self { common, recordings: Vec::new(), flaw: None };
        for path in &common.logs {
            let recording = Recording::open(LogFile::open(path)?, &options)?;
            let name = recording.log().name();
            for warning in &recording.facts().warnings {
                report("warning", &format!("{name}: {warning}"));
                session.flaw =
                    session.flaw.or(warning.is_damage().then(|| format!("{name} is damaged")));
            }
            session.recordings.push(recording);
        }
        for (code, _) in &common.event_name {
            if !session.events().any(|event| event.code == Some(*code)) {
                let known =
                    session.events().filter_map(|event| Some(format!("{:#x}", event.code?.0)));
                let known = known.collect::<Vec<_>>().join(", ");
                report(
                    "warning",
                    &format!("--event-name: no event is {:#x}; there is {known}", code.0),
                );
            }
        }
        Ok(session)
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.recordings.iter().flat_map(Recording::events)
    }

    /// The name of the one event to show; empty if there is none.
    pub fn choose_event(&self) -> Result<String, Failure> {
        let Some(wanted) = &self.common.event else {
            let first = self.events().find(|event| event.samples() > 0);
            return Ok(first.map_or(String::new(), |event| event.name.clone()));
        };
        let exact = self.events().find(|event| event.name == *wanted);
        match exact.or_else(|| self.events().find(|event| event.is_called(wanted))) {
            Some(event) => Ok(event.name.clone()),
            None => Err(Failure::Other(format!(
                "{}: no event is called {wanted}; the events are: {}",
                self.recordings[0].log().name(),
                names(self.events())
            ))),
        }
    }

    /// Says which event is shown if there is a choice, and that its name is not known if so.
    pub fn announce(&self, event: &str) {
        let others =
            names(self.events().filter(|other| other.samples() > 0 && other.name != event));
        if self.common.event.is_none() && !others.is_empty() {
            report("note", &format!("showing {event}; --event chooses among the others: {others}"));
        }
        let shown = self.events().find(|shown| shown.name == event && !shown.is_named);
        if let Some(code) = shown.and_then(|shown| shown.code) {
            let number = format!("{:#x}", code.0);
            report(
                "warning",
                &format!("the log does not name event {number}; --event-name {number}=NAME does"),
            );
        }
    }

    pub fn query(&self) -> Query {
        let mut query = Query::default();
        (query.no_inline, query.no_demangle) = (self.common.no_inline, self.common.no_demangle);
        query
    }

    /// The profile of each log: of `event`, or with `None` of all events.
    pub fn profiles(
        &mut self,
        mut query: Query,
        event: Option<&str>,
    ) -> Result<Vec<Profile>, Failure> {
        let mut profiles = Vec::new();
        for recording in &self.recordings {
            let id = recording.events().iter().position(|own| Some(&*own.name) == event);
            query.selection.events = Vec::from_iter(id.map(EventId));
            let is_wanted = id.is_some() || event.is_none();
            profiles.push(if is_wanted { recording.profile(&query)? } else { Profile::default() });
        }
        self.note_missing_images(&profiles);
        Ok(profiles)
    }

    pub fn note_missing_images(&mut self, profiles: &[Profile]) {
        let pairs = profiles.iter().zip(&self.recordings);
        let mut missing = pairs.flat_map(|(profile, log)| advice::missing_images(profile, log));
        self.flaw = self.flaw.take().or_else(|| Some(format!("{} is missing", missing.next()?)));
    }

    pub fn warn_about(&self, profiles: &[Profile]) {
        for (profile, recording) in profiles.iter().zip(&self.recordings) {
            let name = recording.log().name();
            let lead = if profiles.len() > 1 { format!("{name}: ") } else { String::new() };
            let warnings =
                [advice::losses(recording.facts()), advice::about_names(profile, recording)];
            warnings
                .concat()
                .iter()
                .for_each(|warning| report("warning", &format!("{lead}{warning}")));
            if profile.rows().is_empty() {
                let has_others = recording.first_sampled_event().is_some();
                let of_what = if has_others { " of that event" } else { "" };
                report("warning", &format!("{name}: the log has no samples{of_what}"));
            }
        }
    }

    /// All logs as one profile of `event`, after the warnings that go with it.
    pub fn merged(&mut self, query: Query, event: Option<&str>) -> Result<Profile, Failure> {
        event.into_iter().for_each(|event| self.announce(event));
        let profiles = self.profiles(query, event)?;
        self.warn_about(&profiles);
        Ok(Profile::merge(profiles))
    }
}

fn names<'a>(events: impl Iterator<Item = &'a Event>) -> String {
    let mut seen = std::collections::HashSet::new();
    let names: Vec<_> =
        events.map(|event| &*event.name).filter(|name| seen.insert(*name)).collect();
    names.join(", ")
}

fn options(common: &Common) -> Options {
    let mut options = Options::default();
    let search = &mut options.search;
    search.sysroots =
        common.sysroot.iter().filter(|root| !root.as_os_str().is_empty()).cloned().collect();
    (search.kernel_dirs, search.debug_dirs) = (common.kernel_dir.clone(), common.debug_dir.clone());
    search.debuginfod = debuginfod();
    // A kernel folder may lie inside a sysroot.
    let kernel_dirs = if search.sysroots.is_empty() { &search.kernel_dirs[..] } else { &[] };
    let options_with_folders = [
        ("--sysroot", &search.sysroots[..]),
        ("--kernel-dir", kernel_dirs),
        ("--debug-dir", &search.debug_dirs),
    ];
    for (option, folders) in options_with_folders {
        if let Some(absent) = folders.iter().find(|folder| !folder.is_dir()) {
            report("warning", &format!("{option} {}: no such folder", absent.display()));
        }
    }
    options.page_size = common.page_size;
    options.event_names = common.event_name.clone();
    options.stamps_per_second = common.tsc_freq;
    options
}

/// The servers of `DEBUGINFOD_URLS`, with the cache and timeout that elfutils would use.
fn debuginfod() -> Option<Arc<Debuginfod>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let urls = variable("DEBUGINFOD_URLS")?;
    let cache = variable("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(|| {
        let caches = variable("XDG_CACHE_HOME").map(PathBuf::from);
        Some(caches.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("debuginfod_client"))
    })?;
    let seconds =
        variable("DEBUGINFOD_TIMEOUT").and_then(|text| text.to_str()?.parse::<u32>().ok());
    let timeout =
        seconds.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into()));
    Some(
        Debuginfod::new(&urls.to_string_lossy(), cache, timeout.unwrap_or(DEBUGINFOD_TIMEOUT))
            .into(),
    )
}
