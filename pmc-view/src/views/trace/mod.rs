//! `trace`: gathers a memory image, decodes Intel PT against it, and tells what went wrong.

mod calls;
mod decode;
mod memory;
mod sink;
mod threads;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use decode::Summary;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memory::Space;
use pmc_profile::{Cause, Options, Source};
use pmclog_format::ErrorKind;
use sink::{Form, Sink};

use crate::error::Error;
use crate::inputs::{mappings, open_all, open_one_log};
use crate::options::{Files, Process, values};
use crate::output::{Messages, Output};
use crate::view::{Spec, View};

const MAX_LISTING_SIZE: u64 = 256 << 20;
const MAX_TRACE_SIZE: u64 = 16 << 30;

/// The calls, instructions or stacks in an Intel PT trace
#[derive(Debug, Args)]
pub struct Trace {
    /// A raw trace, or the perf.data of `perf record -e intel_pt//u`
    #[arg(value_name = "PT_FILE")]
    trace: PathBuf,
    /// Take the memory image from this log or archive
    #[arg(long, value_name = "LOG")]
    log: Option<PathBuf>,
    #[command(flatten)]
    process: Process,
    /// Take the memory image from a saved /proc/PID/maps or `procstat -v` listing
    #[arg(long, value_name = "FILE")]
    maps: Option<PathBuf>,
    /// Add an ELF file to the memory image, loaded at BASE if it is position-independent; repeatable
    #[arg(long, value_name = "FILE[:BASE]", value_parser = values::placed_file)]
    elf: Vec<(PathBuf, u64)>,
    /// Print a line for each instruction
    #[arg(long, conflicts_with = "folded")]
    instructions: bool,
    /// Print stacks with their numbers of instructions, which the other views read
    #[arg(long)]
    folded: bool,
    /// Leave C++ and Rust names mangled
    #[arg(long)]
    no_demangle: bool,
    #[command(flatten)]
    files: Files,
}

impl View for Trace {
    fn spec() -> Spec {
        Spec::new("trace", "perf.data --folded")
    }

    fn inputs(&self) -> Vec<&Path> {
        let images = self.log.iter().chain(&self.maps).chain(self.elf.iter().map(|(path, _)| path));
        images.chain([&self.trace]).map(PathBuf::as_path).collect()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let messages = out.messages;
        let options = self.files.options(messages);
        let space = self.memory_image(&options, messages)?;
        let form = match (self.instructions, self.folded) {
            (true, _) => Form::Instructions,
            (_, true) => Form::Folded,
            _ => Form::Calls,
        };
        let sink = Sink::new(form, !self.no_demangle, out);
        let has_image = self.inputs().len() > 1;
        let summary = if has_image && !is_perf_data(&self.trace) {
            let trace = read(&self.trace, MAX_TRACE_SIZE, |source| source)?;
            decode::write_raw(&trace, space, sink)?
        } else {
            let no_image = || Error::NoMemoryImage { path: self.trace.clone() };
            match open_all(&self.trace, &Options { with_trace: true, ..options }, messages) {
                Ok(sources) => match &sources[0] {
                    Source::Log(log) => decode::write_perf(log, &space, self.process.pid, sink)?,
                    Source::Import(_) => return Err(no_image()),
                },
                Err(Error::Input(error))
                    if matches!(error.cause, Cause::Log(ErrorKind::NotALog(_))) =>
                {
                    return Err(no_image());
                }
                Err(error) => return Err(error),
            }
        };
        out.is_private = summary.has_kernel_addresses;
        out.flush()?;
        self.report(&summary, messages)
    }
}

impl Trace {
    fn memory_image(&self, options: &Options, messages: &Messages<'_>) -> Result<Space, Error> {
        let (mut space, search) = (Space::default(), Arc::new(options.search.clone()));
        if let Some(path) = &self.log {
            let log = open_one_log(path, options, messages)?;
            space.add_logged(&log, &mappings(&log, &self.process)?);
        }
        if let Some(path) = &self.maps {
            let listing = read(path, MAX_LISTING_SIZE, |source| {
                Box::new(
                    DecodeReaderBytesBuilder::new()
                        .utf8_passthru(true)
                        .strip_bom(true)
                        .build(source),
                )
            })?;
            if space.add_listed(&String::from_utf8_lossy(&listing), &search) == 0 {
                return Err(Error::NoMappings { path: path.clone() });
            }
        }
        for (path, base) in &self.elf {
            space.add_file(path, *base, &search)?;
        }
        Ok(space)
    }

    fn report(&self, summary: &Summary, messages: &Messages<'_>) -> Result<(), Error> {
        let path = self.trace.clone();
        for message in summary.messages() {
            messages.warn(&format!("{}: {message}", path.display()));
        }
        for (count, level, what) in [
            (summary.faults, "warning", "decoding failed, and went on at the next PSB packet"),
            (summary.overflows, "warning", "the processor lost packets"),
            (summary.excursions, "note", "code outside every mapping was skipped"),
        ] {
            if count > 0 {
                messages.console.report(level, &format!("{count} time(s) {what}"));
            }
        }
        if summary.faults > 0 {
            messages.add_defect(format!("{} could not be decoded whole", path.display()));
        }
        match summary.instructions {
            0 if summary.faults + summary.excursions == 0 => Err(Error::EmptyTrace { path }),
            0 => Err(Error::NothingDecoded { path }),
            _ => Ok(()),
        }
    }
}

fn is_perf_data(path: &Path) -> bool {
    let mut magic = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"PERFILE2"
}

fn read(
    path: &Path,
    limit: u64,
    decode: impl FnOnce(Box<dyn Read>) -> Box<dyn Read>,
) -> Result<Vec<u8>, Error> {
    let unreadable = |source| Error::Unreadable { path: path.into(), source };
    let source: Box<dyn Read> = match path.as_os_str() == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    if decode(source).take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit {
        return Err(Error::TooLarge { path: path.into(), limit });
    }
    Ok(bytes)
}
