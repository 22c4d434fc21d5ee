//! The mappings of the process that `--pid` and `--time` choose.

use pmc_profile::{MappedCode, Recording};
use pmclog_format::KERNEL_PID;

use crate::error::Error;
use crate::options::Process;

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
