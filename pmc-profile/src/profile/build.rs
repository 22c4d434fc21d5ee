//! Joins the workers' counts into a profile whose order depends on nothing but its content.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::count::{Counted, Counter, Counts, GroupKey, Place};
use super::name::{self, Named, Namer};
use super::*;
use crate::IndexMap;
use crate::recording::Context;

/// Fewer places than this are not worth a second index of an image's DWARF.
const LEAST_BATCH: usize = 2048;

/// A row whose frames and group are positions in lists that are in order.
struct Loose {
    stack: Vec<u32>,
    group: u32,
    counts: Counts,
}

pub fn from_counters(counters: Vec<Counter<'_>>, context: &Context, query: &Query) -> Profile {
    let parts: Vec<_> = counters.into_par_iter().map(Counter::finish).collect();
    let places = ordered(parts.iter().flat_map(|part| part.places.iter().copied()).collect());
    let place_ids: Vec<_> = parts.par_iter().map(|part| positions(&part.places, &places)).collect();

    let mut leaf_samples = vec![0; places.len()];
    for (part, ids) in parts.iter().zip(&place_ids) {
        for (key, counts) in &part.rows {
            if let Some(&place) = ids.get(key.leaf as usize) {
                leaf_samples[place as usize] += counts.samples;
            }
        }
    }
    let mut images = image_uses(&parts, &places, &leaf_samples, context);
    let table = FrameTable::new(&places, &images, context, query);
    for (index, place) in places.iter().enumerate() {
        let is_named =
            table.of(index as u32).last().is_some_and(|&i| table.frames[i as usize].is_named);
        if let Some(image) = place.code.image().and_then(|id| images.get_mut(&id)) {
            image.unnamed += if is_named { 0 } else { leaf_samples[index] };
        }
    }

    let own_groups = |part: &Counted| part.groups.iter().map(|key| group(key, context)).collect();
    let part_groups: Vec<Vec<Group>> = parts.iter().map(own_groups).collect();
    let groups = ordered(part_groups.concat());
    let rows = (&parts, &place_ids, &part_groups)
        .into_par_iter()
        .flat_map(|(part, ids, own)| loose_rows(part, ids, &positions(own, &groups), &table));
    let rows = rows.collect();

    let mut profile = Profile { frames: table.frames, groups, ..Profile::default() };
    profile.set_rows(rows);
    profile.images = images.into_values().collect();
    for part in &parts {
        let depths = part.depths.iter().enumerate().filter(|depth| *depth.1 > 0);
        depths.for_each(|(callers, samples)| {
            *profile.depths.entry(callers + 1).or_default() += samples
        });
        profile.cut += part.cut;
    }
    profile
}

pub fn merge(mut profiles: Vec<Profile>) -> Profile {
    if profiles.len() == 1 {
        return profiles.remove(0);
    }
    let mut merged = Profile {
        frames: ordered(profiles.iter().flat_map(|profile| profile.frames.clone()).collect()),
        groups: ordered(profiles.iter().flat_map(|profile| profile.groups.clone()).collect()),
        ..Profile::default()
    };
    let mut rows = Vec::new();
    for profile in profiles {
        let frames = positions(&profile.frames, &merged.frames);
        let groups = positions(&profile.groups, &merged.groups);
        rows.extend(profile.rows.iter().map(|row| Loose {
            stack: profile.frame_indices(row).iter().map(|&i| frames[i as usize]).collect(),
            group: groups[row.group as usize],
            counts: Counts { samples: row.samples, weight: row.weight },
        }));
        merged.images.extend(profile.images);
        merged.cut += profile.cut;
        for (depth, samples) in profile.depths {
            *merged.depths.entry(depth).or_default() += samples;
        }
    }
    merged.set_rows(rows);
    merged
}

