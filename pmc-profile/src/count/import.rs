//! Answers a query from an import, whose profile has all that the input tells.

use pmc_image::demangle;

use super::query::{Detail, Query};
use crate::model::{Group, Labels, Profile, Row, TimedSample, Weighting};

impl Query {
    /// What `whole` does not tell stays unknown.
    pub(crate) fn narrow(&self, whole: &Profile) -> Profile {
        let mut profile = whole.clone();
        if self.weighting != Weighting::Auto {
            profile.weighting = self.weighting;
        }
        self.choose_samples(&mut profile);
        for Group { process, thread, cpu, labels, .. } in profile.groups.values_mut() {
            process.take_if(|_| !self.split.process);
            thread.take_if(|_| !self.split.thread);
            cpu.take_if(|_| !self.split.cpu);
            if !self.split.labels {
                *labels = Labels::default();
            }
        }
        for location in
            profile.locations.values_mut().iter_mut().filter(|_| !self.detail.has_lines())
        {
            (location.file, location.line) = (None, None);
        }
        for function in profile.functions.values_mut().iter_mut().filter(|_| !self.no_demangle) {
            function.name = demangle(&function.name).into();
        }
        if self.no_inline {
            profile.retain_frames(|own, stack| !own[own.last(stack)].is_inlined, "[inlined]");
        }
        profile.mark_idle();
        profile.filter(&self.filter);
        if self.detail == Detail::Name {
            profile.join_namesakes();
        }
        profile.normalized()
    }

    fn choose_samples(&self, profile: &mut Profile) {
        let is_taken = profile
            .groups
            .map(|group| self.takes_event(&group.event) && self.selection.takes_group(group));
        let seconds = |sample: &TimedSample| sample.nanoseconds as f64 / 1e9;
        profile
            .timed_samples
            .retain(|sample| is_taken[sample.group] && self.selection.takes_time(seconds(sample)));
        let goes_by_time = self.split.time.is_some() || !self.selection.seconds.is_empty();
        if goes_by_time && !profile.timed_samples.is_empty() {
            let bucket = |sample| self.split.time.map_or(0, |axis| axis.column(seconds(sample)));
            let row = |sample| Row { bucket: bucket(sample) as u32, ..Row::of(sample) };
            profile.rows = profile.timed_samples.iter().map(row).collect();
        } else {
            profile.rows.retain(|row| is_taken[row.group] && self.selection.seconds.is_empty());
        }
        if !self.keeps_samples {
            profile.timed_samples = Vec::new();
        }
    }
}
