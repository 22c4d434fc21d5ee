//! Opens a counter for a thread or a CPU, and explains the kernel's refusals.

use std::fs::File;
use std::io;

use kmod_shim::perf_event::{Counter, Settings, Source};

use super::procfs;
use crate::backend::Targets;
use crate::cli::{Options, Request};
use crate::failure::{Doing, Failure, Result, Status, Warnings};

/// Enough for the log, and for the files that are being read at one time.
const SPARE_DESCRIPTORS: usize = 16;

/// Where one counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// A process and one of its threads; `None` for everything on the CPU.
    pub task: Option<(i32, i32)>,
    pub cpu: Option<u32>,
    /// Whether the task is the command, which has yet to exec.
    pub is_held: bool,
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

/// A target may have started a program as another user, which must not keep it from being measured.
pub fn without_forbidden_descendants(
    targets: &Targets,
    options: &Options,
    warnings: &mut Warnings,
) -> Targets {
    let mut targets = targets.clone();
    if !options.requests.iter().any(|request| request.toggles.descendants) {
        return targets;
    }
    let trial = Settings { source: Source::NOTHING, exclude_kernel: true, ..Settings::default() };
    targets.descendants.retain(|&pid| {
        let outcome = Counter::open(&trial, Some(pid), None, None);
        let is_forbidden =
            outcome.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
        if is_forbidden {
            warnings.add(format!("-t: only root may measure process {pid}, so it is left out"));
        }
        !is_forbidden
    });
    targets
}

/// Fails if descriptors are about to run out. Whatever is read from `/proc`, sysfs or a program's
/// file would then seem not to exist.
pub fn check_spare_descriptors() -> Result<()> {
    let spare: io::Result<Vec<_>> = (0..SPARE_DESCRIPTORS).map(|_| File::open("/proc")).collect();
    match spare {
        Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
            Err(error).doing("open a counter for each thread on each CPU")
        }
        _ => Ok(()),
    }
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
