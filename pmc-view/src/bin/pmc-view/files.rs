//! The views that are about a log's files: `archive` and `maps`.

use std::path::Path;

use pmc_profile::{Options, Recording, Source};
use pmc_view::{advice, archive, maps};

use crate::args::{Archive, Maps, Process};
use crate::session::{open, require_log, require_times};
use crate::{Failure, Sink, report};

pub fn write_archive(arguments: &Archive, sink: &mut Sink<'_>) -> Result<(), Failure> {
    let sources = open(&arguments.log, &arguments.files.options(), &mut sink.flaw)?;
    let recordings = sources.iter().map(require_log).collect::<Result<Vec<_>, _>>()?;
    let surveys =
        recordings.iter().map(|log| archive::survey(log)).collect::<Result<Vec<_>, _>>()?;
    let logs: Vec<_> = recordings.iter().copied().zip(&surveys).collect();
    let mut options = archive::Options::default();
    (options.sources, options.all_images) = (arguments.sources, arguments.all);
    let file = recordings[0].log().through(recordings[recordings.len() - 1].log());
    let summary = archive::write(&file, &logs, &options, sink.out)?;

    let missing: Vec<_> =
        logs.iter().flat_map(|(log, survey)| advice::missing_images(survey, log)).collect();
    if let Some(first) = missing.first() {
        sink.flaw.get_or_insert(format!("{first} is missing"));
        report("warning", &format!("not found, and so left out: {}", missing.join(", ")));
    }
    if let Some(first) = summary.names_only.first() {
        sink.flaw.get_or_insert(format!("{first} is missing"));
        let paths = summary.names_only.join(", ");
        report(
            "warning",
            &format!("not found, so with names from the log but no lines or code: {paths}"),
        );
    }
    if let Some(first) = summary.missing_sources.first() {
        let count = summary.missing_sources.len();
        report(
            "warning",
            &format!(
                "{count} source file(s) not found, such as {first}; --source-map FROM=TO says where they are"
            ),
        );
    }
    for path in &summary.private_sources {
        let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        report(
            "warning",
            &format!(
                "left out {path}: not every user may read it; --source-map {folder}={folder} packs it"
            ),
        );
    }
    for path in &summary.sources {
        report("note", &format!("packed the source file {path}"));
    }
    let count = summary.sources.len();
    let sources = if options.sources { format!(" and {count} source(s)") } else { String::new() };
    report(
        "note",
        &format!("packed the log with {} image or debug file(s){sources}", summary.files),
    );
    Ok(())
}

/// Opens a file that must be one log.
pub fn open_log(
    path: &Path,
    options: &Options,
    flaw: &mut Option<String>,
) -> Result<Box<Recording>, Failure> {
    let mut sources = open(path, options, flaw)?;
    require_log(&sources[0])?;
    match sources.pop() {
        Some(Source::Log(recording)) if sources.is_empty() => Ok(recording),
        _ => Err(Failure::Other(format!("{} holds several logs; give one", path.display()))),
    }
}

pub fn mappings(
    recording: &Recording,
    process: &Process,
) -> Result<Vec<pmc_profile::MappedCode>, Failure> {
    process.time.map(|_| require_times(recording)).transpose()?;
    Ok(maps::of_process(recording, maps::choose_process(recording, process.pid)?, process.time))
}

pub fn write_maps(arguments: &Maps, sink: &mut Sink<'_>) -> Result<(), Failure> {
    let recording = open_log(&arguments.log, &arguments.files.options(), &mut sink.flaw)?;
    let mappings = mappings(&recording, &arguments.process)?;
    if mappings.iter().any(|mapping| recording.image(mapping.image).image.bytes().is_none()) {
        sink.flaw.get_or_insert("an image is missing".into());
    }
    sink.is_private = maps::are_of_kernel(&recording, &mappings);
    if !arguments.ptxed {
        return Ok(maps::write(&recording, &mappings, &sink.style, sink.out)?);
    }
    let warnings = maps::write_ptxed(&recording, &mappings, arguments.unpack.as_deref(), sink.out)?;
    warnings.iter().for_each(|warning| report("warning", warning));
    Ok(())
}
