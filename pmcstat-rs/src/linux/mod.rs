//! The Linux back end: perf_event's records, rewritten as those of hwpmc's driver major 10.

mod budget;
mod code;
mod counters;
mod events;
mod generated;
mod host;
mod kernel_code;
mod labels;
mod moved_text;
mod open;
mod plan;
mod pmus;
mod privileged;
mod procfs;
mod queues;
mod roots;
mod stacks;
mod tasks;
#[cfg(test)]
mod tests;
mod tracepoints;
mod waits;

use crate::backend::{Counters, Kernel, Process, Targets};
use crate::cli::Options;
use crate::events::Listed;
use crate::failure::{Result, Warnings};

pub struct Linux;

impl Kernel for Linux {
    fn events(&self) -> Result<Vec<Listed>> {
        Ok(events::list(&pmus::read(pmus::DEVICES.as_ref())))
    }

    fn processes(&self) -> Vec<Process> {
        procfs::pids().into_iter().filter_map(procfs::process).collect()
    }

    fn owner_test(&self) -> fn(i32, u32) -> bool {
        |pid, user| procfs::owner(pid) == Some(user)
    }

    fn open(
        &self,
        options: &Options,
        targets: &Targets,
        warnings: &mut Warnings,
    ) -> Result<Box<dyn Counters>> {
        kmod_shim::os::raise_file_limit();
        let targets = open::without_forbidden_descendants(targets, options, warnings);
        Ok(Box::new(counters::PerfCounters::open(options, &targets, warnings)?))
    }
}
