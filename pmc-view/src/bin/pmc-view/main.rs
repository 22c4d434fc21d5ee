//! The `pmc-view` program: parses the command line, runs one view and prints its messages.

mod args;
mod compare;
mod console;
mod files;
mod options;
mod session;
mod suffix;
mod trace;
mod unmatched;
mod usage;
mod values;
mod views;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use args::View;
use console::report;
use pmc_output::{Kind, OutputFile, Plan, Standard};
use pmc_view::Style;

enum Failure {
    Write(io::Error),
    Other(String),
}

impl<E: Into<pmc_view::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        match error.into() {
            pmc_view::Error::Write(error)
            | pmc_view::Error::Output(pmc_output::Error::Write { source: error, .. })
                if error.kind() == io::ErrorKind::BrokenPipe =>
            {
                Self::Write(error)
            }
            pmc_view::Error::Write(error) => Self::Write(error),
            error => Self::Other(error.to_string()),
        }
    }
}

/// Where a view's result goes, and the first reason for `--strict` to fail.
struct Sink<'a> {
    out: &'a mut dyn Write,
    style: Style,
    flaw: Option<String>,
    /// Whether the result holds kernel addresses, so that only its owner may read it.
    is_private: bool,
}

fn main() -> ExitCode {
    pmc_image::survive_truncation();
    let view = usage::parse();
    let path = view.output_path();
    console::show_progress(true);
    let outcome = run(&view);
    console::show_progress(false);
    match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            return ExitCode::SUCCESS;
        }
        Err(Failure::Write(error)) => {
            let name = path.map_or("standard output".into(), |path| path.display().to_string());
            report("error", &format!("cannot write {name}: {error}"));
        }
        Err(Failure::Other(message)) => report("error", &message),
    }
    ExitCode::FAILURE
}

/// Checks where the result goes, and opens that unless it is standard output.
fn open_output(view: &View) -> Result<Option<OutputFile>, Failure> {
    let mut plan = Plan::default();
    for input in view.inputs() {
        plan.input(input);
    }
    plan.standard(Standard::Error, Kind::Report)?;
    let Some(path) = view.output_path() else {
        plan.standard(Standard::Output, view.output_kind())?;
        return Ok(None);
    };
    // The browser has handlers of its own, which restore the terminal.
    #[cfg(unix)]
    if !view.is_interactive() {
        pmc_output::clean_up_on_signals()?;
    }
    Ok(Some(plan.output(path, view.output_kind())?.stage()?))
}

fn run(view: &View) -> Result<(), Failure> {
    let output = view.output();
    let threads = output.and_then(|output| output.threads).map_or(0, Into::into);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build_global().map_err(|error| Failure::Other(format!("--threads: {error}")))?;

    let mut file = open_output(view)?;
    let is_terminal = file.is_none() && io::stdout().is_terminal();
    let mut stdout = BufWriter::with_capacity(64 << 10, console::Results { is_terminal });
    let mut style = Style::default();
    style.format = output.map(|output| output.format).unwrap_or_default();
    style.width =
        terminal_size::terminal_size().filter(|_| is_terminal).map(|(width, _)| width.0.into());
    let mut sink = Sink {
        out: file.as_mut().map_or(&mut stdout as &mut dyn Write, |file| file),
        style,
        flaw: None,
        is_private: false,
    };
    match view {
        View::OfSamples(view) => views::show(view, &mut sink)?,
        View::Archive(archive) => files::write_archive(archive, &mut sink)?,
        View::Maps(maps) => files::write_maps(maps, &mut sink)?,
        View::Trace(arguments) => trace::write(arguments, &mut sink)?,
        View::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut usage::command(), "pmc-view", &mut script);
            sink.out.write_all(&script)?;
        }
    }
    sink.out.flush()?;
    if let Some(flaw) = sink.flaw.filter(|_| output.is_some_and(|output| output.strict)) {
        return Err(Failure::Other(format!("{flaw}, and --strict was given")));
    }
    let is_private = sink.is_private;
    let Some(mut file) = file else { return Ok(()) };
    if is_private {
        file.make_private();
    }
    Ok(file.commit()?)
}
