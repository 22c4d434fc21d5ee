//! Opens one event on each of its CPUs and threads, settling for less where the kernel insists.

use std::io;

use kmod_shim::perf_event::{Counter, Follow, Rate, Settings, Source};
use pmclog_format::Mode;

use super::budget::Budget;
use super::{events, procfs};
use crate::backend::Targets;
use crate::cli::{Options, Request};
use crate::failure::{Failure, Result, Status, Warnings};

/// The kernel's timers fire no more often than every so many nanoseconds.
const SHORTEST_TIMER: u64 = 10_000;

/// Where one counter counts.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// A process and one of its threads; `None` for everything on the CPU.
    pub task: Option<(i32, i32)>,
    pub cpu: Option<u32>,
    /// Whether the task is the command, which has yet to exec.
    pub is_held: bool,
}

/// A request as the kernel will have it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    /// What was asked for, if this is a stand-in.
    pub requested: Option<String>,
    pub settings: Settings,
}

/// A site for each of `cpus` and each thread of the targets.
pub fn task_sites(
    pids: impl Iterator<Item = i32>,
    targets: &Targets,
    cpus: &[Option<u32>],
) -> Vec<Site> {
    let running = pids.flat_map(|pid| procfs::threads(pid).into_iter().map(move |tid| (pid, tid)));
    let tasks = targets.command.map(|pid| (pid, pid)).into_iter().chain(running);
    let sites = |task: (i32, i32)| {
        cpus.iter().map(move |&cpu| Site {
            task: Some(task),
            cpu,
            is_held: Some(task.0) == targets.command,
        })
    };
    tasks.flat_map(sites).collect()
}

