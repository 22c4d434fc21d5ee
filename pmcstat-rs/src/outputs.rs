//! Checks and opens all that a run writes, before anything is run or written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pmc_output::{Kind, Plan, Standard};
use pmclog_format::Format;

use crate::cli::Options;
use crate::failure::{Doing, Failure, Result, Status};
use crate::log::{Destination, Sink, is_address};
use crate::report::analyses::{self, Reports};
use crate::report::{Dump, Printer};
use crate::rotation::{Schedule, Segments};

/// The outputs of a live run. Dropped without [`Self::finish`], they keep what they held unless
/// something was written to them.
pub struct Outputs {
    pub printer: Printer,
    /// What messages call the log.
    pub log_name: String,
    /// Where the log goes. The journal takes these.
    pub sinks: Vec<Box<dyn Sink>>,
    /// When the log is cut into segments, if it is. The journal takes this too.
    pub schedule: Option<Schedule>,
    reports: Reports,
    /// A temporary copy of the log, for reports that need all of it.
    copy: Option<File>,
}

impl Outputs {
    /// With `keeps_previous`, the first record renames an older log to `NAME.old`.
    pub fn open(options: &Options, format: Format, keeps_previous: bool) -> Result<Self> {
        let mut plan = plan(options)?;
        let reports = Reports::check(options, &mut plan)?;
        let printer = Printer::open(options, options.dumps(), &mut plan)?;
        let mut outputs = Self {
            printer,
            log_name: "the log".into(),
            sinks: Vec::new(),
            schedule: None,
            reports,
            copy: None,
        };
        if options.analyses.has_report() {
            let copy = tempfile::tempfile().map_err(pmc_output::Error::temporary)?;
            let writer = copy.try_clone().map_err(pmc_output::Error::temporary)?;
            outputs.sinks.push(Box::new(TemporaryCopy(writer)));
            outputs.copy = Some(copy);
        }
        if let Some(name) = &options.log_to {
            outputs.log_name = match name.to_str() {
                Some("-") => Standard::Output.name().into(),
                _ => name.display().to_string(),
            };
            let sink: Box<dyn Sink> = match options.rotate {
                Some(interval) => {
                    let wants_new = Arc::default();
                    let signal = signal_hook::consts::SIGUSR2;
                    signal_hook::flag::register(signal, Arc::clone(&wants_new))
                        .doing("catch signals")?;
                    outputs.schedule = Some(Schedule::new(interval, wants_new.clone()));
                    Box::new(Segments::open(name.as_ref(), options.keep, format, wants_new)?)
                }
                None => Box::new(Destination::new(name, keeps_previous, &mut plan)?),
            };
            // First, so that it has every record even if another sink fails.
            outputs.sinks.insert(0, sink);
        }
        if options.dumps() {
            outputs.sinks.push(Box::new(Dump::new(format, outputs.printer.clone())));
        }
        Ok(outputs)
    }

    /// Ends a run that has succeeded: writes the reports, and leaves nothing old in `-o`'s file.
    pub fn finish(mut self, options: &Options) -> Result<()> {
        if let Some(mut copy) = self.copy {
            copy.rewind().doing("read the log back")?;
            analyses::write(&self.log_name, copy, options, &self.reports, &mut self.printer)?;
        }
        self.printer.finish()
    }
}

/// A plan that knows the run's inputs and its standard streams.
pub fn plan(options: &Options) -> Result<Plan> {
    let mut plan = Plan::default();
    if let Some(log) = options.log_from.as_deref().filter(|log| is_address(log).is_none()) {
        plan.input(log.as_ref());
    }
    if let Some(program) = options.command.first().and_then(|name| find_program(name)) {
        plan.input(&program);
    }
    match options.log_to.as_deref().and_then(OsStr::to_str) {
        Some("-") => plan.standard(Standard::Output, Kind::Log)?,
        // The log's own check will claim it.
        Some("/dev/stdout" | "/dev/fd/1") => {}
        _ => plan.standard(Standard::Output, Kind::Report)?,
    }
    plan.standard(Standard::Error, Kind::Report)?;
    // This comes last, as what the command's own streams share is not the recorder's business.
    if !options.command.is_empty() {
        plan.input(Path::new("-"));
    }
    Ok(plan)
}

pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())
}

struct TemporaryCopy(File);

impl Sink for TemporaryCopy {
    fn take(&mut self, records: &[u8]) -> io::Result<()> {
        self.0.write_all(records).map_err(pmc_output::Error::temporary).map_err(io::Error::other)
    }
}

impl From<pmc_output::Error> for Failure {
    fn from(error: pmc_output::Error) -> Self {
        use pmc_output::Error;
        match &error {
            Error::IsInput { .. } | Error::IsOtherOutput { .. } => Status::Usage.because(error),
            Error::Write { source, .. } => Self {
                is_closed_pipe: source.kind() == io::ErrorKind::BrokenPipe,
                ..Status::System.because(&error)
            },
            _ => Status::System.because(error),
        }
    }
}

/// Blames a failed write on the output `name`, unless the error itself names what is at fault.
pub fn explain_write<T>(outcome: io::Result<T>, name: &str) -> Result<T> {
    outcome.or_else(|error| match error.downcast::<pmc_output::Error>() {
        Ok(error) => Err(error.into()),
        Err(error) => Err(error).doing(format_args!("write {name}")),
    })
}
