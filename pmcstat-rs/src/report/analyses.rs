//! Writes the reports that the flags ask for, each to its file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use pmc_output::{Kind, OutputFile, Plan, ProgressBar, Target, privacy};
use pmc_profile::{Recording, Source};
use pmcstat_rs::layouts::{Analysis, Error, Layout, Settings, dump};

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
    /// Those that were asked for, in the order in which they are written. `-g` has no route.
    fn layouts(&self, options: &Options) -> Vec<(Layout, Option<&Route>)> {
        let routed = [
            (Layout::CallGraph, self.call_graph.as_ref()),
            (Layout::CallTree, self.call_tree.as_ref()),
            (Layout::Leaves, self.leaves.as_ref()),
            (Layout::Frames, self.frames.as_ref()),
        ];
        let gprof = options.analyses.gprof.then_some((Layout::Gprof, None));
        routed.into_iter().filter(|(_, route)| route.is_some()).chain(gprof).collect()
    }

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
    let logs = open(name, input, &search)?;
    let (settings, layouts) = (settings(options), reports.layouts(options));
    let mut warnings = Warnings::default();
    for log in &logs {
        for warning in &log.facts().warnings {
            warnings.add(format!("{}: {warning}", log.log().name()));
        }
    }
    if logs.len() > 1 && (options.analyses.gprof || reports.call_tree.is_some()) {
        warnings.add(format!("{name} holds several logs, and -F and -g take only the first; `pmc-view export` merges them"));
    }

    let stream = Some(&Route::Printer);
    let mut writer = Writer { printer, staged: Vec::new() };
    let (mut map, mut statistics) = (Vec::new(), Vec::new());
    // Only mended stacks tell which are cut.
    let is_mended = |(layout, _): &(Layout, _)| !matches!(layout, Layout::Leaves | Layout::Frames);
    let reviewed = layouts.iter().position(is_mended).unwrap_or(0);
    for (index, &(layout, route)) in layouts.iter().enumerate() {
        let all = logs.iter().map(|log| Analysis::new(log, &settings, layout));
        let all = explain(all.collect::<Result<Vec<_>, _>>(), "")?;
        for analysis in all.iter().filter(|_| index == reviewed && options.verbosity > 0) {
            for warning in analysis.warnings() {
                warnings.add(warning);
            }
            explain(analysis.write_statistics(options.verbosity > 1, &mut statistics), "")?;
        }
        // It would mix with whatever else goes to its terminal.
        bar.take_if(|_| writer.printer.height().is_some() || !warnings.is_empty());
        warnings.print(options.verbosity);
        let is_private = all.iter().any(|analysis| match layout {
            Layout::CallGraph => privacy::has_unnamed_kernel_frames(&analysis.profile),
            Layout::CallTree => privacy::has_kernel_frames(&analysis.profile),
            _ => true,
        });
        writer.write(route, is_private, |out| match layout {
            Layout::CallGraph => all.iter().try_for_each(|one| one.write_call_graph(out)),
            Layout::Leaves => all.iter().try_for_each(|one| one.write_leaves(out)),
            Layout::Frames => all.iter().try_for_each(|one| one.write_frames(out)),
            Layout::CallTree | Layout::Gprof => all[0].write_call_tree(out),
        })?;
        if layout == Layout::Gprof {
            let folder = options.analyses.gprof_dir.as_deref().unwrap_or(Path::new("."));
            let written = all[0].write_gprof(folder, options.analyses.wide_counters, &mut map);
            for warning in explain(written, &format!("in {}", folder.display()))? {
                warnings.add(warning);
            }
        }
    }
    bar.take_if(|_| {
        !layouts.is_empty() || writer.printer.height().is_some() || !warnings.is_empty()
    });
    warnings.print(options.verbosity);
    let shows_map = options.analyses.gprof && options.verbosity > 1;
    let map_route = reports.image_map.as_ref().or(stream.filter(|_| shows_map));
    writer.write(map_route, false, |out| Ok(out.write_all(&[b"MAP:\n", &map[..]].concat())?))?;
    if layouts.is_empty() {
        writer.write(stream, true, |out| logs.iter().try_for_each(|log| dump::write(log, out)))?;
    }
    // The reports are whole, even if the reader of the statistics has left.
    writer.commit()?;
    let shows_statistics = options.verbosity > 0 && !layouts.is_empty();
    writer.write(stream.filter(|_| shows_statistics), false, |out| Ok(out.write_all(&statistics)?))
}

fn open(name: &str, input: File, search: &pmc_profile::Options) -> Result<Vec<Recording>> {
    let search = pmc_profile::Options { with_records: true, ..search.clone() };
    let sources =
        Source::from_file(name, input, &search).map_err(|error| Status::Data.because(error))?;
    let log = |source| match source {
        Source::Log(log) => Ok(*log),
        Source::Import(_) => Err(Status::Data.because(format!(
            "{name} is not a log but a profile of named stacks; pmc-view reads those"
        ))),
    };
    sources.into_iter().map(log).collect()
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
