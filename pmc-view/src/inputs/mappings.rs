//! The mappings of the process that `--pid` and `--time` choose.

use std::path::Path;
use std::time::Duration;

use pmc_profile::{MappedCode, Options, Recording};
use pmclog_format::KERNEL_PID;

use super::folders::expand;
use super::open::open_one_log;
use crate::error::Error;
use crate::options::Process;
use crate::output::Messages;

const MOST_LISTED: usize = 40;

/// Each reaches to the end of its page.
pub fn mappings(log: &Recording, process: &Process) -> Result<Vec<MappedCode>, Error> {
    let facts = log.facts();
    let mut stamp = u64::MAX;
    if let Some(seconds) = process.time {
        if !facts.contents().times {
            return Err(Error::NoTimeScale { input: log.log().name().into() });
        }
        stamp = facts.first_stamp.saturating_add((seconds * facts.stamps_per_second as f64) as u64);
    }
    let pid = choose_process(log, process.pid)?;
    let (mut mappings, _) = log.mappings(pid, stamp);
    let mut limit = u64::MAX;
    for MappedCode { addresses, .. } in mappings.iter_mut().rev().filter(|_| pid != KERNEL_PID) {
        let end = addresses.end.checked_next_multiple_of(facts.page_size.bytes());
        addresses.end = end.unwrap_or(u64::MAX).min(limit);
        limit = addresses.start;
    }
    Ok(mappings)
}

/// The process `wanted`, or else the log's only one.
fn choose_process(log: &Recording, wanted: Option<i32>) -> Result<i32, Error> {
    let mut all = log.processes();
    all.retain(|&(pid, _)| pid != KERNEL_PID || wanted.is_some());
    let names: Vec<_> =
        all.iter().take(MOST_LISTED).map(|(pid, name)| format!("{pid} ({name})")).collect();
    let (input, processes) = (log.log().name().into(), names.join(", "));
    match (wanted, &all[..]) {
        (None, [(only, _)]) => Ok(*only),
        (None, _) => Err(Error::WhichProcess { input, processes }),
        (Some(pid), _) if all.iter().any(|&(own, _)| own == pid) => Ok(pid),
        (Some(pid), _) => Err(Error::NoSuchProcess { input, pid, processes }),
    }
}

/// Of a folder, this takes the last segment that has the process at that time.
pub fn open_with_mappings(
    path: &Path,
    process: &Process,
    options: &Options,
    messages: &Messages<'_>,
) -> Result<(Box<Recording>, Vec<MappedCode>), Error> {
    let all = expand(&[path.into()])?;
    let origin = all.iter().filter_map(|listed| listed.start).min().unwrap_or_default();
    let mut first_error = None;
    for listed in all.iter().rev() {
        let offset = listed.start.map_or(Duration::ZERO, |start| start - origin);
        if process.time.is_some_and(|time| time < offset.as_secs_f64()) {
            continue;
        }
        let log = match open_one_log(&listed.path, options, messages) {
            Err(Error::Input(error)) if listed.start.is_some() => {
                messages.warn(&format!("left out {error}"));
                continue;
            }
            outcome => outcome?,
        };
        let time = process.time.map(|time| time - offset.as_secs_f64());
        match mappings(&log, &Process { time, ..*process }) {
            Err(error @ Error::NoSuchProcess { .. }) => _ = first_error.get_or_insert(error),
            outcome => return Ok((log, outcome?)),
        }
    }
    Err(first_error.unwrap_or(Error::EmptyFolder { path: path.into() }))
}