/// Opens a counter. `None` if its thread has exited meanwhile.
pub fn open_at(
    settings: &Settings,
    site: Site,
    leader: Option<&Counter>,
) -> io::Result<Option<Counter>> {
    let mut settings = settings.clone();
    settings.start_at_exec = site.is_held;
    match Counter::open(&settings, site.task.map(|(_, tid)| tid), site.cpu, leader) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Whether this kernel is too old for build ids, loss counts and following threads alone.
pub fn is_old_kernel() -> bool {
    let mut settings = Settings::default();
    (settings.source, settings.exclude_kernel) = (Source::NOTHING, true);
    Counter::open(&settings, Some(0), None, None)
        .is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
}

/// Finds the settings with which `request` opens at `site`, or says why there are none.
pub fn negotiate(
    request: &Request,
    options: &Options,
    budget: Budget,
    site: Site,
    warnings: &mut Warnings,
) -> Result<Plan> {
    let (spec, toggles) = (&request.spec, &request.toggles);
    let mut settings = Settings::default();
    settings.source = events::source(spec)?;
    settings.call_chains = request.mode.is_sampling() && !toggles.no_call_chains;
    (settings.exclude_user, settings.exclude_kernel) =
        (spec.kernel && !spec.user, spec.user && !spec.kernel);
    settings.stack_copy = if settings.call_chains { budget.stack_copy } else { 0 };
    settings.reports_exit_counts = request.logs_counts() && toggles.logs_exits;
    settings.for_old_kernel = is_old_kernel();
    settings.follow = match (request.mode.is_system(), toggles.descendants) {
        (true, _) => Follow::Nothing,
        (false, false) => Follow::Threads,
        (false, true) => Follow::Descendants,
    };
    let mut plan = Plan { name: spec.name.clone(), requested: None, settings };
    let mut notes = Vec::new();
    loop {
        let settings = &mut plan.settings;
        settings.rate = request
            .mode
            .is_sampling()
            .then(|| rate(request, settings.source, options.frequency, budget))
            .transpose()?;
        let Err(error) = open_at(settings, site, None) else { break };
        let is_cycles =
            spec.common().is_some_and(|event| event.name == "cycles") && !spec.shapes_counting();
        match error.raw_os_error().unwrap_or(0) {
            libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP
                if is_cycles && !request.is_optional && plan.requested.is_none() =>
            {
                settings.source = Source::CPU_CLOCK;
                plan.requested = Some(std::mem::replace(&mut plan.name, "cpu-clock".into()));
                notes.push(format!(
                    "this machine has no counter for {}; using the cpu-clock timer instead",
                    spec.name
                ));
            }
            libc::EACCES | libc::EPERM if !settings.exclude_kernel && !spec.kernel => {
                settings.exclude_kernel = true;
                notes.push(format!("measuring user space only; {}", permission_cure(1)));
            }
            _ => return Err(explain(request, site, &error)),
        }
    }
    if plan.settings.for_old_kernel && request.mode == Mode::ProcessCounting && !toggles.descendants
    {
        notes.push("before Linux 6.0, counts include child processes even without -d".into());
    }
    if matches!(plan.settings.rate, Some(Rate::Period(period)) if toggles.period.is_some_and(|n| n < period))
        && events::tick(spec).is_none()
    {
        notes.push(format!("on a timer -n is in nanoseconds, and at least {SHORTEST_TIMER}"));
    }
    notes.into_iter().for_each(|note| warnings.add(note));
    Ok(plan)
}

fn rate(request: &Request, source: Source, frequency: Option<u64>, budget: Budget) -> Result<Rate> {
    let most = procfs::sysctl("perf_event_max_sample_rate").map_or(u64::MAX, i64::cast_unsigned);
    Ok(match (request.toggles.period, frequency) {
        (Some(period), _) if !source.is_timer() => Rate::Period(period),
        // So short a period cannot mean nanoseconds, and hwpmc's timers count ticks.
        (Some(period @ ..SHORTEST_TIMER), _) => {
            Rate::Period(events::tick(&request.spec).map_or(SHORTEST_TIMER, |tick| period * tick))
        }
        (Some(period), _) => Rate::Period(period),
        (None, Some(frequency)) if frequency > most => {
            return Err(request.spec.refuse(format!(
                "--freq {frequency} is over the limit of {most}; raise kernel.perf_event_max_sample_rate"
            )));
        }
        (None, frequency) => Rate::Frequency(frequency.unwrap_or(budget.frequency.min(most))),
    })
}

/// What to do when `kernel.perf_event_paranoid` must be at most `needed`.
pub fn permission_cure(needed: i64) -> String {
    match procfs::sysctl("perf_event_paranoid") {
        Some(level) if level <= needed => format!(
            "kernel.perf_event_paranoid ({level}) allows it, so another rule forbids it: \
             the target is another user's, or a container blocks perf_event_open"
        ),
        level => format!(
            "kernel.perf_event_paranoid is {}: run as root, or `sysctl kernel.perf_event_paranoid={needed}`",
            level.map_or("unknown".into(), |level| level.to_string())
        ),
    }
}

pub fn explain(request: &Request, site: Site, error: &io::Error) -> Failure {
    let reason = match (error.raw_os_error().unwrap_or(0), site.task) {
        (libc::ENOSYS, _) => {
            return Status::Unavailable.because("this kernel lacks perf_event (CONFIG_PERF_EVENTS)");
        }
        (libc::EACCES | libc::EPERM, None) => format!(
            "system-wide events are not allowed; {}; -P and -p measure your own command without that",
            permission_cure(0)
        ),
        (libc::EACCES | libc::EPERM, Some((pid, _))) => {
            let needed = if request.spec.kernel { 1 } else { 2 };
            format!("not allowed for process {pid}; {}", permission_cure(needed))
        }
        (libc::ENOENT | libc::ENODEV, _) => {
            "this machine has no such counter, as most virtual machines do not; cpu-clock needs none".into()
        }
        (libc::EOPNOTSUPP | libc::EINVAL, _) => {
            format!("its counter does not take this mode or these qualifiers ({error})")
        }
        (libc::EMFILE, _) => "it needs a file for each thread on each CPU; raise `ulimit -n`".into(),
        _ => error.to_string(),
    };
    request.spec.refuse(reason)
}
