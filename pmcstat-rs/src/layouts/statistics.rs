//! The counts with which every analysis ends.

use std::io::Write;

use foldhash::HashSet;
use pmc_output::advice;
use pmc_profile::Event;
use pmclog_format::{Body, Kind};

use super::analysis::{Analysis, Error};

impl Analysis<'_> {
    /// Writes the conversion statistics: those that are not zero, or with `all` every one.
    pub fn write_statistics(&self, all: bool, out: &mut dyn Write) -> Result<(), Error> {
        let (mut in_images, mut without_file, mut without_symbol) = (0, 0, 0);
        for used in self.profile.images().iter() {
            in_images += used.samples;
            match advice::Status::of(used).is_missing() {
                true => without_file += used.unnamed,
                false => without_symbol += used.unnamed,
            }
        }
        let [known_programs, unknown_programs] = self.execs()?;
        let lines = [
            ("#exec/a.out", 0),
            ("#exec/elf", known_programs),
            ("#exec/unknown", unknown_programs),
            ("#exec handling errors", 0),
            (
                "#samples/total",
                self.recording
                    .events()
                    .iter()
                    .filter(|own| own.is_sampled())
                    .map(Event::samples)
                    .sum(),
            ),
            ("#samples/unclaimed", 0),
            ("#samples/unknown-object", without_file),
            ("#samples/unknown-function", without_symbol),
            ("#callchain/dubious-frames", self.profile.samples() - in_images),
        ];
        writeln!(out, "CONVERSION STATISTICS:")?;
        for (name, count) in lines.iter().filter(|line| all || line.1 > 0) {
            writeln!(out, " {name:40} {count}")?;
        }
        Ok(())
    }

    /// The exec records whose program is at hand or identified by the log, and the others.
    fn execs(&self) -> Result<[u64; 2], Error> {
        if !self.recording.facts().records.contains_key(&Kind::Exec) {
            return Ok([0; 2]);
        }
        let images = self.recording.images().iter().map(|entry| &entry.image);
        let known =
            images.filter(|image| image.identity().is_verifiable() || image.file().is_some());
        let known: HashSet<_> = known.map(|image| &image.identity().path[..]).collect();
        let parts = self.recording.stream().fold_chunks(<[u64; 2]>::default, |counts, chunk| {
            for raw in chunk.records().filter(|raw| raw.kind() == Kind::Exec) {
                if let Ok(Body::Exec(exec)) = raw.decode().map(|record| record.body) {
                    counts[usize::from(!known.contains(exec.path))] += 1;
                }
            }
        })?;
        Ok([0, 1].map(|index| parts.iter().map(|part| part[index]).sum()))
    }
}
