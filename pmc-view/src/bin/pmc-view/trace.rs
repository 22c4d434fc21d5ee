//! `trace`: gathers the memory image, decodes, and tells what went wrong.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use pmc_profile::{LogFile, Recording};
use pmc_view::trace::{self, Form, Space};

use crate::args::Trace;
use crate::{Failure, Sink, files, report};

const MAX_LISTING_SIZE: u64 = 256 << 20;
const MAX_TRACE_SIZE: u64 = 16 << 30;

fn read(
    path: &Path,
    limit: u64,
    wrap: impl FnOnce(Box<dyn Read>) -> Box<dyn Read>,
) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let source = if path.as_os_str() == "-" {
        Ok(Box::new(std::io::stdin()) as _)
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    match source.and_then(|source| wrap(source).take(limit + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= limit => Ok(bytes),
        Ok(_) => Err(Failure::Other(format!(
            "{}: refused: it has more than {limit} bytes",
            path.display()
        ))),
        Err(error) => Err(Failure::Other(format!("{}: {error}", path.display()))),
    }
}

pub fn write(arguments: &Trace, sink: &mut Sink<'_>) -> Result<(), Failure> {
    let (name, mut search) = (arguments.trace.display(), arguments.files.options());
    let (mut space, finder) = (Space::default(), Arc::new(search.search.clone()));
    if let Some(path) = &arguments.log {
        let recording = files::open_log(path, &search, &mut sink.flaw)?;
        space.add_logged(&recording, &files::mappings(&recording, &arguments.process)?);
    }
    if let Some(path) = &arguments.maps {
        let decoded = |source| {
            Box::new(
                encoding_rs_io::DecodeReaderBytesBuilder::new()
                    .utf8_passthru(true)
                    .strip_bom(true)
                    .build(source),
            ) as _
        };
        if space
            .add_listed(&String::from_utf8_lossy(&read(path, MAX_LISTING_SIZE, decoded)?), &finder)
            == 0
        {
            return Err(Failure::Other(format!(
                "{} lists no executable mapping; give a copy of /proc/PID/maps or the output of `procstat -v PID`",
                path.display()
            )));
        }
    }
    arguments.elf.iter().try_for_each(|(path, base)| space.add_file(path, *base, &finder))?;

    let mut options = trace::Options::default();
    (options.no_demangle, options.pid) = (arguments.no_demangle, arguments.process.pid);
    options.form = match (arguments.instructions, arguments.folded) {
        (true, _) => Form::Instructions,
        (_, true) => Form::Folded,
        _ => Form::Calls,
    };
    let has_image =
        arguments.log.is_some() || arguments.maps.is_some() || !arguments.elf.is_empty();
    let is_perf_data = arguments.trace.is_file()
        && read(&arguments.trace, 8, |source| Box::new(source.take(8)))? == b"PERFILE2";
    let summary = if is_perf_data || !has_image {
        search.with_trace = true;
        let opened = LogFile::open(&arguments.trace, &search.progress)
            .and_then(|file| Recording::open(file, &search));
        let recordings = opened.map_err(|error| match error.cause {
            pmc_profile::Cause::Log(pmclog_format::ErrorKind::NotALog(_)) => {
                Failure::Other(format!("{name} is no perf.data, so it needs a memory image: give --log, --maps or --elf"))
            }
            _ => error.into(),
        })?;
        recordings[0]
            .facts()
            .warnings
            .iter()
            .for_each(|warning| report("warning", &format!("{name}: {warning}")));
        trace::write_perf(&recordings[0], &space, &options, sink.out)?
    } else {
        trace::write_raw(
            &read(&arguments.trace, MAX_TRACE_SIZE, |source| source)?,
            space,
            &options,
            sink.out,
        )?
    };

    sink.is_private = summary.has_kernel_addresses;
    sink.out.flush()?;
    summary.messages().for_each(|message| report("warning", &format!("{name}: {message}")));
    for (count, level, what) in [
        (summary.faults, "warning", "decoding failed, and went on at the next PSB packet"),
        (summary.overflows, "warning", "the processor lost packets"),
        (summary.excursions, "note", "code outside every mapping was skipped"),
    ] {
        (count > 0).then(|| report(level, &format!("{count} time(s) {what}")));
    }
    sink.flaw = sink
        .flaw
        .take()
        .or((summary.faults > 0).then(|| format!("{name} could not be decoded whole")));
    match summary.instructions {
        0 if summary.faults + summary.excursions == 0 => Err(Failure::Other(format!(
            "{name}: nothing was traced; an Intel PT trace starts with a PSB packet"
        ))),
        0 => Err(Failure::Other(format!(
            "{name}: no instruction could be decoded with this memory image"
        ))),
        _ => Ok(()),
    }
}
