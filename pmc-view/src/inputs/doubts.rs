//! Says for each event whether many of its stacks are cut or have no name.

use std::collections::BTreeMap;

use pmc_output::advice;
use pmc_profile::{Cut, Profile, Row, Source};

#[derive(Default)]
pub struct Doubts {
    /// Only an open log can tell these.
    about_cuts: BTreeMap<Cut, String>,
    has_logs: bool,
}

impl Doubts {
    pub fn add_input(&mut self, source: &Source, profile: &Profile) {
        let Some(log) = source.recording() else { return };
        self.has_logs = true;
        for cause in advice::cuts(profile.rows().iter()).into_keys() {
            self.about_cuts.entry(cause).or_insert_with(|| advice::about_cut(cause, log));
        }
    }

    /// The warnings about each event. `profile` is the sum of the inputs.
    pub fn by_event<'a>(&self, profile: &'a Profile) -> BTreeMap<&'a str, Vec<String>> {
        let events = Vec::from_iter(profile.events());
        let position =
            profile.groups().map(|group| events.partition_point(|own| **own < *group.event));
        let mut rows = vec![Vec::new(); events.len()];
        for row in profile.rows() {
            rows[position[row.group]].push(row);
        }
        events
            .into_iter()
            .zip(rows)
            .map(|(event, own)| (event, self.about(profile, &own)))
            .collect()
    }

    fn about(&self, profile: &Profile, rows: &[&Row]) -> Vec<String> {
        let mut unnamed = advice::about_unnamed(profile, rows.iter().copied());
        // A text has no files or mappings to blame.
        if let Some(warning) = unnamed.as_mut().filter(|_| !self.has_logs) {
            warning.truncate(warning.find(',').unwrap_or(warning.len()));
        }
        // A text warns of its cut stacks when it is read.
        let cuts =
            advice::frequent_cuts(rows.iter().copied()).into_iter().filter_map(|(cause, share)| {
                Some(format!("{share} of stacks {}", self.about_cuts.get(&cause)?))
            });
        unnamed.into_iter().chain(cuts).collect()
    }
}
