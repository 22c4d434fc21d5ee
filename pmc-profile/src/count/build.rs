//! Makes a profile of what was counted: judges the images, mends the stacks and names them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::counter::{Capacity, Counted, Counter, KeptSample};
use super::fit::{Evidence, judge_images};
use super::lost;
use super::mend::Link;
use super::place::Place;
use super::query::{Detail, Query};
use super::shared::{Counts, GroupKey, RowKey, Shared};
use super::stacker::{RowStacks, Run, Stacker, position};
use super::symbolize::Symbols;
use crate::error::Error;
use crate::history::{Code, Context, LoggedImageId, Recording};
use crate::model::{
    Fit, Group, GroupId, ImageId, ImageUse, Labels, Profile, Row, StackId, Task, TimedSample,
};

impl Recording {
    /// Makes a second pass, and counts the samples that `query` selects.
    pub fn profile(&self, query: &Query) -> Result<Profile, Error> {
        self.count(query, Capacity::new(self.log().size(), self.stream.worker_count()))
    }

    pub(super) fn count(&self, query: &Query, capacity: Capacity) -> Result<Profile, Error> {
        if query.split.labels || !query.selection.labels.is_empty() {
            self.load_labels()?;
        }
        let (shared, context) = (Shared::default(), &self.stream.context);
        let start = || Counter::new(query, &shared, context, capacity);
        let parts = self.stream.fold_and_finish(start, Counter::add_chunk, Counter::finish)?;
        let raw = RawProfile {
            rows: shared.take_rows(),
            groups: shared.groups.values(),
            leaves: shared.leaves.values(),
            callers: shared.callers.values(),
            chain_count: shared.chain_count(),
            parts,
            fits: HashMap::default(),
        };
        drop(shared);
        Ok(raw.into_profile(context, query))
    }
}

/// Counts whose stacks are still places.
#[derive(Default)]
pub struct RawProfile {
    /// In shards, each in order.
    pub rows: Vec<Vec<(RowKey, Counts)>>,
    pub groups: Vec<GroupKey>,
    pub leaves: Vec<Place>,
    pub callers: Vec<Place>,
    pub chain_count: usize,
    pub parts: Vec<Counted>,
    /// By path: the verdicts of an earlier count, which had more evidence.
    pub fits: HashMap<Arc<str>, Fit>,
}

impl RawProfile {
    pub fn into_profile(mut self, context: &Context, query: &Query) -> Profile {
        let mut profile = Profile::default();
        profile.weighting = query.weighting;
        for event in context.events.list.iter().filter(|event| query.takes_event(&event.name)) {
            profile.weight_units.insert(event.name.as_str().into(), event.unit());
        }
        let mut group_ids = HashMap::default();
        let group_of = |key: &GroupKey| {
            let group = GroupKey { bucket: 0, in_idle_thread: false, ..*key };
            let new = || profile.groups.push(named_group(key, context, query));
            (*group_ids.entry(group).or_insert_with(new), key.bucket, key.in_idle_thread)
        };
        let groups: Vec<_> = self.groups.iter().map(group_of).collect();
        let mut kept: Vec<_> =
            self.parts.iter_mut().flat_map(|part| part.samples.drain(..)).collect();
        kept.sort_unstable_by_key(|chunk| chunk[0].offset);

        let stacks = if query.needs_stacks() {
            self.add_stacks(context, query, &mut profile)
        } else {
            self.rows.iter().map(|rows| vec![(StackId::EMPTY, None); rows.len()]).collect()
        };
        profile.timed_samples = self.timed_samples(kept, &stacks, &groups);
        let shards = self.rows.into_par_iter().zip(stacks).map(|(rows, stacks)| {
            let row = |((key, counts), (stack, cut)): ((RowKey, _), _)| {
                let (group, bucket, is_idle) = groups[key.group as usize];
                let Counts { samples, weight, squares } = counts;
                Row { stack, group, bucket, is_idle, cut, samples, weight, squares }
            };
            let mut rows: Vec<_> = rows.into_iter().zip(stacks).map(row).collect();
            Row::join_neighbours(&mut rows);
            rows
        });
        for rows in shards.collect::<Vec<_>>() {
            profile.rows.extend(rows);
        }
        lost::add_rows(&mut profile, context, query);
        profile.trim_waits();
        profile.mark_idle();
        profile.add_wall(context, query);
        if query.needs_stacks() {
            profile.filter(&query.filter);
        }
        if query.detail == Detail::Name {
            profile.join_namesakes();
        }
        profile.normalized()
    }

