//! Turns the driver's error numbers into causes and cures.

use kmod_shim::freebsd::{Refusal, System};
use kmod_shim::hwpmc::{Class, Errno, Hwpmc};

use crate::cli::Request;
use crate::failure::{Failure, Status};

pub fn connecting(errno: Errno) -> Failure {
    Status::Unavailable.because(match errno {
        Errno::ENOENT => "hwpmc is not loaded; as root, run `kldload hwpmc`".into(),
        Errno::EPROGMISMATCH => {
            "this hwpmc is not of major version 9 or 10 (FreeBSD 12 to 16); look for a later pmcstat-rs".into()
        }
        _ => format!("cannot reach hwpmc: {errno}; as root, run `kldunload hwpmc; kldload hwpmc`"),
    })
}

/// `refusal` is DTrace's, if that could have stood in.
pub fn unloaded(refusal: Option<&Refusal>) -> Failure {
    let mut failure = connecting(Errno::ENOENT);
    match refusal {
        Some(Refusal::NotPermitted) => failure.message += ", or record as root, by DTrace's timer",
        Some(refusal) => failure.message += &format!("; DTrace did not start either: {refusal}"),
        None => {}
    }
    failure
}

pub fn no_waits(refusal: &Refusal) -> Failure {
    Status::System.because(format!("--off-cpu records by DTrace, which did not start: {refusal}"))
}

pub fn tracing(refusal: Refusal) -> Failure {
    Status::System
        .because(format!("DTrace has failed: {refusal}; `kldload hwpmc` gives other events"))
}

/// For the operations that fail only when something is badly wrong.
pub fn doing(what: &'static str) -> impl Fn(Errno) -> Failure {
    move |errno| {
        let cure = match errno {
            Errno::ENOSYS => "hwpmc is being unloaded; load it and record again",
            Errno::ENOMEM => {
                "raise kern.hwpmc.nbuffers_pcpu in loader.conf, or with kenv before loading hwpmc"
            }
            Errno::EPIPE | Errno::EBADF => "the kernel could not write the log; record again",
            _ => "this is a fault in pmcstat-rs or hwpmc; please report it",
        };
        Status::System.because(format!("cannot {what}: {errno}; {cure}"))
    }
}

pub fn allocating(
    errno: Errno,
    request: &Request,
    class: Class,
    system: &dyn System,
    hwpmc: &Hwpmc,
) -> Failure {
    request.spec.refuse(match errno {
        Errno::EPERM if request.mode.is_system() => "system-wide events need root or \
            `sysctl security.bsd.unprivileged_syspmcs=1`, and never work in a jail; \
            -P and -p measure your own command without that"
            .into(),
        Errno::EPERM => "its counter is disabled; `pmccontrol -c '*' -e '*'` enables all".into(),
        Errno::EOPNOTSUPP => "its counter cannot do that; the TSC, for one, only counts, with -s".into(),
        Errno::ENXIO => "a CPU has gone offline; choose others with -c".into(),
        Errno::EINVAL => match holders(class, system, hwpmc) {
            holders if holders.is_empty() => {
                "the driver does not take it in this mode, or per-process events have all its counters; \
                 `pmccontrol -l` lists them"
                    .into()
            }
            holders => format!(
                "no counter is free, or the driver does not take it in this mode; counters are held by {}",
                holders.join(", ")
            ),
        },
        _ => return doing("allocate a counter")(errno),
    })
}

fn holders(class: Class, system: &dyn System, hwpmc: &Hwpmc) -> Vec<String> {
    let rows = (0..hwpmc.cpu_limit()).flat_map(|cpu| hwpmc.rows(cpu)).flatten();
    let pids: std::collections::BTreeSet<_> =
        rows.filter(|row| row.class == class).filter_map(|row| row.owner).collect();
    let describe = |pid: i32| match system.threads(pid).first() {
        _ if pid.cast_unsigned() == std::process::id() => {
            "this run's other events (give fewer)".into()
        }
        Some(task) => format!("process {pid} ({})", task.process_name.escape_ascii()),
        None => format!("process {pid}"),
    };
    pids.into_iter().map(describe).collect()
}

pub fn attaching(errno: Errno, pid: i32) -> Failure {
    let reason = match errno {
        Errno::EPERM => {
            "it is another user's or set-id, or security.bsd.unprivileged_proc_debug is 0; run as root"
        }
        Errno::EBUSY => "another profiler is attached to it; stop that one first",
        _ => return doing("attach a counter")(errno),
    };
    Status::System.because(format!("cannot attach to process {pid}: {reason}"))
}
