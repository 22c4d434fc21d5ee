//! Warns of what the inputs' profiles lack.

use pmc_output::advice;
use pmc_profile::{Facts, Profile, Query, Recording, Source};

use super::set::Inputs;
use super::unmatched;
use crate::error::Error;

impl Inputs<'_> {
    /// Reviews one input. Segments are too many for that, and have [`Self::review_segments`].
    pub fn review(&self, source: &Source, profile: &Profile) {
        if self.is_segment(source) {
            return self.note_missing_images(profile);
        }
        let name = source.name();
        if let Some(log) = source.recording() {
            self.note_missing_images(profile);
            let lead = if self.summaries.len() > 1 { format!("{name}: ") } else { String::new() };
            self.warn_of(log.facts(), log, profile, &lead);
        }
        if profile.rows().is_empty() && !self.choice.filters() {
            let has_others = source.events().iter().any(|event| event.samples() > 0);
            let of_what = if has_others { " of that event" } else { "" };
            self.messages.warn(&format!("{name}: the log has no samples{of_what}"));
        }
    }

    /// Reviews the sum of all inputs, if some are segments.
    pub(super) fn review_segments(&self, profile: &Profile) -> Result<(), Error> {
        let Some(sum) = self.sum_of_segments() else { return Ok(()) };
        if profile.rows().is_empty() && !self.choice.filters() {
            self.messages.warn(&format!("{}: there are no samples", self.summaries[0].title()));
        }
        self.files.for_each(
            &self.summaries,
            |own| self.is_last_segment(&own.name),
            |source| {
                source.recording().iter().for_each(|log| self.warn_of(&sum, log, profile, ""));
                Ok(())
            },
        )
    }

    fn warn_of(&self, facts: &Facts, log: &Recording, profile: &Profile, lead: &str) {
        let of_log =
            [advice::losses(facts), advice::about_builds(profile), advice::unplaced(profile, log)];
        for warning in of_log.concat() {
            self.messages.warn(&format!("{lead}{warning}"));
        }
        let unnamed = advice::about_unnamed(profile, profile.rows().iter());
        for warning in unnamed.into_iter().chain(advice::about_stacks(profile, log)) {
            self.messages.warn_only_here(&format!("{lead}{warning}"));
        }
    }

    /// The facts of the last segment, with the losses of all.
    pub fn sum_of_segments(&self) -> Option<Facts> {
        let segments = self.summaries.iter().filter(|own| own.is_segment);
        let mut all = segments.filter_map(|own| own.facts.as_ref());
        let mut sum = all.next_back()?.clone();
        for (&cause, &count) in all.flat_map(|facts| &facts.losses) {
            let own = sum.losses.entry(cause).or_default();
            *own = own.saturating_add(count);
        }
        Some(sum)
    }

    pub fn is_segment(&self, source: &Source) -> bool {
        self.segment_names.contains(source.name())
    }

    fn is_last_segment(&self, name: &str) -> bool {
        self.segment_names.last().is_some_and(|last| last == name)
    }

    /// Whether its findings are worth a page. Of segments, only the last one's are.
    pub fn is_described(&self, source: &Source) -> bool {
        !self.is_segment(source) || self.is_last_segment(source.name())
    }

    pub fn note_missing_images(&self, profile: &Profile) {
        if let Some(path) = advice::missing_images(profile).next() {
            self.messages.add_defect(format!("{path} is missing"));
        }
    }

    /// Says what there was to match, if the filters have left no sample.
    pub fn explain_if_empty(&self, is_empty: bool) -> Result<(), Error> {
        if is_empty && self.choice.filters() {
            let chosen = self.query();
            let query = Query { events: chosen.events.clone(), ..unmatched::query(&chosen) };
            let all = self.count(&query, |_, _| Ok(()))?;
            for line in unmatched::explain(&chosen, &all, self) {
                self.messages.warn_only_here(&line);
            }
        }
        Ok(())
    }
}
