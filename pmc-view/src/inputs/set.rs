//! The inputs of one run.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use pmc_output::advice;
use pmc_output::text::unit_name;
use pmc_profile::{
    Event, Facts, FunctionId, ImportKind, Marker, Merger, Options, Profile, Query, Role, Source,
    Table, Unit, Weighting, names_a_core,
};
use pmclog_format::extension::Coverage;
use regex::Regex;

use super::caption::{self, Caption};
use super::files::InputFiles;
use super::folders::{Listed, expand};
use super::needs::Need;
use super::open::Summary;
use crate::IndexSet;
use crate::error::Error;
use crate::options::{Choice, Common};
use crate::output::Messages;
use crate::render::clock::Clock;

pub struct Inputs<'a> {
    pub choice: &'a Choice,
    pub summaries: Vec<Summary>,
    /// The events to take; `None` for all. A view of one event shows the first.
    events: Option<Vec<String>>,
    pub(super) files: InputFiles,
    pub(super) segment_names: IndexSet<String>,
    pub messages: &'a Messages<'a>,
}

impl<'a> Inputs<'a> {
    /// For a view of one event.
    pub fn of_one_event(common: &'a Common, messages: &'a Messages<'a>) -> Result<Self, Error> {
        common.choice.require_one_event()?;
        Self::of_all_events(common, messages)?.with_one_event()
    }

    /// Takes only the event that was asked for, or else the first that has samples.
    pub fn with_one_event(mut self) -> Result<Self, Error> {
        self.choice.require_one_event()?;
        self.explain_choice_of_event();
        self.take_only(self.event().to_owned());
        Ok(self)
    }

    /// For a view that takes every event unless told otherwise, and keeps them apart.
    pub fn of_all_events(common: &'a Common, messages: &'a Messages<'a>) -> Result<Self, Error> {
        Self::open(&common.logs, &common.choice, common.files.options(messages), messages)
    }

    /// For a view of two events, which [`Self::take_ratio`] then finds in `ratio`.
    pub fn of_ratio(
        common: &'a Common,
        ratio: &str,
        messages: &'a Messages<'a>,
    ) -> Result<Self, Error> {
        let keeps_cores_apart = names_a_core(ratio);
        let options = Options { keeps_cores_apart, ..common.files.options(messages) };
        Self::open(&common.logs, &common.choice, options, messages)
    }

    /// For a view that reads the inputs' records.
    pub fn with_records(common: &'a Common, messages: &'a Messages<'a>) -> Result<Self, Error> {
        let options = Options { with_records: true, ..common.files.options(messages) };
        let inputs = Self::open(&common.logs, &common.choice, options, messages)?;
        inputs.require(Need::Records)?;
        Ok(inputs)
    }

    pub fn open(
        paths: &[PathBuf],
        choice: &'a Choice,
        options: Options,
        messages: &'a Messages<'a>,
    ) -> Result<Self, Error> {
        choice.check()?;
        Self::open_listed(expand(paths)?, choice, options, messages)
    }

    /// `listed` must not be empty.
    pub fn open_listed(
        listed: Vec<Listed>,
        choice: &'a Choice,
        mut options: Options,
        messages: &'a Messages<'a>,
    ) -> Result<Self, Error> {
        options.cache.get_or_insert_default();
        options.keeps_cores_apart |= choice.event.iter().any(|name| names_a_core(name));
        let (files, mut summaries) = InputFiles::open(listed, choice, options, messages)?;
        let are_several = summaries.len() > 1;
        for input in &mut summaries {
            input.is_segment |= are_several && input.coverage() == Coverage::Segment;
        }
        let segments = summaries.iter().filter(|input| input.is_segment);
        let segment_names = segments.map(|input| input.name.clone()).collect();
        let mut inputs = Self { choice, summaries, events: None, files, segment_names, messages };
        inputs.check_event_names();
        if !choice.event.is_empty() {
            let events = choice.event.iter().map(|name| inputs.find_event(name));
            inputs.events = Some(events.collect::<Result<_, _>>()?);
        }
        Ok(inputs)
    }

    fn all_events(&self) -> impl Iterator<Item = &Event> {
        self.summaries.iter().flat_map(|input| &input.events)
    }

