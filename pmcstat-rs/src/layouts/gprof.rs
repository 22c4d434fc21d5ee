//! `-g`: a BSD `gmon` file for each event and image, and the map of `-M`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::Path;

use foldhash::HashMap;
use pmc_image::Machine;
use pmc_output::text::printable;
use pmc_output::{OutputFile, privacy};
use pmc_profile::{EventId, ImageId, LocationId, StackId};
use pmclog_format::ByteOrder;

use super::analysis::{Analysis, Error};
use super::counters::Counters;

const GMON_VERSION: u64 = 0x5_1879;
/// The header states the file's size in 31 bits.
const MAX_HISTOGRAM_SIZE: u64 = 1 << 30;

#[derive(Default)]
struct Gmon {
    samples: BTreeMap<u64, u64>,
    /// By the starts of caller and callee.
    arcs: BTreeMap<(u64, u64), u64>,
}

/// How the recording machine's gprof lays numbers down.
struct Encoding {
    order: ByteOrder,
    address_size: usize,
    counter_size: usize,
    bytes_per_counter: u64,
}

impl Encoding {
    fn put(&self, value: u64, size: usize, out: &mut dyn Write) -> io::Result<()> {
        match self.order {
            ByteOrder::Little => out.write_all(&value.to_le_bytes()[..size]),
            ByteOrder::Big => out.write_all(&value.to_be_bytes()[8 - size..]),
        }
    }
}

/// A name from a log as one part of a path.
fn file_name(name: &str) -> String {
    let name = printable(name).replace(['/', '\\'], "_");
    let name: String = name.trim_start_matches('.').chars().take(60).collect();
    if name.is_empty() { "_".into() } else { name }
}

