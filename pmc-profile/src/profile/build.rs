//! Joins the workers' counts into a profile whose order depends on nothing but its content.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;

use super::count::{Counted, Counter, Counts};
use super::draft::{Loose, ordered, positions};
use super::filter::Sieve;
use super::fit::{Calls, judge};
use super::key::{GroupKey, Place};
use super::name::{self, Named, Namer};
use super::stacks::{Ending, mend_all};
use super::*;
use crate::recording::Context;

/// Fewer places than this are not worth a second index of an image's DWARF.
const LEAST_BATCH: usize = 2048;

pub fn from_counters(
    counters: Vec<Counter<'_>>,
    context: &Context,
    query: &Query,
) -> (Profile, FrameTable) {
    let mut parts: Vec<_> = counters.into_par_iter().map(Counter::finish).collect();
    let places = ordered(parts.iter().flat_map(|part| part.places.iter().copied()).collect());
    let mut images = image_uses(&parts, &places, context);

    let distrusted = images.values().filter(|used| !used.can_mend);
    let distrusted = distrusted.map(|used| used.id).collect();
    let logged_places: Vec<_> = parts.iter().map(|part| part.places.len()).collect();
    let endings: Vec<_> =
        parts.par_iter_mut().map(|part| mend_all(part, context, &distrusted)).collect();
    let added = parts.iter().zip(logged_places).flat_map(|(part, count)| &part.places[count..]);
    let places = ordered(places.into_iter().chain(added.copied()).collect());
    let place_ids: Vec<_> = parts.par_iter().map(|part| positions(&part.places, &places)).collect();
    let (table, frames) = FrameTable::new(places, &images, context, query);

    let own_groups =
        |part: &Counted| part.groups.iter().map(|key| group(key, context, query)).collect();
    let part_groups: Vec<Vec<Group>> = parts.iter().map(own_groups).collect();
    let groups = ordered(part_groups.concat());
    let spelt: Vec<_> = (&parts, &place_ids, &part_groups, &endings)
        .into_par_iter()
        .map(|(part, ids, own, ends)| spell(part, ids, &positions(own, &groups), ends, &table))
        .collect();

    let (mut profile, mut rows) = (Profile { frames, groups, ..Profile::default() }, Vec::new());
    images.values_mut().for_each(|used| used.samples = 0);
    for (own_rows, findings) in spelt {
        rows.extend(own_rows);
        for (cause, samples) in findings.cuts {
            *profile.cuts.entry(cause).or_default() += samples;
        }
        for (depth, samples) in findings.depths {
            *profile.depths.entry(depth).or_default() += samples;
        }
        for ((image, list), samples) in findings.leaves {
            let leaf =
                table.lists[list as usize].last().map(|&leaf| &profile.frames[leaf as usize]);
            images.entry(image).and_modify(|used| {
                used.samples += samples;
                used.unnamed += if leaf.is_some_and(|leaf| leaf.is_named) { 0 } else { samples };
            });
        }
    }
    profile.set_rows(rows);
    profile.images = images.into_values().collect();
    (profile, table)
}