    fn check_event_names(&self) {
        let codes = || self.all_events().filter_map(|event| event.code);
        for (code, _) in &self.files.options.event_names {
            if codes().all(|known| known != *code) {
                let known: Vec<_> = codes().map(|code| format!("{:#x}", code.0)).collect();
                let (code, known) = (code.0, known.join(", "));
                self.messages
                    .warn(&format!("--event-name: no event is {code:#x}; there is {known}"));
            }
        }
    }

    pub fn find_event(&self, wanted: &str) -> Result<String, Error> {
        let exact = self.all_events().find(|event| event.name == *wanted);
        let found = exact.or_else(|| self.all_events().find(|event| event.is_called(wanted)));
        if found.is_none() && Event::is_of_waits(wanted) {
            self.require(Need::Waits)?;
        }
        found.map(|event| event.name.clone()).ok_or_else(|| Error::NoSuchEvent {
            input: self.summaries[0].title(),
            wanted: wanted.into(),
            events: names(self.all_events()),
        })
    }

    /// Takes only the two events of `A/B`, and returns them. Their own names may hold slashes too.
    pub fn take_ratio(&mut self, text: &str) -> Result<[String; 2], Error> {
        let split =
            |(at, _)| Ok([self.find_event(&text[..at])?, self.find_event(&text[at + 1..])?]);
        let found = text.match_indices('/').map(split).reduce(Result::or);
        let events =
            found.unwrap_or_else(|| Err(Error::NoRatio { events: names(self.all_events()) }))?;
        self.events = Some(events.to_vec());
        Ok(events)
    }

    pub fn take_only(&mut self, event: String) {
        self.events = Some(vec![event]);
    }

    /// The event that a view shows, or shows first; empty if there is none.
    pub fn event(&self) -> &str {
        // Only waits, and the time that they are added to, have states.
        let has_states = self.choice.has_states() && self.have(Need::Waits);
        let with_role = |role| self.all_events().find(|event| has_states && event.role == role);
        let first = || {
            let of_states = with_role(Role::Wall).or(with_role(Role::Waiting));
            of_states.or(self.all_events().find(|event| event.samples() > 0)).map(|own| &own.name)
        };
        self.events.iter().flatten().next().or_else(first).map_or("", |name| name)
    }

    /// Names the other events if the user has not chosen one, and says how to name a nameless one.
    pub fn explain_choice_of_event(&self) {
        let event = self.event();
        let others =
            names(self.all_events().filter(|other| other.samples() > 0 && other.name != event));
        if self.events.is_none() && !others.is_empty() {
            self.messages
                .note(&format!("showing {event}; --event chooses among the others: {others}"));
        }
        let nameless = self.all_events().find(|shown| shown.name == event && !shown.is_named);
        if let Some(cure) = nameless.and_then(advice::how_to_name) {
            self.messages.warn(&format!("the log does not name the event {event}; {cure}"));
        }
    }

    /// What the options ask for.
    pub fn query(&self) -> Query {
        let mut query = Query { events: self.events.clone(), ..self.choice.query() };
        query.selection.seconds.clone_from(&self.files.ranges);
        query
    }

    /// The events that `profile` has samples of, after the one to show first.
    pub fn events_of<'p>(&'p self, profile: &'p Profile) -> IndexSet<&'p str> {
        let first = if self.event().is_empty() { "samples" } else { self.event() };
        [first].into_iter().chain(profile.events()).collect()
    }

    /// The facts of those that are no imports.
    pub fn logs(&self) -> impl Iterator<Item = &Facts> + Clone {
        self.summaries.iter().filter_map(|input| input.facts.as_ref())
    }

    /// Whether every input has it.
    pub fn have(&self, need: Need) -> bool {
        self.summaries.iter().all(|input| input.has(need))
    }

    pub fn require(&self, need: Need) -> Result<(), Error> {
        self.summaries.iter().try_for_each(|input| input.require(need))
    }

