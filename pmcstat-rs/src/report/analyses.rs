//! Writes the reports that the flags ask for, each to its file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use pmc_profile::{LogFile, Recording};
use pmc_view::pmcstat::{Analysis, Settings, dump};
use pmc_view::{Error, OutputFile, ProgressBar};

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

/// Reads the log in `input`, which messages call `name`. With no report asked for, this is the dump.
pub fn write(name: &str, input: File, options: &Options, printer: &mut Printer) -> Result<()> {
    let search = search_options(options);
    let mut bar = (options.verbosity > 0).then(|| ProgressBar::start(&search.progress));
    let logs = LogFile::from_file(name, input, &search.progress)
        .and_then(|log| Recording::open(log, &search));
    let logs = logs.map_err(|error| Status::Data.because(error))?;
    let (analyses, mut warnings) = (&options.analyses, Warnings::default());
    for log in &logs {
        log.facts()
            .warnings
            .iter()
            .for_each(|warning| warnings.add(format!("{}: {warning}", log.log().name())));
    }
    let (stream, map_file) = (Some(Path::new("-")), analyses.image_map.as_deref());
    let reported = logs.iter().filter(|_| analyses.has_report());
    let all = explain(
        reported.map(|log| Analysis::new(log, settings(options))).collect::<Result<Vec<_>, _>>(),
        "",
    )?;
    all.iter().flat_map(Analysis::warnings).for_each(|warning| warnings.add(warning));
    if all.len() > 1 && (analyses.gprof || analyses.call_tree.is_some()) {
        warnings.add(format!("{name} holds several logs, and -F and -g take only the first; `pmc-view export` merges them"));
    }
    // It would mix with whatever else goes to its terminal.
    bar.take_if(|_| printer.height().is_some() || !warnings.is_empty());
    warnings.print(options.verbosity);
    let Some(analysis) = all.first() else {
        write_to(map_file, printer, |out| Ok(writeln!(out, "MAP:")?))?;
        return write_to(stream, printer, |out| {
            logs.iter().try_for_each(|log| dump::write(log, out))
        });
    };

    write_to(analyses.call_graph.as_deref(), printer, |out| {
        Ok(all.iter().try_for_each(|one| one.write_call_graph(out))?)
    })?;
    write_to(analyses.call_tree.as_deref(), printer, |out| analysis.write_call_tree(out))?;
    write_to(analyses.leaves.as_deref(), printer, |out| {
        all.iter().try_for_each(|one| one.write_leaves(out))
    })?;
    write_to(analyses.frames.as_deref(), printer, |out| {
        all.iter().try_for_each(|one| one.write_frames(out))
    })?;
    drop(bar);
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
        all.iter().try_for_each(|one| one.write_statistics(options.verbosity > 1, out))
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
