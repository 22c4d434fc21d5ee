//! The FreeBSD back end: hwpmc's own log and DTrace's samples, put in time order and completed.

mod code;
mod counters;
mod dtrace;
mod errors;
mod events;
mod order;
mod pipe;
mod plan;
mod roots;
mod session;
mod sharing;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod transcript;
mod user_callers;
mod waits;

use std::rc::Rc;

use kmod_shim::freebsd::System;
use kmod_shim::hwpmc::Errno;

use crate::backend::{Counters, Kernel, Process, Targets};
use crate::cli::Options;
use crate::events::{COMMON, Common, Listed};
use crate::failure::{Result, Warnings};

pub struct FreeBsd(pub Rc<dyn System>);

impl Kernel for FreeBsd {
    fn events(&self) -> Result<Vec<Listed>> {
        match self.0.hwpmc() {
            Ok(hwpmc) => Ok(events::Catalogue::new(&*self.0, &hwpmc)?.list()),
            // DTrace needs no hwpmc.
            Err(Errno::ENOENT) if dtrace::is_usable(&*self.0) => Ok(COMMON
                .iter()
                .filter(|event| plan::has_timer(event))
                .map(Common::listed)
                .collect()),
            Err(errno) => Err(errors::connecting(errno)),
        }
    }

    fn processes(&self) -> Vec<Process> {
        let tasks = self.0.processes().into_iter();
        tasks
            .map(|task| Process {
                pid: task.pid,
                parent: task.parent,
                name: task.process_name,
                has_exited: task.has_exited,
                // At its exit, the kernel adds its children's time to a process's own.
                cpu_time: match task.has_exited {
                    true => task.cpu_time.saturating_sub(task.children_time),
                    false => task.cpu_time,
                },
                children_time: task.children_time,
            })
            .collect()
    }

    fn owner_test(&self) -> fn(i32, u32) -> bool {
        #[cfg(target_os = "freebsd")]
        return |pid, user| kmod_shim::freebsd::Native::owner(pid) == Some(user);
        #[cfg(not(target_os = "freebsd"))]
        |_, _| false
    }

    fn open(
        &self,
        options: &Options,
        targets: &Targets,
        warnings: &mut Warnings,
    ) -> Result<Box<dyn Counters>> {
        Ok(Box::new(session::Session::open(self.0.clone(), options, targets, warnings)?))
    }
}

/// The value of a sysctl that is one number.
fn number(system: &dyn System, name: &str) -> Option<u64> {
    let bytes = system.sysctl(name)?;
    let narrow = || Some(u32::from_ne_bytes(bytes[..].try_into().ok()?).into());
    bytes[..].try_into().ok().map(u64::from_ne_bytes).or_else(narrow)
}

/// The value of a sysctl that is a string.
fn text(system: &dyn System, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&system.sysctl(name)?).trim_end_matches('\0').into())
}

/// The rate of [`System::stamp`]; 0 if it is not known.
fn stamps_per_second(system: &dyn System) -> u64 {
    let names = ["machdep.tsc_freq", "kern.timecounter.tc.ARM MPCore Timecounter.frequency"];
    names.iter().find_map(|name| number(system, name)).unwrap_or(0)
}

/// The most addresses in a sample.
fn max_depth(system: &dyn System) -> usize {
    number(system, "kern.hwpmc.callchaindepth").unwrap_or(128) as usize
}
