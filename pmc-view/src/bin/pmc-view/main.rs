//! The `pmc-view` program: parses the command line, runs one view and prints its messages.

mod args;
mod session;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use args::{Command, View};
use clap::{CommandFactory, Parser};
use pmc_view::top::By;
use pmc_view::{Format, OutputFile, Style, printable};
use pmc_view::{archive, callgraph, dump, flamegraph, folded, info, top};
use session::Session;

const TEXT_ROWS: usize = 40;
const TEXT_MIN_PERCENT: f64 = 0.5;

enum Failure {
    Write(io::Error),
    Other(String),
}

impl<E: Into<pmc_view::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        match error.into() {
            pmc_view::Error::Write(error) => Self::Write(error),
            error => Self::Other(error.to_string()),
        }
    }
}

fn report(level: &str, message: &str) {
    // With standard error gone there is nobody to tell.
    _ = writeln!(io::stderr(), "pmc-view: {level}: {}", printable(message));
}

fn main() -> ExitCode {
    let view = Command::parse().view;
    if let Err(reason) = view.check() {
        Command::command().error(clap::error::ErrorKind::ArgumentConflict, reason).exit();
    }
    match run(&view) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            return ExitCode::SUCCESS;
        }
        Err(Failure::Write(error)) => {
            let path = view.common().output.as_ref();
            let name = path.map_or("standard output".into(), |path| path.display().to_string());
            report("error", &format!("cannot write {name}: {error}"));
        }
        Err(Failure::Other(message)) => report("error", &message),
    }
    ExitCode::FAILURE
}

fn run(view: &View) -> Result<(), Failure> {
    let common = view.common();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(common.threads.map_or(0, Into::into));
    pool.build_global().map_err(|error| Failure::Other(format!("--threads: {error}")))?;

    let path = common.output.as_ref().filter(|path| path.as_os_str() != "-");
    let is_archive = matches!(view, View::Archive { .. });
    let mut file = path.map(|path| OutputFile::create(path, is_archive)).transpose()?;
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let mut style = Style::default();
    style.format = common.format;
    if file.is_none() && io::stdout().is_terminal() {
        style.width = terminal_size::terminal_size().map(|(width, _)| width.0.into());
    }

    let mut session = Session::open(common)?;
    show(
        view,
        &mut session,
        &style,
        file.as_mut().map_or(&mut stdout as &mut dyn Write, |file| file),
    )?;
    stdout.flush()?;
    if let Some(flaw) = session.flaw.take().filter(|_| common.strict) {
        return Err(Failure::Other(format!("{flaw}, and --strict was given")));
    }
    // Freeing a large history piece by piece takes longer than the process's end does.
    std::mem::forget(session);
    Ok(file.map_or(Ok(()), OutputFile::commit)?)
}

fn show(
    view: &View,
    session: &mut Session<'_>,
    style: &Style,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let (event, mut query) = (session.choose_event()?, session.query());
    let is_text = style.format == Format::Text;
    match *view {
        View::Info { verbose, .. } => {
            query.no_inline = true;
            let profiles = session.profiles(query, Some(&event))?;
            for (index, (recording, profile)) in
                session.recordings.iter().zip(&profiles).enumerate()
            {
                out.write_all(if index > 0 && is_text { b"\n" } else { b"" })?;
                let event = recording.events().iter().find(|own| own.name == event);
                info::write(recording, profile, event, verbose, style, out)?;
            }
        }
        View::Dump { .. } => {
            session.recordings.iter().try_for_each(|log| dump::write(log, style.format, out))?;
        }
        View::Callgraph { callers, min_percent, .. } => {
            let mut options = callgraph::Options::default();
            options.callers = callers;
            options.min_percent =
                min_percent.unwrap_or(if is_text { TEXT_MIN_PERCENT } else { 0.0 });
            let profile = session.merged(query, Some(&event))?;
            if !is_text || profile.samples() > 0 {
                callgraph::write(&profile, &event, &options, style, out)?;
            }
        }
        View::Top { by, limit, ref common } => {
            by.prepare(&mut query);
            let is_one_event = by != By::Event || common.event.is_some();
            let profile = session.merged(query, is_one_event.then_some(&event))?;
            let limit = limit.or(is_text.then_some(TEXT_ROWS)).filter(|&rows| rows > 0);
            if !is_text || profile.samples() > 0 {
                top::write(&profile, &event, by, limit, style, out)?;
            }
        }
        View::Folded { .. } => folded::write(&session.merged(query, Some(&event))?, out)?,
        View::Flamegraph { ref title, .. } => {
            flamegraph::write(&session.merged(query, Some(&event))?, &event, title, out)?;
        }
        View::Archive { sources, .. } => write_archive(session, sources, out)?,
    }
    Ok(())
}

fn write_archive(
    session: &mut Session<'_>,
    with_sources: bool,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let surveys = [archive::survey(&session.recordings[0])?];
    session.note_missing_images(&surveys);
    let recording = &session.recordings[0];
    let summary = archive::write(recording, &surveys[0], with_sources, out)?;
    let missing = pmc_view::advice::missing_images(&surveys[0], recording);
    if !missing.is_empty() {
        report("warning", &format!("not found, and so left out: {}", missing.join(", ")));
    }
    if summary.missing_sources > 0 {
        report("warning", &format!("{} source file(s) not found", summary.missing_sources));
    }
    let sources =
        if with_sources { format!(" and {} source(s)", summary.sources) } else { String::new() };
    report(
        "note",
        &format!("packed the log with {} image or debug file(s){sources}", summary.files),
    );
    Ok(())
}
