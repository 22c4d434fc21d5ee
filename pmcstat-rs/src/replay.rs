//! `-R`: reads a log from a file, a pipe or a socket.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use pmc_image::{Archive, Compression};
use pmc_profile::Warning;
use pmclog_format::{ErrorKind, Format, Preamble, Reader};

use crate::cli::Options;
use crate::failure::{Doing, Result, Status, Warnings};
use crate::log::{Sink, is_address};
use crate::outputs;
use crate::report::analyses::{self, Reports};
use crate::report::top::Top;
use crate::report::{Dump, Printer};
use crate::signals::Stop;

pub fn run(source: &OsStr, options: &Options) -> Result<()> {
    let mut plan = outputs::plan(options)?;
    let reports = Reports::check(options, &mut plan)?;
    let dumps = !options.analyses.has_report() && !options.analyses.top;
    let printer = Printer::open(options, dumps, &mut plan)?;
    read(source, options, &reports, printer.clone())?;
    printer.finish()
}

fn read(source: &OsStr, options: &Options, reports: &Reports, mut printer: Printer) -> Result<()> {
    let name = if source == "-" { "standard input".into() } else { source.display().to_string() };
    let input = open(source).doing(format_args!("open {name}"))?;
    let is_file = input.metadata().is_ok_and(|metadata| metadata.is_file());
    // What is shown as it arrives cannot wait for the end of a stream.
    if options.analyses.has_report() || is_file && !options.analyses.top {
        pmc_output::clean_up_on_signals().doing("catch signals")?;
        return analyses::write(&name, input, options, reports, &mut printer);
    }
    if !options.analyses.top {
        return follow(&name, input, options, |format| Box::new(Dump::new(format, printer)));
    }
    let stop = Stop::on_signals()?;
    let top = Top::start(options, &printer, &stop)?;
    let (sink, own_options) = (top.sink(), options.clone());
    let reader = std::thread::spawn(move || follow(&name, input, &own_options, |_| sink));
    while stop.signal().is_none() && !reader.is_finished() {
        std::thread::sleep(Duration::from_millis(20));
    }
    if reader.is_finished() {
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        top.hold();
    }
    top.finish()
}

fn open(source: &OsStr) -> io::Result<File> {
    if source == "-" {
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    match is_address(source) {
        Some(address) => Ok(OwnedFd::from(TcpListener::bind(address)?.accept()?.0).into()),
        None => File::open(source),
    }
}

/// Gives a sink the records as they arrive.
fn follow(
    name: &str,
    mut input: File,
    options: &Options,
    sink: impl FnOnce(Format) -> Box<dyn Sink>,
) -> Result<()> {
    let unreadable = |error: pmclog_format::Error| {
        Status::Data.because(format!("{name}: {error}, at offset {}", error.offset))
    };
    let mut reader = Reader::new(unpack(name, &mut input)?).map_err(unreadable)?;
    let (mut sink, mut records) = (sink(reader.preamble().format), Vec::new());
    let outcome = loop {
        match reader.next_record() {
            Ok(Some(raw)) => records.extend_from_slice(raw.bytes()),
            Ok(None) => break Ok(()),
            Err(error) => break Err(error),
        }
        if !reader.has_record_ready() {
            sink.take(&records).doing("write the dump")?;
            records.clear();
        }
    };
    sink.take(&records).and_then(|()| sink.close()).doing("write the dump")?;
    match outcome {
        Err(error) if matches!(error.kind, ErrorKind::Truncated) => {
            let mut warnings = Warnings::default();
            warnings.add(format!("{name}: {}", Warning::CutShort(error.offset)));
            warnings.print(options.verbosity);
            Ok(())
        }
        outcome => outcome.map_err(unreadable),
    }
}

/// The log in a stream that may be compressed.
fn unpack<'a>(name: &str, input: &'a mut File) -> Result<Box<dyn Read + 'a>> {
    let peek = |mut stream: Box<dyn Read + 'a>, length| {
        let mut prefix = Vec::new();
        stream.by_ref().take(length).read_to_end(&mut prefix).doing(format_args!("read {name}"))?;
        Result::<(_, Box<dyn Read + 'a>)>::Ok((
            prefix.clone(),
            Box::new(io::Cursor::new(prefix).chain(stream)),
        ))
    };
    let (prefix, stream) = peek(Box::new(input), 6)?;
    let Some(method) = Compression::detect(&prefix) else { return Ok(stream) };
    match peek(method.reader(BufReader::new(stream)), 512)? {
        (prefix, _) if Archive::is_tar(&prefix) && Preamble::detect(&prefix).is_err() => {
            Err(Status::Data.because(format!(
                "{name}: an archive cannot be followed live; give it to -G, or to pmc-view"
            )))
        }
        (_, stream) => Ok(stream),
    }
}
