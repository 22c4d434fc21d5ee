//! What a log is, and whether to trust it.

mod json;
mod text;
mod threads;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use pmc_profile::{
    Code, Event, Facts, Frame, ImageUse, Imported, PageSizeSource, Profile, Recording, TextKind,
};

use crate::text::{counted, json_lines, percent};
use crate::{Format, Style, advice};

/// The findings that both forms show.
struct Health<'a> {
    recording: &'a Recording,
    facts: &'a Facts,
    profile: &'a Profile,
    /// The event that the shares are of.
    event: Option<&'a Event>,
    samples: u64,
    idle: u64,
    unnamed: u64,
    /// The greatest depth, and the samples that have it.
    deepest: (usize, u64),
    images: Vec<&'a ImageUse>,
}

impl<'a> Health<'a> {
    fn new(recording: &'a Recording, profile: &'a Profile, event: Option<&'a Event>) -> Self {
        let facts = recording.facts();
        let is_idle = profile.is_idle();
        let deepest = profile.depths().last_key_value().map_or((0, 0), |(&depth, &n)| (depth, n));
        let mut images: Vec<_> = profile.images().iter().collect();
        images.sort_by_key(|used| (Reverse(used.samples), &used.image.identity().path));
        Self {
            recording,
            facts,
            profile,
            event,
            samples: profile.samples(),
            idle: profile.rows().iter().filter(|row| is_idle(row)).map(|row| row.samples).sum(),
            unnamed: advice::unnamed(profile),
            deepest,
            images,
        }
    }

    fn cut(&self) -> u64 {
        self.profile.cuts().values().sum()
    }

    /// The samples in whose stack callers are missing between two frames.
    fn with_gaps(&self) -> u64 {
        let is_gap =
            |frame: &Frame| frame.image.is_none() && *frame.name == *Code::Gap.placeholder();
        let rows = self.profile.rows().iter();
        rows.filter(|row| self.profile.stack(row).any(is_gap)).map(|row| row.samples).sum()
    }

    /// The samples of `events` on each CPU that is known to have been sampled.
    fn cpus<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> BTreeMap<u32, u64> {
        let mut cpus = BTreeMap::new();
        for event in
            events.into_iter().filter(|event| event.mode.is_none_or(|mode| mode.is_sampling()))
        {
            event.cpus.iter().for_each(|(&cpu, samples)| *cpus.entry(cpu).or_default() += samples);
        }
        cpus
    }

    /// The seconds after the first record at which the first and last samples were taken.
    fn span(&self) -> Option<(f64, f64)> {
        let (first, last) = self.facts.sample_stamps?;
        self.facts.seconds(first).zip(self.facts.seconds(last))
    }

    fn page_size_source(&self) -> &'static str {
        match self.facts.page_size_source {
            PageSizeSource::Recorded => "recorded",
            PageSizeSource::Given => "given",
            PageSizeSource::Inferred => "inferred",
            PageSizeSource::Ambiguous => "ambiguous",
            _ => "assumed",
        }
    }
}

/// Describes `recording`. `profile` holds the samples of `event`, by function.
///
/// With `every_place`, the text lists each place in which a debug file was not found too.
pub fn write(
    recording: &Recording,
    profile: &Profile,
    event: Option<&Event>,
    every_place: bool,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let health = Health::new(recording, profile, event);
    // Names from the log need no file, but the user should still learn whether one is at hand.
    health.images.iter().for_each(|used| _ = used.image.has_dwarf());
    match style.format {
        Format::Json => writeln!(out, "{}", json_lines(&json::describe(&health))),
        _ => out.write_all(text::describe(&health, every_place, style).as_bytes()),
    }
}

/// Describes a text of stacks. `profile` holds the samples of one event.
pub fn write_imported(
    text: &Imported,
    profile: &Profile,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let kind = if text.kind == TextKind::CallGraph { "pmcstat -G" } else { "folded stacks" };
    let (samples, is_idle) = (profile.samples(), profile.is_idle());
    let idle = profile.rows().iter().filter(|row| is_idle(row)).map(|row| row.samples).sum();
    let warnings: Vec<_> = text.warnings.iter().map(ToString::to_string).collect();
    if style.format == Format::Json {
        let events: Vec<_> = text
            .events
            .iter()
            .map(|event| serde_json::json!({"name": event.name, "samples": event.samples()}))
            .collect();
        let facts = serde_json::json!({
            "log": text.name, "kind": kind, "samples": text.events.iter().map(Event::samples).sum::<u64>(),
            "page_size": null, "lost": 0, "losses_recorded": false, "cpus": {}, "events": events,
            "idle": idle, "unnamed": advice::unnamed(profile), "warnings": warnings,
        });
        return writeln!(out, "{}", json_lines(&facts));
    }
    let mut page = text::Page::new(style);
    page.add("Text", &format!("{}: {kind}, which has no times, processes or addresses", text.name));
    page.add_all(
        "Events",
        text.events
            .iter()
            .map(|event| format!("{}: {}", event.name, counted(event.samples(), "sample"))),
    );
    for (label, part) in [("Idle", idle), ("Unnamed", advice::unnamed(profile))] {
        page.add(label, &format!("{} ({part})", percent(part, samples)));
    }
    page.add_all("Warnings", warnings);
    out.write_all(page.text.as_bytes())
}
