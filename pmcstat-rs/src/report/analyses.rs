//! Writes the reports that the flags ask for, each to its file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use pmc_output::{Kind, OutputFile, Plan, Target};
use pmc_profile::{LogFile, Recording};
use pmc_view::pmcstat::{Analysis, Settings, dump};
use pmc_view::privacy::KernelFrames;
use pmc_view::{Error, ProgressBar};

use super::Printer;
use crate::cli::Options;
use crate::failure::{Result, Status, Warnings};
use crate::outputs::explain_write;

/// Where one report goes.
enum Route {
    /// The print stream, which `-` stands for.
    Printer,
    File(Target),
}

/// Where the reports that were asked for go.
pub struct Reports {
    call_graph: Option<Route>,
    call_tree: Option<Route>,
    leaves: Option<Route>,
    frames: Option<Route>,
    image_map: Option<Route>,
}

impl Reports {
    /// Checks their files, and changes none.
    pub fn check(options: &Options, plan: &mut Plan) -> Result<Self> {
        let analyses = &options.analyses;
        if analyses.gprof {
            let folder = analyses.gprof_dir.as_deref().unwrap_or(Path::new("."));
            let trial = tempfile::tempfile_in(folder).map(drop);
            explain_write(trial, &format!("in {}", folder.display()))?;
        }
        let mut route = |path: &Option<PathBuf>| {
            let Some(path) = path else { return Ok(None) };
            if path == Path::new("-") {
                return Ok(Some(Route::Printer));
            }
            let target = plan.output(path, Kind::Report)?;
            // The names of -g's own files are known only once the log has been read.
            if analyses.gprof && target.file().and_then(Path::extension) == Some("gmon".as_ref()) {
                return Err(Status::Usage.because(format!(
                    "will not write {}: -g's own files end in .gmon; choose another name",
                    path.display()
                )));
            }
            Ok(Some(Route::File(target)))
        };
        Ok(Self {
            call_graph: route(&analyses.call_graph)?,
            call_tree: route(&analyses.call_tree)?,
            leaves: route(&analyses.leaves)?,
            frames: route(&analyses.frames)?,
            image_map: route(&analyses.image_map)?,
        })
    }
}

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
pub fn write(
    name: &str,
    input: File,
    options: &Options,
    reports: &Reports,
    printer: &mut Printer,
) -> Result<()> {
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
    let stream = Some(&Route::Printer);
    let mut writer = Writer { printer, staged: Vec::new() };
    let Some(analysis) = all.first() else {
        writer.write(reports.image_map.as_ref(), false, |out| Ok(writeln!(out, "MAP:")?))?;
        writer.write(stream, true, |out| logs.iter().try_for_each(|log| dump::write(log, out)))?;
        return writer.commit();
    };

    let kernel = all.iter().map(Analysis::kernel_frames).fold(KernelFrames::Absent, Ord::max);
    writer.write(reports.call_graph.as_ref(), kernel == KernelFrames::Unnamed, |out| {
        Ok(all.iter().try_for_each(|one| one.write_call_graph(out))?)
    })?;
    writer.write(reports.call_tree.as_ref(), kernel != KernelFrames::Absent, |out| {
        analysis.write_call_tree(out)
    })?;
    writer.write(reports.leaves.as_ref(), true, |out| {
        all.iter().try_for_each(|one| one.write_leaves(out))
    })?;
    writer.write(reports.frames.as_ref(), true, |out| {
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
    let shows_map = analyses.gprof && options.verbosity > 1;
    let map_route = reports.image_map.as_ref().or(stream.filter(|_| shows_map));
    writer.write(map_route, false, |out| Ok(out.write_all(&map)?))?;
    warnings.print(options.verbosity);
    // The reports are whole, even if the reader of the statistics has left.
    writer.commit()?;
    writer.write(stream.filter(|_| options.verbosity > 0), false, |out| {
        all.iter().try_for_each(|one| one.write_statistics(options.verbosity > 1, out))
    })
}

/// Holds the files back until all are whole, so that a failure leaves every old one alone.
struct Writer<'a> {
    printer: &'a mut Printer,
    staged: Vec<OutputFile>,
}

impl Writer<'_> {
    /// Does nothing without a `route`.
    fn write(
        &mut self,
        route: Option<&Route>,
        is_private: bool,
        write: impl FnOnce(&mut dyn Write) -> Result<(), Error>,
    ) -> Result<()> {
        let write_all = |out: &mut dyn Write| write(out).and_then(|()| Ok(out.flush()?));
        match route {
            None => Ok(()),
            Some(Route::Printer) => {
                if is_private {
                    self.printer.file().make_private()?;
                }
                let mut out = BufWriter::with_capacity(64 << 10, self.printer.clone());
                explain(write_all(&mut out), &self.printer.name)
            }
            Some(Route::File(target)) => {
                let mut file = target.clone().stage()?;
                if is_private {
                    file.make_private();
                }
                explain(write_all(&mut file), &target.name().display().to_string())?;
                self.staged.push(file);
                Ok(())
            }
        }
    }

    fn commit(&mut self) -> Result<()> {
        Ok(self.staged.drain(..).try_for_each(OutputFile::commit)?)
    }
}

fn explain<T>(outcome: Result<T, Error>, output: &str) -> Result<T> {
    outcome.or_else(|error| match error {
        Error::Write(error) => explain_write(Err(error), output),
        Error::Output(error) => Err(error.into()),
        error => Err(Status::Data.because(error)),
    })
}
