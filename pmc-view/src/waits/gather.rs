//! Counts the waits of the inputs, one input at a time.

use pmc_output::{advice, privacy};
use pmc_profile::{Event, Profile, Query, Role, Source, Split};

use super::places::Places;
use super::print::Report;
use super::wakers::query_for_wakers;
use crate::error::Error;
use crate::inputs::{Caption, Inputs};

/// `wall` if every input has it, and else `off-cpu`.
pub fn event_of_waits(inputs: &Inputs<'_>) -> &'static str {
    let mut events = inputs.summaries.iter().map(|input| &input.events);
    let has_wall = events.all(|own| own.iter().any(|event| event.role == Role::Wall));
    if has_wall { Event::WALL } else { Event::OFF_CPU }
}

pub struct Gatherer<'a> {
    inputs: &'a Inputs<'a>,
    places: Places,
    pub has_kernel_addresses: bool,
}

impl<'a> Gatherer<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self { inputs, places: Places::default(), has_kernel_addresses: false }
    }

    /// That of the profiles that it takes.
    pub fn query(&self) -> Query {
        let query = self.inputs.query();
        Query {
            events: Some(vec![event_of_waits(self.inputs).into()]),
            split: Split { process: true, thread: true, labels: true, ..query.split },
            keeps_samples: true,
            ..query
        }
    }

    pub fn add(&mut self, source: &Source, profile: &Profile) -> Result<(), Error> {
        let wakers = source.profile(&query_for_wakers(&self.query()))?;
        self.has_kernel_addresses |=
            [profile, &wakers].into_iter().any(privacy::has_kernel_addresses);
        self.places.add(profile, &wakers, &self.inputs.choice.group_by);
        Ok(())
    }

    /// `profile` is the sum of those that were added.
    pub fn finish(self, profile: &Profile) -> Report {
        let event = event_of_waits(self.inputs);
        let mut notes = self.inputs.notes(event);
        notes.extend(self.inputs.logs().find_map(advice::about_waits));
        Report::new(self.places, Caption::new(profile, event, notes))
    }
}
