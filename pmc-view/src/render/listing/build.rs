//! Adds up the samples at each instruction of some functions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use pmc_image::{ElfAddress, Image, SourceFrame, demangle};
use pmc_profile::{BranchCounts, Costs, Function, FunctionId, ImageUse, Location, Profile};
use rayon::prelude::*;

use super::disassemble::{Flow, Instruction, disassemble};
use crate::IndexSet;

/// What was sampled at some code, and in what that called.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hits {
    pub own: u64,
    pub calls: u64,
}

impl AddAssign for Hits {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.calls += other.calls;
    }
}

pub struct Listing<'a> {
    pub id: FunctionId,
    pub function: &'a Function,
    pub image: &'a ImageUse,
    /// What sets it apart from others of its name in that image.
    pub which: Option<String>,
    pub lines: Vec<Line>,
    pub has_code: bool,
    pub hits: Hits,
}

pub struct Line {
    pub instruction: Instruction,
    pub hits: Hits,
    /// If branch stacks have it.
    pub branch: Option<BranchCounts>,
    /// Innermost first.
    pub source: Vec<SourceFrame>,
}

impl Line {
    pub fn place(&self) -> Option<(&str, u32)> {
        self.source.first().and_then(|frame| frame.file.as_deref().zip(frame.line))
    }

    /// The functions that were inlined here, outermost first.
    pub fn inlined(&self) -> Vec<String> {
        let names =
            self.source.iter().rev().skip(1).map(|frame| frame.name.as_deref().unwrap_or("?"));
        names.map(|name| demangle(name).into()).collect()
    }
}

/// Lists each wanted function and each that has one inlined, the busiest first. The profile of
/// `costs` must have addresses.
pub fn listings<'a>(
    profile: &'a Profile,
    costs: &Costs<'_, u64>,
    is_wanted: impl Fn(FunctionId) -> bool,
    is_intel: bool,
) -> Vec<Listing<'a>> {
    // The frames that were inlined at one address are one site.
    let mut sites = IndexSet::default();
    let site_of = profile
        .locations()
        .map(|at| sites.insert_full((profile[at.function].image, at.address, at.is_return)).0);
    let costs = costs.by_set(sites.len(), &site_of);
    let located = || profile.locations().iter().zip(site_of.iter().copied());
    let wanted_sites: BTreeSet<_> =
        located().filter(|(at, _)| is_wanted(at.function)).map(|(_, site)| site).collect();
    let outer = || located().filter(|(at, site)| !at.is_inlined && costs[*site].total > 0);
    let mut functions: BTreeMap<_, _> = outer()
        .filter(|(_, site)| wanted_sites.contains(site))
        .map(|(at, _)| (at.function, BTreeMap::<u64, Hits>::new()))
        .collect();
    for (&Location { function, address, is_return, .. }, site) in outer() {
        let (Some(hits), Some(address)) = (functions.get_mut(&function), address) else { continue };
        // A return address stays a call even if its callee is hidden.
        let own = if is_return { 0 } else { costs[site].own };
        hits.entry(address).or_default().own += own;
        let call = address.saturating_sub(1).max(profile[function].start.unwrap_or(0));
        hits.entry(call).or_default().calls += costs[site].total - own;
    }

    let qualifiers = profile.qualifiers();
    let mut listings = Vec::new();
    for (id, mut by_address) in functions {
        let function = &profile[id];
        let Some(image) = function.image.map(|image| &profile[image]) else { continue };
        let Some(files) = &image.files else { continue };
        by_address.retain(|_, hits| hits.own + hits.calls > 0);
        let (lines, has_code) = lines(function, files, &by_address, is_intel);
        let mut hits = Hits::default();
        for line in &lines {
            hits += line.hits;
        }
        let which = crate::render::labels::beside_image(&qualifiers[id], image.base_name());
        listings.push(Listing { id, function, image, which, lines, has_code, hits });
    }
    add_sources(&mut listings);
    listings.sort_by_key(|listing| (Reverse(listing.hits.own), listing.id));
    listings
}

/// Asks each image once, as every question indexes its DWARF anew.
fn add_sources(listings: &mut [Listing<'_>]) {
    listings.sort_by_key(|listing| listing.function.image);
    listings.par_chunk_by_mut(|a, b| a.function.image == b.function.image).for_each(|same| {
        let Some(image) = &same[0].image.files else { return };
        let lines = same.iter().flat_map(|listing| &listing.lines);
        let starts = Vec::from_iter(lines.map(|line| ElfAddress(line.instruction.addresses.start)));
        let lines = same.iter_mut().flat_map(|listing| &mut listing.lines);
        for (line, source) in lines.zip(image.source_frames(&starts)) {
            line.source = source;
        }
    });
}

/// Also returns whether the function's code is at hand.
fn lines(
    function: &Function,
    image: &Image,
    hits: &BTreeMap<u64, Hits>,
    is_intel: bool,
) -> (Vec<Line>, bool) {
    let range = function.start.map(|start| start..start.saturating_add(function.size));
    let mut instructions =
        range.and_then(|range| disassemble(image, range, is_intel)).unwrap_or_default();
    let has_code = !instructions.is_empty();
    let end = instructions.last().map_or(0, |last| last.addresses.end);
    instructions.extend(hits.range(end..).map(|(&address, _)| Instruction {
        addresses: address..address.saturating_add(1),
        text: String::new(),
        flow: Flow::Next,
        target: None,
    }));
    let line = |instruction: Instruction| {
        let mut sum = Hits::default();
        for (_, &own) in hits.range(instruction.addresses.clone()) {
            sum += own;
        }
        Line { hits: sum, instruction, branch: None, source: Vec::new() }
    };
    (instructions.into_iter().map(line).collect(), has_code)
}
