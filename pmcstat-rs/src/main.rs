//! Records and counts performance events, with the command line of FreeBSD's pmcstat.

// Each system leaves some of the shared code unused. The tests build both back ends, and are linted.
#![cfg_attr(not(all(test, target_os = "linux")), allow(dead_code, unused_imports))]

mod backend;
mod cli;
mod events;
mod failure;
#[cfg(any(target_os = "freebsd", test))]
mod freebsd;
#[cfg(target_os = "linux")]
mod linux;
mod log;
mod measure;
mod outputs;
mod replay;
mod report;
mod rotation;
mod signals;
mod targets;
mod thinning;

use std::io::{self, Write};
use std::process::ExitCode;

use backend::Kernel;
use cli::{Options, Query};
use failure::{Doing, Result, Warnings, say};
use pmc_output::text::printable;

fn main() -> ExitCode {
    pmc_image::survive_truncation();
    match cli::parse(std::env::args_os().skip(1)).and_then(run) {
        Err(failure) if !failure.is_closed_pipe => {
            say(&format!("ERROR: {}", failure.message));
            ExitCode::from(failure.status as u8)
        }
        outcome => outcome.map_or(ExitCode::SUCCESS, ExitCode::from),
    }
}

/// Returns the status to exit with.
fn run(mut options: Options) -> Result<u8> {
    if let Some(query) = &options.query {
        io::stdout().write_all(answer(query)?.as_bytes()).doing("write standard output")?;
        return Ok(0);
    }
    let mut warnings = Warnings::default();
    options.warnings.iter().for_each(|warning| warnings.add(warning));
    warnings.print(options.verbosity);
    if let Some(log) = &options.log_from {
        return replay::run(log, &options).map(|()| 0);
    }
    if options.stat {
        report::stat::add_requests(&mut options)?;
    }
    measure::run(&*kernel()?, &options)
}

fn answer(query: &Query) -> Result<String> {
    Ok(match query {
        Query::Help => cli::HELP.into(),
        Query::Version => concat!("pmcstat-rs ", env!("CARGO_PKG_VERSION"), "\n").into(),
        Query::List => {
            kernel()?.events()?.iter().map(|event| format!("\t{}\n", event.name)).collect()
        }
        Query::Describe(text) => {
            let (mut events, wanted) = (kernel()?.events()?, text.to_lowercase());
            events.retain(|event| event.name.to_lowercase().contains(&wanted));
            if events.is_empty() {
                say(&format!("WARNING: no event's name holds \"{text}\"; -L lists them"));
            }
            events
                .iter()
                .map(|event| format!("{}:\t{}\n", event.name, printable(&event.description)))
                .collect()
        }
    })
}

fn kernel() -> Result<Box<dyn Kernel>> {
    #[cfg(target_os = "linux")]
    return Ok(Box::new(linux::Linux));
    #[cfg(target_os = "freebsd")]
    return Ok(Box::new(freebsd::FreeBsd(std::rc::Rc::new(kmod_shim::freebsd::Native))));
    #[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
    Err(failure::Status::Unavailable.because("recording needs FreeBSD or Linux; -R works here"))
}