    /// The seconds from the first sample to the last, of the inputs that have the events.
    pub fn span(&self) -> Option<RangeInclusive<f64>> {
        let is_taken = |event: &Event| {
            event.samples() > 0
                && self.events.as_ref().is_none_or(|names| names.contains(&event.name))
        };
        let inputs = self.summaries.iter().filter(|input| input.events.iter().any(is_taken));
        let spans = inputs.filter_map(Summary::span);
        spans.reduce(|a, b| a.start().min(*b.start())..=a.end().max(*b.end()))
    }

    /// The same, within the times that are chosen.
    pub fn chosen_span(&self) -> Option<RangeInclusive<f64>> {
        let (first, last) = self.span()?.into_inner();
        let chosen = self.files.ranges.iter().filter(|_| !self.choice.is_inverted());
        let from = chosen.clone().map(|range| range.start).reduce(f64::min).unwrap_or(first);
        let to = chosen.map(|range| range.end - 1e-9).reduce(f64::max).unwrap_or(last);
        Some(from.clamp(first, last)..=to.clamp(first, last))
    }

    /// The Unix time at which their clock starts, if all of them tell a date.
    pub fn started(&self) -> Option<Duration> {
        self.files.started
    }

    /// How to show its times, if it is read by the clock: segments are, and what `--time` cuts so.
    pub fn clock(&self) -> Option<Clock> {
        let is_rotated =
            |input: &Summary| input.is_segment || input.coverage() == Coverage::Segment;
        let is_by_clock = self.choice.has_clock_times() || self.summaries.iter().any(is_rotated);
        Clock::new(self.started().filter(|_| is_by_clock)?)
    }

    /// The seconds that the inputs cover of those that are chosen.
    pub fn chosen_seconds(&self) -> Option<f64> {
        let selection = self.query().selection;
        let ends = selection.seconds.iter().flat_map(|range| [range.start, range.end]);
        let of_input = |input: &Summary| {
            let Some(whole) = input.covered() else { return input.has(Need::Times).then_some(0.0) };
            let mut edges = Vec::from_iter(ends.clone().filter(|edge| whole.contains(edge)));
            edges.extend([*whole.start(), *whole.end()]);
            edges.sort_by(f64::total_cmp);
            let is_taken = |pair: &&[f64]| {
                let is_inside =
                    selection.seconds.iter().any(|own| own.contains(&pair[0].midpoint(pair[1])));
                selection.seconds.is_empty() || is_inside != selection.is_inverted
            };
            Some(edges.windows(2).filter(is_taken).map(|pair| pair[1] - pair[0]).sum::<f64>())
        };
        self.summaries.iter().map(of_input).sum()
    }

    /// Whether they hold some work from its start to its end, and not a stretch of time.
    pub fn is_of_whole_work(&self) -> bool {
        let is_whole = |input: &Summary| match input.coverage() {
            Coverage::Command => true,
            Coverage::Unknown => {
                let is_system = |event: &Event| event.mode.is_some_and(|mode| mode.is_system());
                input.facts.is_some() && !input.events.iter().any(is_system)
            }
            _ => false,
        };
        self.summaries.iter().all(is_whole)
    }

    /// The seconds and the value of each marker, in time order.
    pub fn markers(&self) -> Vec<(f64, u32)> {
        let mut markers = Vec::new();
        for facts in self.logs() {
            let timed = |marker: &Marker| Some((facts.seconds(marker.stamp)?, marker.value));
            markers.extend(facts.markers.iter().filter_map(timed));
        }
        markers.sort_by(|a, b| a.0.total_cmp(&b.0));
        markers
    }

    /// Visits each input, which is open only for that long unless it is among the first.
    pub fn for_each(&self, visit: impl FnMut(&Source) -> Result<(), Error>) -> Result<(), Error> {
        self.files.for_each(&self.summaries, |_| true, visit)
    }

    /// All inputs as one profile with its root frames, after the warnings that go with it.
    pub fn profile(&self, query: &Query) -> Result<Profile, Error> {
        self.profile_with(query, query, |_, _| Ok(()))
    }

