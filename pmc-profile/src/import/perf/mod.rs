//! Linux's perf.data, rewritten as a log in a temporary file, so that every view can read it.
//!
//! The crates for this format assert on their input and drop hardware traces, so it is read here.

mod convert;
mod file;
mod header;
mod trace;

use std::io::{BufWriter, Seek};

pub use trace::{HardwareTrace, Switch, TraceStream};

use crate::input::no_room;
use crate::{Cause, Error, LogFile, Options, Recording, Warning};

pub fn is_perf_data(prefix: &[u8]) -> bool {
    prefix.starts_with(b"PERFILE2") || prefix.starts_with(b"2ELIFREP")
}

pub fn open(file: &LogFile, options: &Options) -> Result<Recording, Error> {
    let rewrite = || -> Result<_, Cause> {
        let (header, warning) = header::Header::read(file)?;
        let mut log = tempfile::tempfile().map_err(no_room)?;
        convert::write_log(
            file,
            &header,
            &options.search,
            &mut BufWriter::with_capacity(256 << 10, &log),
        )?;
        log.rewind()?;
        let trace = options.with_trace.then(|| trace::read(file, &header)).transpose()?.flatten();
        let copies = header.has_stack_copies().then_some(Warning::StackCopies);
        Ok((log, header.lacks_cpus(), trace, warning.into_iter().chain(copies)))
    };
    let (log, lacks_cpus, trace, warnings) =
        rewrite().map_err(|cause| Error::new(file.name(), cause))?;
    let log = LogFile::from_file(file.name(), log, &options.progress)?;
    let (mut recording, _) = Recording::open_first(log, options)?;
    let facts = &mut recording.context.facts;
    (facts.is_from_perf, facts.lacks_cpus) = (true, lacks_cpus);
    facts.warnings.extend(file.warning.clone().into_iter().chain(warnings));
    recording.trace = trace;
    Ok(recording)
}