    fn add_stacks(&mut self, context: &Context, query: &Query, profile: &mut Profile) -> RowStacks {
        let logged = ordered([&self.callers[..], &self.leaves].concat());
        let images = judge_images(&self.evidence(&logged), context);
        let mut image_ids = HashMap::default();
        for (&id, judged) in &images {
            let fit = self.fits.get(&judged.image.path).unwrap_or(&judged.image.fit).clone();
            image_ids.insert(id, profile.images.push(ImageUse { fit, ..judged.image.clone() }));
        }
        let link = |&place: &Place| match query.no_mending {
            true => Link::default(),
            false => Link::of(place, context, |id| images[&id].can_mend),
        };
        let links: Vec<_> = logged.par_iter().map(link).collect();

        let mut all = logged.clone();
        all.extend([Code::Gap, Code::Cut].map(Place::mark));
        all.extend(logged.iter().zip(&links).filter_map(|(&place, link)| link.addition(place)));
        let exact = self.rows.par_iter().flat_map_iter(|rows| {
            let keys = rows.iter().map(|(key, _)| key).filter(|key| key.offset > 0);
            let mut places: Vec<_> =
                keys.map(|key| self.leaves[key.leaf as usize].plus(key.offset)).collect();
            places.sort_unstable();
            places.dedup();
            places
        });
        all.par_extend(exact);
        let all = ordered(all);
        let symbols = Symbols::new(&all, &image_ids, context, query, profile);

        let position_of = |place: &Place| position(&logged, *place);
        let mut next = 0;
        let in_all = |place: &Place| {
            next += all[next..].iter().take_while(|other| *other < place).count();
            next as u32
        };
        let stacker = Stacker {
            context,
            mends: !query.no_mending,
            callers: self.callers.par_iter().map(position_of).collect(),
            leaves: self.leaves.par_iter().map(position_of).collect(),
            named_at: logged.iter().map(in_all).collect(),
            logged: &logged,
            links: &links,
            all: &all,
            symbols: &symbols,
        };
        let stacks = stacker.add_stacks(self.runs(), &self.rows, profile);
        self.parts = Vec::new();
        self.count_leaves(&stacks, &image_ids, profile);
        stacks
    }

    /// By the ids of their chains.
    fn runs(&self) -> Vec<Run<'_>> {
        let mut runs = vec![Run::default(); self.chain_count];
        for (id, callers) in self.parts.iter().flat_map(|part| part.chains.iter()) {
            runs[id].callers = callers;
        }
        for (shard, rows) in self.rows.iter().enumerate() {
            for (start, (key, _)) in rows.iter().enumerate().rev() {
                runs[key.chain as usize].first_row = Some((shard as u8, start as u32));
            }
        }
        runs
    }

    fn evidence<'a>(&self, places: &'a [Place]) -> BTreeMap<LoggedImageId, Evidence<'a>> {
        let mut images = BTreeMap::new();
        for run in places.chunk_by(|a, b| a.is_alike(*b)) {
            // Placed addresses come before offsets, and only they can be checked.
            if let Some(id) = run[0].code().image() {
                images.entry(id).or_insert(Evidence { places: run, ..Evidence::default() });
            }
        }
        let mut by_leaf = vec![0; self.leaves.len()];
        for (key, counts) in self.rows.iter().flatten() {
            by_leaf[key.leaf as usize] += counts.samples;
        }
        for (leaf, samples) in self.leaves.iter().zip(by_leaf) {
            if let Some(id) = leaf.code().image() {
                images.entry(id).or_default().samples += samples;
            }
        }
        for (&id, overruns) in self.parts.iter().flat_map(|part| &part.overruns) {
            images.entry(id).or_default().overruns += overruns;
        }
        images
    }

    /// Tells each image how many of its samples have no name.
    fn count_leaves(
        &self,
        stacks: &RowStacks,
        image_ids: &HashMap<LoggedImageId, ImageId>,
        profile: &mut Profile,
    ) {
        for ((key, counts), &(stack, _)) in self.rows.iter().flatten().zip(stacks.iter().flatten())
        {
            let function = profile[profile.last(stack)].function;
            if !profile[function].is_named
                && let Some(id) = self.leaves[key.leaf as usize].code().image()
            {
                profile.images[image_ids[&id]].unnamed += counts.samples;
            }
        }
    }

    fn timed_samples(
        &self,
        kept: Vec<Vec<KeptSample>>,
        stacks: &RowStacks,
        groups: &[(GroupId, u32, bool)],
    ) -> Vec<TimedSample> {
        if kept.is_empty() {
            return Vec::new();
        }
        let index = |(rows, stacks): (&Vec<(RowKey, _)>, &Vec<(StackId, _)>)| {
            HashMap::from_iter(rows.iter().zip(stacks).map(|((key, _), (stack, _))| (*key, *stack)))
        };
        let shards: Vec<_> = self.rows.par_iter().zip(stacks).map(index).collect();
        let timed = |KeptSample { key, weight, nanoseconds, length, offset }| {
            let (group, _, is_idle) = groups[key.group as usize];
            let stack = shards[Shared::shard_of(&key)][&key];
            TimedSample { stack, group, is_idle, weight, nanoseconds, length, offset }
        };
        // With a known length, all threads fill the result in place.
        let mut starts = vec![0];
        for chunk in &kept {
            starts.push(starts[starts.len() - 1] + chunk.len());
        }
        let sample = |chunk: &mut usize, index: usize| {
            if !(starts[*chunk]..starts[*chunk + 1]).contains(&index) {
                *chunk = starts.partition_point(|&start| start <= index) - 1;
            }
            timed(kept[*chunk][index - starts[*chunk]])
        };
        (0..starts[kept.len()]).into_par_iter().map_init(|| 0, sample).collect()
    }
}

fn named_group(key: &GroupKey, context: &Context, query: &Query) -> Group {
    let task = |id, name| Task { name: context.history.name(name).clone(), id };
    Group {
        is_lost: false,
        event: context.events.list[key.event.0].name.as_str().into(),
        process: key.process.map(|(pid, name)| task(pid.into(), name)),
        thread: key.thread.map(|(tid, name)| task(tid.into(), name)),
        cpu: key.cpu,
        state: key.state,
        labels: match query.split.labels {
            true => context.labels(key.label_set).clone(),
            false => Labels::default(),
        },
    }
}

fn ordered(mut places: Vec<Place>) -> Vec<Place> {
    places.par_sort_unstable();
    places.dedup();
    places.shrink_to_fit();
    places
}
