//! One run of a view, from opening its output to committing it.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::error::ErrorKind;
use pmc_output::{Kind, Plan, Standard};

use crate::error::{Error, refuse_if};
use crate::inputs::expand;
use crate::options::values;
use crate::output::{Console, Format, Messages, Output};
use crate::view::View;

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// Write the result here
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The form of the result, which the suffix of the output's name also sets
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Fail if the input is damaged or an image is missing
    #[arg(long)]
    strict: bool,
    /// The threads to use [default: one for each CPU]
    #[arg(long, value_name = "N", value_parser = values::threads)]
    threads: Option<NonZeroUsize>,
}

pub struct Invocation {
    pub(super) view: Box<dyn View>,
    pub(super) options: OutputOptions,
    pub(super) usage: clap::Command,
}

impl Invocation {
    /// The file that the result goes to, unless that is standard output.
    pub(super) fn output_path(&self) -> Option<&Path> {
        self.options.output.as_deref().filter(|path| path.as_os_str() != "-")
    }

    /// The same, unless the view makes a folder of it.
    fn output_file(&self) -> Option<&Path> {
        self.output_path().filter(|_| !self.view.writes_folder())
    }

    /// A plan that knows the inputs. No report replaces a log, so only a log needs a folder's.
    fn plan(&self) -> Plan {
        let mut plan = plan_with(self.view.inputs());
        if self.view.product().kind == Kind::Log {
            let paths = Vec::from_iter(self.view.inputs().into_iter().map(PathBuf::from));
            let listed = expand(&paths).unwrap_or_default();
            listed.iter().filter(|own| own.folder.is_some()).for_each(|own| plan.input(&own.path));
        }
        plan
    }

    /// A refusal with the view's usage.
    pub fn usage_error(&mut self, reason: &str) -> clap::Error {
        self.usage.error(ErrorKind::ArgumentConflict, reason)
    }

    /// Deals with what a process has only one of: its standard streams, threads and signal handlers.
    pub fn prepare_process(&self) -> Result<(), Error> {
        let (mut plan, kind) = (self.plan(), self.view.product().kind);
        plan.standard(Standard::Error, Kind::Report)?;
        match self.output_file() {
            Some(path) => _ = plan.output(path, kind)?,
            None => plan.standard(Standard::Output, kind)?,
        }
        let threads = self.options.threads.map_or(0, Into::into);
        rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global()?;
        #[cfg(unix)]
        if self.output_path().is_some() && !self.view.is_interactive() {
            pmc_output::clean_up_on_signals()?;
        }
        Ok(())
    }

    /// `terminal_width` is that of `stdout`, if that is a terminal.
    pub fn run(
        &self,
        stdout: &mut dyn Write,
        terminal_width: Option<usize>,
        console: &dyn Console,
    ) -> Result<(), Error> {
        let width = terminal_width.filter(|_| self.output_path().is_none());
        let would_garble = width.is_some() && self.view.product().is_binary;
        refuse_if(would_garble, "the result is no text; give -o FILE")?;
        let kind = self.view.product().kind;
        let stage = |path| self.plan().output(path, kind)?.stage();
        let mut file = self.output_file().map(stage).transpose()?;
        let messages = Messages::new(console);
        let sink = file.as_mut().map_or(stdout, |file| file);
        let mut out = Output { format: self.options.format, width, ..Output::new(sink, &messages) };
        out.folder = self.output_path().filter(|_| self.view.writes_folder());
        match self.view.run(&mut out).and_then(|()| Ok(out.flush()?)) {
            // The verdict stands even if its reader has left.
            Err(error) if error.is_closed_pipe() && out.failure.is_some() => {}
            Err(Error::Write(source)) => {
                let path = self.output_path().unwrap_or("standard output".as_ref()).into();
                return Err(pmc_output::Error::Write { path, source }.into());
            }
            outcome => outcome?,
        }
        let Output { is_private, sources_read, failure, .. } = out;
        if let Some(defect) = messages.defect.into_inner().filter(|_| self.options.strict) {
            return Err(Error::Strict { defect });
        }
        if let Some((mut file, path)) = file.zip(self.output_path()) {
            plan_with(sources_read.iter().map(PathBuf::as_path)).output(path, kind)?;
            if is_private {
                file.make_private();
            }
            file.commit()?;
        }
        failure.map_or(Ok(()), Err)
    }
}

fn plan_with<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Plan {
    let mut plan = Plan::default();
    for input in inputs {
        plan.input(input);
    }
    plan
}
