//! Makes a profile out of frames and stacks in any order, and so out of other profiles.

use rayon::prelude::*;

use super::count::Counts;
use super::filter::Sieve;
use super::*;
use crate::IndexSet;

/// A row whose frames and group are positions in lists.
pub struct Loose {
    pub stack: Vec<u32>,
    pub group: u32,
    pub counts: Counts,
}

#[derive(Default)]
pub struct Draft {
    frames: IndexSet<Frame>,
    groups: IndexSet<Group>,
    rows: Vec<Loose>,
}

impl Draft {
    pub fn frame(&mut self, frame: Frame) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    pub fn group(&mut self, group: Group) -> u32 {
        self.groups.insert_full(group).0 as u32
    }

    /// `stack` is root first.
    pub fn add(&mut self, group: u32, stack: Vec<u32>, samples: u64) {
        self.rows.push(Loose { stack, group, counts: Counts { samples, weight: samples } });
    }

    /// Adds the rows of `profile` with changed frames. `roots` gives the frames to put in front of
    /// a group's stacks, or `None` to leave the group out.
    fn add_profile(
        &mut self,
        profile: &Profile,
        change: impl Fn(&Frame) -> Frame,
        roots: impl Fn(&Group) -> Option<Vec<Frame>>,
    ) {
        let frames: Vec<_> = profile.frames.iter().map(|frame| self.frame(change(frame))).collect();
        let place = |group: &Group| {
            let roots: Vec<_> = roots(group)?.into_iter().map(|root| self.frame(root)).collect();
            Some((self.group(group.clone()), roots))
        };
        let groups: Vec<_> = profile.groups.iter().map(place).collect();
        self.rows.extend(profile.rows.iter().filter_map(|row| {
            let (group, roots) = groups[row.group as usize].as_ref()?;
            let own = profile.frame_indices(row).iter().map(|&frame| frames[frame as usize]);
            let counts = Counts { samples: row.samples, weight: row.weight };
            Some(Loose { stack: roots.iter().copied().chain(own).collect(), group: *group, counts })
        }));
    }

    pub fn finish(mut self, filter: &FrameFilter) -> Profile {
        self.frames.extend(filter.extra_frame());
        let mut profile = Profile {
            frames: ordered(self.frames.iter().cloned().collect()),
            groups: ordered(self.groups.iter().cloned().collect()),
            ..Profile::default()
        };
        let frames = positions(&self.frames, &profile.frames);
        let groups = positions(&self.groups, &profile.groups);
        let sieve = Sieve::new(filter, &profile.frames);
        self.rows.retain_mut(|row| {
            row.stack.iter_mut().for_each(|frame| *frame = frames[*frame as usize]);
            row.group = groups[row.group as usize];
            sieve.apply(&mut row.stack, profile.groups[row.group as usize].in_idle_thread)
        });
        profile.set_rows(self.rows);
        profile
    }
}

impl Profile {
    /// The sum of several profiles, in which equal frames and groups are one.
    pub fn merge(mut profiles: Vec<Self>) -> Self {
        if profiles.len() == 1 {
            return profiles.remove(0);
        }
        let mut draft = Draft::default();
        profiles
            .iter()
            .for_each(|profile| draft.add_profile(profile, Frame::clone, |_| Some(Vec::new())));
        let mut merged = draft.finish(&FrameFilter::default());
        profiles.iter().for_each(|profile| merged.add_findings(profile));
        merged
    }

    /// The profile with each frame changed. Stacks that become equal are one.
    pub fn map_frames(&self, change: impl Fn(&Frame) -> Frame) -> Self {
        self.redraft(change, |_| Some(Vec::new()), &FrameFilter::default())
    }

    /// The profile with frames in front of the stacks of each group.
    pub fn with_roots(&self, roots: impl Fn(&Group) -> Vec<Frame>) -> Self {
        self.redraft(Frame::clone, |group| Some(roots(group)), &FrameFilter::default())
    }

    /// The profile with the samples of each row multiplied by `factor`, and rounded up.
    pub fn scaled(mut self, factor: f64) -> Self {
        self.rows
            .iter_mut()
            .for_each(|row| row.samples = (row.samples as f64 * factor).ceil() as u64);
        self
    }

    /// The rows whose group passes a test.
    pub fn part(&self, takes: impl Fn(&Group) -> bool) -> Self {
        self.redraft(Frame::clone, |group| takes(group).then(Vec::new), &FrameFilter::default())
    }

    pub(crate) fn redraft(
        &self,
        change: impl Fn(&Frame) -> Frame,
        roots: impl Fn(&Group) -> Option<Vec<Frame>>,
        filter: &FrameFilter,
    ) -> Self {
        let mut draft = Draft::default();
        draft.add_profile(self, change, roots);
        let mut profile = draft.finish(filter);
        profile.add_findings(self);
        profile
    }

    fn add_findings(&mut self, other: &Self) {
        self.images.extend(other.images.iter().cloned());
        for (&cause, samples) in &other.cuts {
            *self.cuts.entry(cause).or_default() += samples;
        }
        other
            .depths
            .iter()
            .for_each(|(&depth, samples)| *self.depths.entry(depth).or_default() += samples);
        self.unweighted = other.unweighted.map(|samples| samples + self.unweighted.unwrap_or(0));
    }

    /// The positions in `rows` are those in the profile's own lists.
    pub(super) fn set_rows(&mut self, mut rows: Vec<Loose>) {
        rows.par_sort_unstable_by(|a, b| (&a.stack, a.group).cmp(&(&b.stack, b.group)));
        self.stacks.reserve(rows.iter().map(|row| row.stack.len()).sum());
        for same in rows.chunk_by(|a, b| a.group == b.group && a.stack == b.stack) {
            let mut counts = Counts::default();
            same.iter().for_each(|row| counts += row.counts);
            let (start, group) = (self.stacks.len(), same[0].group);
            self.stacks.extend(&same[0].stack);
            let Counts { samples, weight } = counts;
            self.rows.push(Row { samples, weight, group, stack: start..self.stacks.len() });
        }
    }
}

pub fn ordered<T: Ord + Send>(mut items: Vec<T>) -> Vec<T> {
    items.par_sort_unstable();
    items.dedup();
    items
}

/// Where each of `items` lies in `ordered`, which holds them all.
pub fn positions<'a, T: Ord + 'a>(
    items: impl IntoIterator<Item = &'a T>,
    ordered: &[T],
) -> Vec<u32> {
    items.into_iter().map(|item| ordered.partition_point(|other| other < item) as u32).collect()
}
