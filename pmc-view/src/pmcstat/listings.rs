//! `-m` and `-a`: lines for each sample, in the order of the log.

use std::io::Write;

use pmc_image::CodeAddress;
use pmc_profile::{Chunk, Code, Location};

use super::Analysis;
use crate::{Error, printable};

fn run_time_address(location: &Location) -> u64 {
    let (CodeAddress::Sampled(address) | CodeAddress::Return(address)) = location.address;
    address.0
}

impl Analysis<'_> {
    /// Writes the list of `-m`: each sampled address that has a symbol, with that symbol's bounds.
    pub fn write_leaves(&self, out: &mut dyn Write) -> Result<(), Error> {
        let sites = self.sites(1, false)?;
        let render = |chunk: Chunk<'_>, lines: &mut Vec<u8>| {
            self.each_sample(chunk, |sample| {
                let Some(leaf) = sample.locations().next() else { return };
                let function = &sites.functions[sites.of(&leaf.into()).function];
                if function.is_named {
                    let (pc, name) = (run_time_address(&leaf), &function.name);
                    _ = writeln!(lines, "{pc:#x} {name} {:#x} {:#x}", function.start, function.end);
                }
            });
        };
        self.recording.render_chunks(render, |lines| Ok(out.write_all(lines)?))
    }

    /// Writes the list of `-a`: each frame's address, function and source line.
    pub fn write_frames(&self, out: &mut dyn Write) -> Result<(), Error> {
        let sites = self.sites(usize::MAX, true)?;
        let render = |chunk: Chunk<'_>, lines: &mut Vec<u8>| {
            self.each_sample(chunk, |sample| {
                for location in sample.locations() {
                    let site = sites.of(&location.into());
                    let name = match (&sites.functions[site.function], location.code) {
                        (_, Code::Unmapped) => "<unknown>",
                        (_, Code::Gap) => Code::Gap.placeholder(),
                        (function, _) if function.is_named => &function.name,
                        _ => "??",
                    };
                    let source = site.source.first();
                    let file = printable(source.and_then(|at| at.file.as_deref()).unwrap_or("??"));
                    let line = source.and_then(|at| at.line).unwrap_or(0);
                    _ = writeln!(lines, "{:#x} {name} {file}:{line}", run_time_address(&location));
                }
                lines.extend(b"--\n");
            });
        };
        self.recording.render_chunks(render, |lines| Ok(out.write_all(lines)?))
    }
}
