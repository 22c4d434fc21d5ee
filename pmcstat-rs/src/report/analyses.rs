//! Writes the reports that the flags ask for, each to its file.

use std::io::{BufWriter, Write};
use std::path::Path;

use pmc_profile::{LogFile, Recording};
use pmc_view::pmcstat::{Analysis, Settings, dump};
use pmc_view::{Error, OutputFile};

use super::Printer;
use crate::cli::Options;
use crate::failure::{Doing, Result, Status, Warnings};

/// Where the files of a log are looked for.
pub fn search_options(options: &Options) -> pmc_profile::Options {
    let mut search = pmc_profile::Options::default();
    let analyses = &options.analyses;
    search
        .search
        .sysroots
        .extend(analyses.root.clone().filter(|root| !root.as_os_str().is_empty()));
    // As in FreeBSD 12, the kernel's own path means its folder.
    search.search.kernel_dirs.extend(
        analyses
            .kernel_dir
            .as_deref()
            .map(|path| path.parent().filter(|_| path.is_file()).unwrap_or(path).to_owned()),
    );
    search
}

pub fn settings(options: &Options) -> Settings {
    let (mut settings, analyses) = (Settings::default(), &options.analyses);
    let cpus = options.toggles.cpus.iter().flatten().filter(|_| options.log_from.is_some());
    settings.selection.cpus = cpus.map(|&cpu| cpu as u16).collect();
    settings.selection.tids.extend(analyses.thread);
    settings.depth = analyses.depth.unwrap_or(settings.depth);
    settings.by_address = analyses.by_address || analyses.by_offset;
    settings.root = analyses.root.as_ref().map_or(String::new(), |root| root.display().to_string());
    settings
}

/// With no report asked for, this is the dump.
pub fn write(log: LogFile, options: &Options, printer: &mut Printer) -> Result<()> {
    let recording =
        Recording::open(log, &search_options(options)).map_err(|e| Status::Data.because(e))?;
    let (analyses, mut warnings) = (&options.analyses, Warnings::default());
    for warning in &recording.facts().warnings {
        warnings.add(format!("{}: {warning}", recording.log().name()));
    }
    warnings.print(options.verbosity);
    let (stream, map_file) = (Some(Path::new("-")), analyses.image_map.as_deref());
    if !analyses.has_report() {
        write_to(map_file, printer, |out| Ok(writeln!(out, "MAP:")?))?;
        return write_to(stream, printer, |out| dump::write(&recording, out));
    }
    let analysis = explain(Analysis::new(&recording, settings(options)), "")?;
    analysis.warnings().iter().for_each(|warning| warnings.add(warning));
    write_to(analyses.call_graph.as_deref(), printer, |out| Ok(analysis.write_call_graph(out)?))?;
    write_to(analyses.call_tree.as_deref(), printer, |out| analysis.write_call_tree(out))?;
    write_to(analyses.leaves.as_deref(), printer, |out| analysis.write_leaves(out))?;
    write_to(analyses.frames.as_deref(), printer, |out| analysis.write_frames(out))?;
    let mut map = Vec::new();
    if analyses.gprof {
        let folder = analyses.gprof_dir.as_deref().unwrap_or(Path::new("."));
        let written = analysis.write_gprof(folder, analyses.wide_counters, &mut map);
        explain(written, &format!("in {}", folder.display()))?.iter().for_each(|w| warnings.add(w));
    } else {
        map.extend(b"MAP:\n");
    }
    let map_file = map_file.or(stream.filter(|_| analyses.gprof && options.verbosity > 1));
    write_to(map_file, printer, |out| Ok(out.write_all(&map)?))?;
    warnings.print(options.verbosity);
    write_to(stream.filter(|_| options.verbosity > 0), printer, |out| {
        analysis.write_statistics(options.verbosity > 1, out)
    })
}

/// Does nothing without a `path`. `-` is the print stream.
fn write_to(
    path: Option<&Path>,
    printer: &mut Printer,
    write: impl FnOnce(&mut dyn Write) -> Result<(), Error>,
) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    if path == Path::new("-") {
        let mut out = BufWriter::with_capacity(64 << 10, printer.clone());
        return explain(write(&mut out).and_then(|()| Ok(out.flush()?)), &printer.name);
    }
    let name = path.display().to_string();
    let mut file =
        OutputFile::create(path, false).doing(format_args!("open {name} for writing"))?;
    explain(write(&mut file).and_then(|()| Ok(file.commit()?)), &name)
}

fn explain<T>(outcome: Result<T, Error>, output: &str) -> Result<T> {
    outcome.or_else(|error| match error {
        Error::Write(error) => Err(error).doing(format_args!("write {output}")),
        error => Err(Status::Data.because(error)),
    })
}
