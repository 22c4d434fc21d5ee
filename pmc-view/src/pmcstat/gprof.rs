//! `-g`: a BSD `gmon` file for each event and image, and the map of `-M`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::Path;

use pmc_image::Machine;
use pmc_profile::{Code, EventId, ImageId};
use pmclog_format::ByteOrder;

use super::Analysis;
use crate::text::lossy;
use crate::{Error, OutputFile, printable};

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
struct Layout {
    order: ByteOrder,
    address_size: usize,
    counter_size: usize,
    bytes_per_counter: u64,
}

impl Layout {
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
    /// Writes the files of `-g` under `folder`, and to `map` the list of `-M`. Returns warnings.
    pub fn write_gprof(
        &self,
        folder: &Path,
        wide_counters: bool,
        map: &mut dyn Write,
    ) -> Result<Vec<String>, Error> {
        let (mut warnings, mut taken) = (Vec::new(), BTreeSet::new());
        writeln!(map, "MAP:")?;
        for (image, by_event) in self.gmons()? {
            let base = file_name(&lossy(self.recording.image(image).image.identity().base_name()));
            let numbered = (1..).map(|number| format!("{base}~{number:03}.gmon"));
            let mut names = std::iter::once(format!("{base}.gmon")).chain(numbered);
            let name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
            write!(map, " \"{}\" => \"{name}\"", self.image_path(image))?;
            for (event, gmon) in by_event.iter().filter(|(_, gmon)| !gmon.samples.is_empty()) {
                let event = file_name(self.event_name((*event, None)));
                write!(map, " {event}/{}", gmon.samples.values().sum::<u64>())?;
                std::fs::create_dir_all(folder.join(&event))?;
                let path = folder.join(event).join(&name);
                let is_private = crate::privacy::is_kernel(self.recording.image(image));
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

    fn gmons(&self) -> Result<BTreeMap<ImageId, BTreeMap<EventId, Gmon>>, Error> {
        let sites = self.sites(self.settings.depth, false)?;
        let mut all = BTreeMap::<_, BTreeMap<_, Gmon>>::new();
        let mut mender = self.mender();
        self.recording.for_each_chunk(|chunk| {
            self.each_sample(chunk, |sample| {
                let mut callee = None;
                let stack = mender.mend(&sample.logged_stack());
                for (depth, place) in stack.iter().take(self.settings.depth).enumerate() {
                    let Code::At(image, address) = place.code else {
                        callee = None;
                        continue;
                    };
                    let gmon = all.entry(image).or_default().entry(sample.event).or_default();
                    let start = sites.functions[sites.of(place).function].start;
                    if depth == 0 {
                        *gmon.samples.entry(address.0).or_default() += 1;
                    }
                    if let Some((_, to)) = callee.replace((image, start)).filter(|to| to.0 == image)
                    {
                        *gmon.arcs.entry((start, to)).or_default() += 1;
                    }
                }
            });
            Ok::<_, Error>(())
        })?;
        Ok(all)
    }

    /// Returns whether a counter overflowed.
    fn write_gmon(
        &self,
        image: ImageId,
        gmon: &Gmon,
        is_wide: bool,
        out: &mut dyn Write,
    ) -> io::Result<bool> {
        let (facts, file) = (self.recording.facts(), self.recording.image(image).image.file());
        let layout = Layout {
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
        let counters = (high - low).div_ceil(layout.bytes_per_counter);
        let size = counters.saturating_mul(layout.counter_size as u64);
        if size > MAX_HISTOGRAM_SIZE {
            return Err(io::Error::other(format!(
                "{} is too large for gprof",
                self.image_path(image)
            )));
        }
        [low, high].iter().try_for_each(|&bound| layout.put(bound, layout.address_size, out))?;
        let header_size = 2 * layout.address_size as u64 + 24;
        for field in [header_size + size, GMON_VERSION, 0, if is_wide { 64 } else { 0 }, 0, 0] {
            layout.put(field, 4, out)?;
        }
        let (most, mut has_overflowed) = (u64::MAX >> (64 - 8 * layout.counter_size), false);
        let mut hits = BTreeMap::<u64, u64>::new();
        for (address, samples) in &gmon.samples {
            *hits
                .entry(((address - low) / layout.bytes_per_counter).min(counters.saturating_sub(1)))
                .or_default() += samples;
        }
        let zeros = |count: u64, out: &mut dyn Write| {
            io::copy(&mut io::repeat(0).take(count * layout.counter_size as u64), out)
        };
        let mut next = 0;
        for (index, count) in hits.into_iter().filter(|hit| hit.0 < counters) {
            zeros(index - std::mem::replace(&mut next, index + 1), out)?;
            has_overflowed |= count > most;
            layout.put(count.min(most), layout.counter_size, out)?;
        }
        zeros(counters - next, out)?;
        for (&(caller, callee), &count) in &gmon.arcs {
            [caller, callee, count]
                .iter()
                .try_for_each(|&n| layout.put(n, layout.address_size, out))?;
        }
        Ok(has_overflowed)
    }
}