impl Analysis<'_> {
    /// Writes the files of `-g` under `folder`, and to `map` the lines of `-M`. Returns warnings.
    pub fn write_gprof(
        &self,
        folder: &Path,
        wide_counters: bool,
        map: &mut dyn Write,
    ) -> Result<Vec<String>, Error> {
        let (mut warnings, mut taken) = (Vec::new(), BTreeSet::new());
        for (image, by_event) in self.gmons() {
            let used = &self.profile[image];
            let base = file_name(used.base_name());
            let numbered = (1..).map(|number| format!("{base}~{number:03}.gmon"));
            let mut names = std::iter::once(format!("{base}.gmon")).chain(numbered);
            let name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
            write!(map, " \"{}\" => \"{name}\"", self.rooted(&used.path))?;
            for (event, gmon) in by_event.iter().filter(|(_, gmon)| !gmon.samples.is_empty()) {
                let event = file_name(&self.recording.events()[event.0].name);
                write!(map, " {event}/{}", gmon.samples.values().sum::<u64>())?;
                std::fs::create_dir_all(folder.join(&event))?;
                let path = folder.join(event).join(&name);
                let is_private = used.files.as_deref().is_some_and(privacy::is_kernel);
                let mut file = OutputFile::create(&path, is_private)?;
                if self.write_gmon(image, gmon, wide_counters, &mut file)? {
                    warnings.push(format!(
                        "profile \"{}\" overflowed; -e gives wider counters",
                        path.display()
                    ));
                }
                file.commit()?;
            }
            writeln!(map)?;
        }
        Ok(warnings)
    }

    fn gmons(&self) -> BTreeMap<ImageId, BTreeMap<EventId, Gmon>> {
        let profile = &self.profile;
        let counters = Counters::new(profile, self.recording.events());
        // The image and the function's start of each location that is known to lie there.
        let starts = profile.locations().map(|at| {
            let function = &profile[at.function];
            function.image.zip(function.start.or(at.address)).filter(|_| !at.is_offset)
        });
        let mut leaves = HashMap::<(usize, LocationId), u64>::default();
        // Most stacks differ only in the sampled address, so their callers are followed once.
        let mut callers = HashMap::<(usize, StackId, Option<(ImageId, u64)>), u64>::default();
        let mut arcs = HashMap::<(usize, ImageId, u64, u64), u64>::default();
        for (row, counter, count) in counters.deal(profile) {
            let leaf = profile.last(row.stack);
            *leaves.entry((counter, leaf)).or_default() += count;
            *callers.entry((counter, profile.parent(row.stack), starts[leaf])).or_default() +=
                count;
        }
        for ((counter, stack, mut callee), count) in callers {
            for stack in profile.path(stack).take(self.settings.depth.saturating_sub(1)) {
                let caller = starts[profile.last(stack)];
                if let Some(((image, from), (to_image, to))) = caller.zip(callee)
                    && image == to_image
                {
                    *arcs.entry((counter, image, from, to)).or_default() += count;
                }
                callee = caller;
            }
        }

        let mut all = BTreeMap::<_, BTreeMap<_, Gmon>>::new();
        for &(image, _) in starts.iter().flatten() {
            all.entry(image).or_default();
        }
        let event = |counter: usize| counters.list[counter].0.event;
        for ((counter, leaf), count) in leaves {
            if let Some(((image, _), address)) = starts[leaf].zip(profile[leaf].address) {
                let gmon = all.entry(image).or_default().entry(event(counter)).or_default();
                *gmon.samples.entry(address).or_default() += count;
            }
        }
        for ((counter, image, from, to), count) in arcs {
            let gmon = all.entry(image).or_default().entry(event(counter)).or_default();
            *gmon.arcs.entry((from, to)).or_default() += count;
        }
        all
    }

    /// Returns whether a counter overflowed.
    fn write_gmon(
        &self,
        image: ImageId,
        gmon: &Gmon,
        is_wide: bool,
        out: &mut dyn Write,
    ) -> io::Result<bool> {
        let (facts, used) = (self.recording.facts(), &self.profile[image]);
        let file = used.files.as_ref().and_then(|files| files.file());
        let encoding = Encoding {
            order: facts.format.byte_order,
            address_size: facts.format.width.bytes(),
            counter_size: if is_wide { 8 } else { 2 },
            bytes_per_counter: match file.map(|file| file.machine()).or(facts.machine()) {
                Some(Machine::ARM) => 16,
                Some(Machine::ARM64 | Machine::RISCV) => 32,
                _ => 4,
            },
        };
        let span = file.and_then(|file| file.code_span()).map(|span| [span.start.0, span.end.0]);
        let sampled = gmon.samples.keys().flat_map(|&address| [address, address.saturating_add(1)]);
        let bounds = sampled.chain(span.into_iter().flatten());
        let (low, high) = (bounds.clone().min().unwrap_or(0), bounds.max().unwrap_or(0));
        let counters = (high - low).div_ceil(encoding.bytes_per_counter);
        let size = counters.saturating_mul(encoding.counter_size as u64);
        if size > MAX_HISTOGRAM_SIZE {
            return Err(io::Error::other(format!(
                "{} is too large for gprof",
                self.rooted(&used.path)
            )));
        }
        [low, high]
            .iter()
            .try_for_each(|&bound| encoding.put(bound, encoding.address_size, out))?;
        let header_size = 2 * encoding.address_size as u64 + 24;
        for field in [header_size + size, GMON_VERSION, 0, if is_wide { 64 } else { 0 }, 0, 0] {
            encoding.put(field, 4, out)?;
        }
        let (most, mut has_overflowed) = (u64::MAX >> (64 - 8 * encoding.counter_size), false);
        let mut hits = BTreeMap::<u64, u64>::new();
        for (address, samples) in &gmon.samples {
            *hits
                .entry(
                    ((address - low) / encoding.bytes_per_counter).min(counters.saturating_sub(1)),
                )
                .or_default() += samples;
        }
        let zeros = |count: u64, out: &mut dyn Write| {
            io::copy(&mut io::repeat(0).take(count * encoding.counter_size as u64), out)
        };
        let mut next = 0;
        for (index, count) in hits.into_iter().filter(|hit| hit.0 < counters) {
            zeros(index - std::mem::replace(&mut next, index + 1), out)?;
            has_overflowed |= count > most;
            encoding.put(count.min(most), encoding.counter_size, out)?;
        }
        zeros(counters - next, out)?;
        for (&(caller, callee), &count) in &gmon.arcs {
            [caller, callee, count]
                .iter()
                .try_for_each(|&n| encoding.put(n, encoding.address_size, out))?;
        }
        Ok(has_overflowed)
    }
}
