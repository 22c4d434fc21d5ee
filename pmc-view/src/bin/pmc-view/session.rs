//! Turns the options into opened inputs and profiles, and tells the user what to beware of.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use pmc_profile::{
    Event, EventId, Frame, Index, Labels, Options, Profile, Query, Recording, Source,
};
use pmc_view::{advice, privacy};

use crate::options::{Choice, Files, Weight};
use crate::{Failure, report, unmatched};

/// Opens one input, and warns of what is wrong with it.
pub fn open(
    path: &Path,
    options: &Options,
    flaw: &mut Option<String>,
) -> Result<Vec<Source>, Failure> {
    let sources = Source::open(path, options)?;
    for source in &sources {
        for warning in source.warnings() {
            report("warning", &format!("{}: {warning}", source.name()));
            *flaw = flaw
                .take()
                .or(warning.is_damage().then(|| format!("{} is damaged", source.name())));
        }
    }
    Ok(sources)
}

fn lacks(source: &Source, what: &str) -> Failure {
    Failure::Other(format!(
        "{} has only sums of stacks, and no {what}; give the log itself",
        source.name()
    ))
}

pub fn require_log(source: &Source) -> Result<&Recording, Failure> {
    source.recording().ok_or_else(|| lacks(source, "records, times or addresses"))
}

pub fn require_times(recording: &Recording) -> Result<(), Failure> {
    match recording.facts().stamps_per_second {
        0 => Err(Failure::Other(format!(
            "{} has no time scale; give --tsc-freq HZ",
            recording.log().name()
        ))),
        _ => Ok(()),
    }
}

