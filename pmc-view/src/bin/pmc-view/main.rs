//! The `pmc-view` program: parses the command line, runs one view and prints its messages.

mod args;
mod compare;
mod console;
mod files;
mod options;
mod session;
mod trace;
mod unmatched;
mod usage;
mod values;
mod views;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use args::View;
use console::report;
use pmc_view::{OutputFile, Style};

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

/// Where a view's result goes, and the first reason for `--strict` to fail.
struct Sink<'a> {
    out: &'a mut dyn Write,
    style: Style,
    flaw: Option<String>,
}

fn main() -> ExitCode {
    pmc_image::survive_truncation();
    let view = usage::parse();
    let path = view.output_path();
    console::show_progress(true);
    let outcome = run(&view, path);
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

fn run(view: &View, path: Option<&std::path::Path>) -> Result<(), Failure> {
    let output = view.output();
    let threads = output.and_then(|output| output.threads).map_or(0, Into::into);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build_global().map_err(|error| Failure::Other(format!("--threads: {error}")))?;

    let mut file = path.map(|path| OutputFile::create(path, view.is_private())).transpose()?;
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
    Ok(file.map_or(Ok(()), OutputFile::commit)?)
}
