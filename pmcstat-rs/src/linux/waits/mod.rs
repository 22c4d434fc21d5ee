//! Records the time that threads spend off the CPU: by eBPF, or else from perf_event's switches.

mod hooks;
mod programs;
mod sleepers;
mod switches;

use std::io;

use hooks::Hooks;
use perf_format::Raw;
use pmclog_format::extension::WaitDetail;
use switches::Switches;

use super::host::Host;
use super::open::permission_cure;
use super::queues::{Lane, Queues};
use super::tasks::Tasks;
use crate::backend::Targets;
use crate::cli::Request;
use crate::failure::{Doing, Result, Warnings};
use crate::log::{Absence, Journal};

/// Whose waits are recorded, and how.
pub struct Plan<'a> {
    /// They are those of the threads that it samples.
    pub request: &'a Request,
    pub targets: &'a Targets,
    pub host: &'a Host,
    pub queues: &'a Queues,
}

/// A record with its stamp, and the CPU and lane of its ring.
pub type Taken<'a> = (u64, u32, Lane, &'a Raw<'a>);

enum Way {
    Hooks(Box<Hooks>),
    Switches(Box<Switches>),
}

pub struct Waits {
    way: Way,
    /// The command, and when it exec'd. Until then it runs our own code.
    command: Option<(i32, u64)>,
}

impl Waits {
    pub fn open(plan: &Plan<'_>, tasks: &Tasks, warnings: &mut Warnings) -> Result<Self> {
        let way = match Hooks::open(plan, tasks.labels.as_ref()) {
            Ok(hooks) => Way::Hooks(hooks.into()),
            Err(error) => {
                let switches = Switches::open(plan).doing("watch the targets' context switches")?;
                let why = match error.raw_os_error() {
                    Some(libc::EPERM) => {
                        "the kernel refused eBPF, which takes root, or CAP_BPF and CAP_PERFMON"
                            .into()
                    }
                    _ => format!(
                        "that takes Linux 5.15, or on arm64 6.4, with BTF and ftrace ({error})"
                    ),
                };
                warnings.add(format!(
                    "--off-cpu: recording no wakers, and a thread counts as blocked until it runs; {why}"
                ));
                if !switches.has_stacks() {
                    warnings.add(format!(
                        "--off-cpu: recording no stacks of waits; {}",
                        permission_cure(1)
                    ));
                }
                Way::Switches(switches.into())
            }
        };
        Ok(Self { way, command: plan.targets.command.map(|pid| (pid, u64::MAX)) })
    }

    pub fn detail(&self) -> WaitDetail {
        match &self.way {
            Way::Hooks(_) => WaitDetail::Wakers,
            Way::Switches(switches) if switches.has_stacks() => WaitDetail::Stacks,
            Way::Switches(_) => WaitDetail::Lengths,
        }
    }

    pub fn start(&mut self) -> io::Result<()> {
        match &mut self.way {
            Way::Hooks(hooks) => hooks.start(),
            Way::Switches(switches) => switches.start(),
        }
    }

    /// Takes a record from one of its own lanes.
    pub fn take(&mut self, taken: Taken<'_>, tasks: &mut Tasks, journal: &mut Journal) {
        let absence = match &mut self.way {
            Way::Hooks(hooks) => hooks.take(taken, tasks, journal),
            Way::Switches(switches) => switches.take(taken, tasks, journal),
        };
        absence.into_iter().for_each(|absence| self.log(absence, journal));
    }

    /// Hears of the records of the other lanes.
    pub fn note(&mut self, time: u64, record: &perf_format::Record<'_>) {
        if let (perf_format::Record::Name { pid, is_exec: true, .. }, Some((command, began))) =
            (record, &mut self.command)
            && pid == command
        {
            *began = time.min(*began);
        }
        if let Way::Switches(switches) = &mut self.way {
            switches.note(time, record);
        }
    }

    /// Ends the recording. The rings must then be emptied before [`Self::finish`].
    pub fn stop(&mut self) -> io::Result<()> {
        match &mut self.way {
            Way::Hooks(hooks) => hooks.stop(),
            Way::Switches(switches) => switches.stop(),
        }
    }

    /// Logs the waits that have not ended.
    pub fn finish(&mut self, tasks: &Tasks, journal: &mut Journal) {
        let absences = match &mut self.way {
            Way::Hooks(hooks) => hooks.finish(tasks, journal),
            Way::Switches(switches) => switches.finish(),
        };
        absences.into_iter().for_each(|absence| self.log(absence, journal));
    }

    fn log(&self, absence: Absence, journal: &mut Journal) {
        let end = absence.blocked.end.max(absence.runnable.end);
        if self.command.is_none_or(|(pid, began)| pid != absence.thread.pid || end > began) {
            journal.absence(absence);
        }
    }
}