impl Profile {
    fn set_rows(&mut self, mut rows: Vec<Loose>) {
        rows.par_sort_unstable_by(|a, b| (&a.stack, a.group).cmp(&(&b.stack, b.group)));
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

fn ordered<T: Ord + Send>(mut items: Vec<T>) -> Vec<T> {
    items.par_sort_unstable();
    items.dedup();
    items
}

/// Where each of `items` lies in `ordered`, which holds them all.
fn positions<'a, T: Ord + 'a>(items: impl IntoIterator<Item = &'a T>, ordered: &[T]) -> Vec<u32> {
    items.into_iter().map(|item| ordered.partition_point(|other| other < item) as u32).collect()
}

fn group(key: &GroupKey, context: &Context) -> Group {
    let task = |id, name| Task { name: context.history.name(name).clone(), id };
    Group {
        event: context.events.list[key.event.0].name.as_str().into(),
        process: key.process.map(|(pid, name)| task(pid.into(), name)),
        thread: key.thread.map(|(tid, name)| task(tid.into(), name)),
        cpu: key.cpu,
        in_idle_thread: key.in_idle_thread,
    }
}

/// Runs of places that are of one image and one kind.
fn runs(places: &[Place]) -> impl Iterator<Item = &[Place]> {
    let kind = |place: &Place| (std::mem::discriminant(&place.code), place.code.image());
    places.chunk_by(move |a, b| kind(a) == kind(b))
}

fn image_uses(
    parts: &[Counted],
    places: &[Place],
    leaf_samples: &[u64],
    context: &Context,
) -> BTreeMap<ImageId, ImageUse> {
    let mut hits = BTreeMap::<ImageId, (u64, u64, &[Place])>::new();
    let mut samples = leaf_samples.iter();
    for run in runs(places) {
        let samples: u64 = samples.by_ref().take(run.len()).sum();
        let Some(id) = run[0].code.image() else { continue };
        // Placed addresses come before offsets, and only they can be checked.
        hits.entry(id).or_insert((0, 0, run)).0 += samples;
    }
    for (&id, overruns) in parts.iter().flat_map(|part| &part.overruns) {
        hits.entry(id).or_default().1 += overruns;
    }
    let judge = |(id, (samples, overruns, places)): (ImageId, (u64, u64, &[Place]))| {
        let image = context.images[id].image.clone();
        let fit = fit::judge(&image, places, samples, overruns);
        let matters = !places.is_empty() || fit != Fit::Plausible;
        matters.then_some((id, ImageUse { image, id, samples, unnamed: 0, fit }))
    };
    hits.into_par_iter().filter_map(judge).collect()
}

/// The frames of every place.
struct FrameTable {
    frames: Vec<Frame>,
    lists: Vec<Vec<u32>>,
    list_of_place: Vec<u32>,
}

impl FrameTable {
    fn new(
        places: &[Place],
        images: &BTreeMap<ImageId, ImageUse>,
        context: &Context,
        query: &Query,
    ) -> Self {
        let batch = LEAST_BATCH.max(places.len().div_ceil(rayon::current_num_threads()));
        let batches: Vec<_> = runs(places).flat_map(|run| run.chunks(batch)).collect();
        let name = |places: &&[Place]| match places[0].code.image() {
            Some(id) => {
                let is_refused = matches!(images[&id].fit, Fit::Refused(_));
                Namer::new(&context.images[id], query, is_refused).name(places)
            }
            None => name::unmapped(places),
        };
        let named: Vec<Named> = batches.par_iter().with_max_len(1).map(name).collect();

        let all: Vec<&Frame> = ordered(named.iter().flat_map(|named| &named.frames).collect());
        let frames: Vec<Frame> = all.into_iter().cloned().collect();
        let ids: Vec<_> = named.par_iter().map(|named| positions(&named.frames, &frames)).collect();
        let mut table = Self { frames, lists: Vec::new(), list_of_place: Vec::new() };
        for (named, ids) in named.into_iter().zip(ids) {
            let first = table.lists.len() as u32;
            table.list_of_place.extend(named.list_of_place.iter().map(|list| first + list));
            table.lists.extend(named.lists.into_iter().map(|mut list| {
                list.iter_mut().for_each(|frame| *frame = ids[*frame as usize]);
                list
            }));
        }
        table
    }

    fn of(&self, place: u32) -> &[u32] {
        &self.lists[self.list_of_place[place as usize] as usize]
    }
}

fn loose_rows(part: &Counted, places: &[u32], groups: &[u32], table: &FrameTable) -> Vec<Loose> {
    // Many leaf addresses have the same frames, so rows are joined before stacks are spelt out.
    let mut joined = IndexMap::<(u32, u32, Option<u32>), Counts>::default();
    for (key, &counts) in &part.rows {
        let leaf = places.get(key.leaf as usize).map(|&place| table.list_of_place[place as usize]);
        *joined.entry((key.group, key.callers, leaf)).or_default() += counts;
    }
    let spell = |((group, callers, leaf), counts): ((u32, u32, Option<u32>), Counts)| {
        let mut stack = Vec::new();
        if let Some(leaf) = leaf {
            let start = callers.checked_sub(1).map_or(0, |before| part.chain_ends[before as usize]);
            let chain = &part.chains[start..part.chain_ends[callers as usize]];
            stack.reserve(chain.len() + 1);
            chain.iter().rev().for_each(|&place| stack.extend(table.of(places[place as usize])));
            stack.extend(&table.lists[leaf as usize]);
        }
        Loose { stack, group: groups[group as usize], counts }
    };
    joined.into_iter().map(spell).collect()
}