pub struct Session<'a> {
    pub choice: &'a Choice,
    pub sources: Vec<Source>,
    /// The events to take: all if there is none. A view of one event shows the first.
    pub events: Vec<String>,
    /// The first reason for `--strict` to fail.
    pub flaw: std::cell::RefCell<Option<String>>,
    /// Whether the result holds kernel addresses. It starts from the frames that were counted.
    pub has_kernel_addresses: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn open(paths: &[PathBuf], choice: &'a Choice, files: &Files) -> Result<Self, Failure> {
        let (options, mut flaw, mut sources) = (files.options(), None, Vec::new());
        for path in paths {
            sources.extend(open(path, &options, &mut flaw)?);
        }
        let mut session = Self {
            choice,
            sources,
            events: Vec::new(),
            flaw: flaw.into(),
            has_kernel_addresses: Cell::new(false),
        };
        for (code, _) in &files.event_name {
            if !session.all_events().any(|event| event.code == Some(*code)) {
                let known =
                    session.all_events().filter_map(|event| Some(format!("{:#x}", event.code?.0)));
                let known = known.collect::<Vec<_>>().join(", ");
                report(
                    "warning",
                    &format!("--event-name: no event is {:#x}; there is {known}", code.0),
                );
            }
        }
        session.events =
            choice.event.iter().map(|name| session.find_event(name)).collect::<Result<_, _>>()?;
        Ok(session)
    }

    fn all_events(&self) -> impl Iterator<Item = &Event> {
        self.sources.iter().flat_map(Source::events)
    }

    pub fn find_event(&self, wanted: &str) -> Result<String, Failure> {
        let exact = self.all_events().find(|event| event.name == *wanted);
        let found = exact.or_else(|| self.all_events().find(|event| event.is_called(wanted)));
        found.map(|event| event.name.clone()).ok_or_else(|| {
            let (name, events) = (self.sources[0].name(), names(self.all_events()));
            Failure::Other(format!("{name}: no event is called {wanted}; the events are: {events}"))
        })
    }

    /// The two events of `A/B`. Their own names may hold slashes too.
    pub fn find_ratio(&self, text: &str) -> Result<Vec<String>, Failure> {
        let split = |(at, _)| {
            [&text[..at], &text[at + 1..]].map(|name| self.find_event(name)).into_iter().collect()
        };
        let attempts = text.match_indices('/').map(split).reduce(Result::or);
        attempts.unwrap_or_else(|| {
            Err(Failure::Other(format!(
                "--ratio takes two of these events as A/B: {}",
                names(self.all_events())
            )))
        })
    }

    /// The event that a view shows, or shows first; empty if there is none.
    pub fn event(&self) -> &str {
        let first = || self.all_events().find(|event| event.samples() > 0).map(|event| &event.name);
        self.events.first().or_else(first).map_or("", |name| name)
    }

    /// Takes only that event. If asked, says so where there is a choice, and that it lacks a name.
    pub fn choose_one_event(&mut self, must_tell: bool) {
        let event = self.event().to_owned();
        let others =
            names(self.all_events().filter(|other| other.samples() > 0 && other.name != event));
        if must_tell && self.events.is_empty() && !others.is_empty() {
            report("note", &format!("showing {event}; --event chooses among the others: {others}"));
        }
        let shown =
            self.all_events().find(|shown| must_tell && shown.name == event && !shown.is_named);
        if let Some(number) =
            shown.and_then(|shown| shown.code).map(|code| format!("{:#x}", code.0))
        {
            report(
                "warning",
                &format!("the log does not name event {number}; --event-name {number}=NAME does"),
            );
        }
        self.events = vec![event];
    }

    /// `query` with the events to take from `source`, if that has the data for it.
    pub fn query_for(&self, source: &Source, query: &Query) -> Result<Query, Failure> {
        self.query_for_events(&self.events, source, query)
    }

    fn query_for_events(
        &self,
        names: &[String],
        source: &Source,
        query: &Query,
    ) -> Result<Query, Failure> {
        let mut query = query.clone();
        let events =
            source.events().iter().enumerate().filter(|(_, event)| names.contains(&event.name));
        query.selection.events = events.map(|(index, _)| EventId(index)).collect();
        let mut takes_none = !names.is_empty() && query.selection.events.is_empty();
        match source.recording() {
            Some(log)
                if log.facts().lacks_cpus && (query.by_cpu || !self.choice.cpu.is_empty()) =>
            {
                return Err(Failure::Other(format!(
                    "{} does not tell the CPUs of its samples; record with `perf record --sample-cpu`",
                    source.name()
                )));
            }
            Some(log) if !self.choice.time.is_empty() => require_times(log)?,
            Some(_) => {}
            None if self.choice.needs_records() || query.by_process || query.by_cpu => {
                return Err(lacks(source, "processes, threads, CPUs or times"));
            }
            None if self.choice.weight == Weight::Period => return Err(lacks(source, "periods")),
            None if query.detail == pmc_profile::Detail::Line => {
                return Err(lacks(source, "source lines"));
            }
            None => {
                let matches = |(key, values): &(String, Vec<pmc_profile::Glob>)| {
                    key == Labels::HOST && values.iter().any(|value| value.matches(source.name()))
                };
                takes_none |=
                    query.selection.labels.iter().any(|label| matches(label) == self.choice.invert);
            }
        }
        if takes_none {
            query.selection.events = vec![EventId(usize::MAX)];
        }
        Ok(query)
    }

    /// The profile of each input. `of_logs` adds to the query what only logs can answer.
    pub fn profiles(
        &self,
        query: &Query,
        of_logs: impl Fn(&mut Query),
    ) -> Result<Vec<Profile>, Failure> {
        self.profiles_of(&self.events, query, of_logs)
    }

    /// Like [`Self::profiles`], for these events.
    pub fn profiles_of(
        &self,
        events: &[String],
        query: &Query,
        of_logs: impl Fn(&mut Query),
    ) -> Result<Vec<Profile>, Failure> {
        let profile = |source: &Source| {
            let mut query = self.query_for_events(events, source, query)?;
            source.recording().into_iter().for_each(|_| of_logs(&mut query));
            Ok(source.profile(&query)?)
        };
        let profiles = self.sources.iter().map(profile).collect::<Result<Vec<_>, Failure>>()?;
        self.note_missing_images(&Vec::from_iter(&profiles));
        self.note_kernel_addresses(profiles.iter());
        Ok(profiles)
    }

    /// The index of each input, which must all be logs, after the warnings that go with them.
    pub fn indexes(&self, query: &Query) -> Result<Vec<(&Recording, Index)>, Failure> {
        let index = |source| {
            let recording = require_log(source)?;
            Ok((recording, recording.index(&self.query_for(source, query)?)?))
        };
        let indexes = self.sources.iter().map(index).collect::<Result<Vec<_>, Failure>>()?;
        self.review(&indexes.iter().map(|log| log.1.profile()).collect::<Vec<_>>())?;
        self.note_kernel_addresses(indexes.iter().map(|log| log.1.profile()));
        Ok(indexes)
    }

    fn note_kernel_addresses<'p>(&self, mut profiles: impl Iterator<Item = &'p Profile>) {
        if profiles.any(privacy::has_kernel_addresses) {
            self.has_kernel_addresses.set(true);
        }
    }

    fn note_missing_images(&self, profiles: &[&Profile]) {
        let logs = profiles
            .iter()
            .zip(&self.sources)
            .filter_map(|(profile, source)| Some((profile, source.recording()?)));
        let mut missing = logs.flat_map(|(profile, log)| advice::missing_images(profile, log));
        let mut flaw = self.flaw.borrow_mut();
        *flaw = flaw.take().or_else(|| Some(format!("{} is missing", missing.next()?)));
    }

    /// Warns of what the profiles, one of each input, lack.
    fn review(&self, profiles: &[&Profile]) -> Result<(), Failure> {
        self.note_missing_images(profiles);
        for (profile, source) in profiles.iter().zip(&self.sources) {
            let name = source.name();
            let lead = if profiles.len() > 1 { format!("{name}: ") } else { String::new() };
            let warnings = source.recording().map(|log| {
                [advice::losses(log.facts()), advice::about_names(profile, log)].concat()
            });
            warnings
                .iter()
                .flatten()
                .for_each(|warning| report("warning", &format!("{lead}{warning}")));
            if profile.rows().is_empty() && !self.choice.filters() {
                let of_what = if source.events().iter().any(|event| event.samples() > 0) {
                    " of that event"
                } else {
                    ""
                };
                report("warning", &format!("{name}: the log has no samples{of_what}"));
            }
        }
        self.explain_if_empty(profiles)
    }

    pub fn explain_if_empty(&self, profiles: &[&Profile]) -> Result<(), Failure> {
        if self.choice.filters() && profiles.iter().all(|profile| profile.rows().is_empty()) {
            unmatched::explain(self)?.iter().for_each(|line| report("warning", line));
        }
        Ok(())
    }

    /// All inputs as one profile of samples with its root frames, after the warnings that go with it.
    pub fn counted(&self, query: &Query, of_logs: impl Fn(&mut Query)) -> Result<Profile, Failure> {
        let profiles = self.profiles(query, of_logs)?;
        self.review(&Vec::from_iter(&profiles))?;
        Ok(self.joined(profiles))
    }

    /// The profiles as one, with its root frames.
    pub fn joined(&self, profiles: Vec<Profile>) -> Profile {
        let (profile, roots) = (Profile::merge(profiles), &self.choice.group_by);
        match roots.is_empty() {
            true => profile,
            false => profile.with_roots(|group| {
                roots.iter().map(|by| Frame::named(&by.title(group))).collect()
            }),
        }
    }

    /// `profile`, counting what `--weight` asks for.
    pub fn weighed(&self, mut profile: Profile) -> Result<Profile, Failure> {
        match self.choice.weight == Weight::Samples || profile.weigh_by_period() {
            true => Ok(profile),
            false => Err(Failure::Other(
                "the periods add up to over 2^62, which no real log does; leave out --weight"
                    .into(),
            )),
        }
    }

    pub fn merged(&self, query: &Query) -> Result<Profile, Failure> {
        self.weighed(self.counted(query, |_| {})?)
    }
}

fn names<'a>(events: impl Iterator<Item = &'a Event>) -> String {
    let mut seen = std::collections::HashSet::new();
    let names: Vec<_> =
        events.map(|event| &*event.name).filter(|name| seen.insert(*name)).collect();
    names.join(", ")
}