    /// The same, with what `wanted` adds to `needed` where an input has it. `visit` sees each
    /// one's profile.
    pub fn profile_with(
        &self,
        needed: &Query,
        wanted: &Query,
        mut visit: impl FnMut(&Source, &Profile) -> Result<(), Error>,
    ) -> Result<Profile, Error> {
        self.check(needed)?;
        let profile = self.count(wanted, |source, profile| {
            self.review(source, profile);
            visit(source, profile)
        })?;
        self.review_segments(&profile)?;
        self.explain_if_empty(profile.rows().is_empty())?;
        Ok(profile)
    }

    /// The same without checks and warnings, for counting again.
    pub fn count(
        &self,
        query: &Query,
        mut visit: impl FnMut(&Source, &Profile) -> Result<(), Error>,
    ) -> Result<Profile, Error> {
        let mut merger = Merger::default();
        self.for_each(|source| {
            let profile = source.profile(query)?;
            visit(source, &profile)?;
            merger.add(profile);
            Ok(())
        })?;
        let profile = merger.finish();
        let is_too_heavy = |event| profile.unit(event) != profile.weight_unit(event);
        if query.weighting == Weighting::Period && profile.events().any(is_too_heavy) {
            return Err(Error::TooHeavy);
        }
        let roots = &self.choice.group_by;
        if roots.is_empty() {
            return Ok(profile);
        }
        Ok(profile.with_roots(|group| roots.iter().map(|by| by.title(group)).collect()))
    }

    /// Fails unless every input has what `query` asks for.
    pub fn check(&self, query: &Query) -> Result<(), Error> {
        Need::of(query).try_for_each(|need| self.require(need))
    }

    /// Which functions of `profile` are the roots of a tree of callers.
    pub fn roots(
        &self,
        profile: &Profile,
        pattern: &Regex,
    ) -> Result<Table<FunctionId, bool>, Error> {
        let groups = profile.groups().iter();
        let titles: HashSet<_> = groups
            .flat_map(|group| self.choice.group_by.iter().map(|by| by.title(group)))
            .collect();
        let is_root = profile.functions().map(|function| {
            let is_title = function.image.is_none() && titles.contains(&*function.name);
            pattern.is_match(&function.name) && !is_title
        });
        if !profile.rows().is_empty() && !is_root.contains(&true) {
            return Err(Error::RootRemoved);
        }
        Ok(is_root)
    }

    /// What the result of the first event is of.
    pub fn caption(&self, profile: &Profile) -> Caption {
        Caption::new(profile, self.event(), self.notes(self.event()))
    }

    /// Whether the filters are why `profile` has nothing, so that the inputs are not to blame.
    pub fn are_filtered_out(&self, profile: &Profile) -> bool {
        profile.rows().is_empty() && self.choice.filters()
    }

    /// The filters, and what the inputs lack of an event.
    pub fn notes(&self, event: &str) -> Vec<String> {
        self.choice.description().into_iter().chain(self.gaps(event)).collect()
    }

    fn gaps(&self, event: &str) -> impl Iterator<Item = String> {
        let user_only = caption::user_space_only(&self.summaries, event);
        user_only.into_iter().chain(caption::killed(&self.summaries))
    }

    /// For a result that has no place for a caption.
    pub fn report_gaps(&self) {
        for gap in self.gaps(self.event()) {
            self.messages.note(&gap);
        }
    }

    /// The same, and what is counted if that is not samples.
    pub fn report_caption(&self, profile: &Profile) {
        self.report_gaps();
        let what = match profile.unit(self.event()) {
            Unit::Samples | Unit::Millionths => return,
            Unit::Nanoseconds => "nanoseconds",
            unit => unit_name(unit),
        };
        let is_pprof = self.summaries.iter().any(|input| input.kind == Some(ImportKind::Pprof));
        let has_states = profile.groups().iter().any(|group| group.state.is_some());
        let cause = if is_pprof || has_states { "" } else { "the periods differ, so " };
        if self.choice.query().weighting == Weighting::Auto {
            self.messages
                .note(&format!("{cause}the counts are {what}; --weight samples counts samples"));
        }
    }
}

fn names<'a>(events: impl Iterator<Item = &'a Event>) -> String {
    let mut seen = HashSet::new();
    let names: Vec<_> =
        events.map(|event| &*event.name).filter(|name| seen.insert(*name)).collect();
    names.join(", ")
}
