//! The FreeBSD back end: hwpmc's own log, put in time order and completed.

mod code;
mod counters;
mod errors;
mod events;
mod pipe;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod transcript;

use std::rc::Rc;

use kmod_shim::freebsd::System;

use crate::backend::{Counters, Kernel, Process, Targets};
use crate::cli::Options;
use crate::events::Listed;
use crate::failure::{Result, Warnings};

pub struct FreeBsd(pub Rc<dyn System>);

impl Kernel for FreeBsd {
    fn events(&self) -> Result<Vec<Listed>> {
        let hwpmc = self.0.hwpmc().map_err(errors::connecting)?;
        Ok(events::Catalogue::new(&*self.0, &hwpmc)?.list())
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
        Ok(Box::new(counters::HwpmcCounters::open(self.0.clone(), options, targets, warnings)?))
    }
}

/// The value of a sysctl that is one number.
fn number(system: &dyn System, name: &str) -> Option<u64> {
    let bytes = system.sysctl(name)?;
    let narrow = || Some(u32::from_ne_bytes(bytes[..].try_into().ok()?).into());
    bytes[..].try_into().ok().map(u64::from_ne_bytes).or_else(narrow)
}