pub(super) fn group(key: &GroupKey, context: &Context, query: &Query) -> Group {
    let task = |id, name| Task { name: context.history.name(name).clone(), id };
    Group {
        event: context.events.list[key.event.0].name.as_str().into(),
        process: key.process.map(|(pid, name)| task(pid.into(), name)),
        thread: key.thread.map(|(tid, name)| task(tid.into(), name)),
        cpu: key.cpu,
        labels: if query.by_labels {
            context.labels(key.label_set).clone()
        } else {
            Labels::default()
        },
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
    context: &Context,
) -> BTreeMap<ImageId, ImageUse> {
    let mut hits = BTreeMap::<ImageId, (u64, u64, &[Place])>::new();
    for run in runs(places) {
        // Placed addresses come before offsets, and only they can be checked.
        if let Some(id) = run[0].code.image() {
            hits.entry(id).or_insert((0, 0, run));
        }
    }
    for part in parts {
        for (key, counts) in &part.rows {
            if let Some(id) = part.places.get(key.leaf as usize).and_then(|leaf| leaf.code.image())
            {
                hits.entry(id).or_default().0 += counts.samples;
            }
        }
    }
    for (&id, overruns) in parts.iter().flat_map(|part| &part.overruns) {
        hits.entry(id).or_default().1 += overruns;
    }
    let check = |(&id, hit): (&ImageId, &(u64, u64, &[Place]))| {
        (id, Calls::check(&context.images[id].image, hit.2))
    };
    let calls: BTreeMap<_, _> = hits.par_iter().map(check).collect();
    let are_files_confirmed = calls.values().flatten().any(Calls::confirm);
    let judge = |(id, (samples, overruns, places)): (ImageId, (u64, u64, &[Place]))| {
        let image = context.images[id].image.clone();
        let calls = calls[&id].as_ref();
        let fit = calls.map_or(Fit::Plausible, |calls| judge(&image, calls, samples, overruns));
        let can_mend =
            fit == Fit::Plausible && calls.is_none_or(|calls| calls.agree() && are_files_confirmed);
        let matters = !places.is_empty() || fit != Fit::Plausible;
        matters.then_some((id, ImageUse { image, id, samples, unnamed: 0, fit, can_mend }))
    };
    hits.into_par_iter().filter_map(judge).collect()
}

/// The frames of every place, as positions in a profile's frames.
pub struct FrameTable {
    /// In order.
    places: Vec<Place>,
    pub sieve: Sieve,
    lists: Vec<Vec<u32>>,
    list_of_place: Vec<u32>,
}

impl FrameTable {
    fn new(
        places: Vec<Place>,
        images: &BTreeMap<ImageId, ImageUse>,
        context: &Context,
        query: &Query,
    ) -> (Self, Vec<Frame>) {
        let batch = LEAST_BATCH.max(places.len().div_ceil(rayon::current_num_threads()));
        let batches: Vec<_> = runs(&places).flat_map(|run| run.chunks(batch)).collect();
        let name = |places: &&[Place]| match places[0].code.image() {
            Some(id) => {
                let is_refused = matches!(images[&id].fit, Fit::Refused(_));
                Namer::new(&context.images[id], query, is_refused).name(places)
            }
            None => name::unmapped(places),
        };
        let named: Vec<Named> = batches.par_iter().with_max_len(1).map(name).collect();

        let extra = query.filter.extra_frame();
        let all: Vec<&Frame> =
            ordered(named.iter().flat_map(|named| &named.frames).chain(&extra).collect());
        let frames: Vec<Frame> = all.into_iter().cloned().collect();
        let ids: Vec<_> = named.par_iter().map(|named| positions(&named.frames, &frames)).collect();
        let sieve = Sieve::new(&query.filter, &frames);
        let mut table = Self { places, sieve, lists: Vec::new(), list_of_place: Vec::new() };
        for (named, ids) in named.into_iter().zip(ids) {
            let first = table.lists.len() as u32;
            table.list_of_place.extend(named.list_of_place.iter().map(|list| first + list));
            table.lists.extend(named.lists.into_iter().map(|mut list| {
                list.iter_mut().for_each(|frame| *frame = ids[*frame as usize]);
                list
            }));
        }
        (table, frames)
    }

    /// The frames at a position in `places`, outermost first.
    fn of(&self, place: u32) -> &[u32] {
        self.list(self.list_of_place[place as usize])
    }

    pub fn list(&self, list: u32) -> &[u32] {
        &self.lists[list as usize]
    }

    pub fn lists_by_place(&self) -> impl Iterator<Item = (Place, u32)> {
        self.places.iter().copied().zip(self.list_of_place.iter().copied())
    }
}

/// What the samples that pass the filter add up to, besides their rows.
#[derive(Default)]
struct Findings {
    depths: HashMap<usize, u64>,
    cuts: HashMap<Cut, u64>,
    /// By image and list of frames.
    leaves: HashMap<(ImageId, u32), u64>,
}

fn spell(
    part: &Counted,
    places: &[u32],
    groups: &[u32],
    endings: &[Ending],
    table: &FrameTable,
) -> (Vec<Loose>, Findings) {
    // Many leaf addresses have the same frames, so rows are joined before stacks are spelt out.
    let mut joined = HashMap::<_, Counts>::default();
    for (key, counts) in &part.rows {
        let leaf = places.get(key.leaf as usize).map(|&place| place as usize);
        let leaf = leaf.map(|place| (table.list_of_place[place], table.places[place].code.image()));
        *joined.entry((key.group, key.callers, leaf)).or_default() += *counts;
    }
    let (mut rows, mut findings) = (Vec::with_capacity(joined.len()), Findings::default());
    for ((group, callers, leaf), counts) in joined {
        let (mut stack, key) = (Vec::new(), &part.groups[group as usize]);
        if let Some((list, image)) = leaf {
            let start = callers.checked_sub(1).map_or(0, |before| part.chain_ends[before as usize]);
            let chain = &part.chains[start..part.chain_ends[callers as usize]];
            stack.reserve(chain.len() + 1);
            chain.iter().rev().for_each(|&place| stack.extend(table.of(places[place as usize])));
            stack.extend(&table.lists[list as usize]);
            if !table.sieve.apply(&mut stack, key.in_idle_thread) {
                continue;
            }
            let Ending { logged_depth, cut } = endings[callers as usize];
            *findings.depths.entry(logged_depth).or_default() += counts.samples;
            if let Some(cause) = cut {
                *findings.cuts.entry(cause).or_default() += counts.samples;
            }
            if let Some(image) = image {
                *findings.leaves.entry((image, list)).or_default() += counts.samples;
            }
        }
        rows.push(Loose { stack, group: groups[group as usize], counts });
    }
    (rows, findings)
}
