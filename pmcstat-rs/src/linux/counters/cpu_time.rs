//! The time that the sampled processes spend in the kernel and outside it, so that a log without
//! kernel samples can say how much it covers.

use std::time::Duration;

use pmclog_format::extension::CpuTime;

use crate::backend::Targets;
use crate::cli::Request;
use crate::linux::procfs::{self, Times};
use crate::targets::descendants;

pub struct CpuTimer {
    /// `None` for the whole machine.
    pids: Option<Vec<i32>>,
    with_children: bool,
    start: Times,
}

impl CpuTimer {
    pub fn start(request: &Request, targets: &Targets) -> Option<Self> {
        let pids = targets.attached.iter().copied().chain(targets.command).collect();
        let mut timer = Self {
            pids: (!request.mode.is_system()).then_some(pids),
            with_children: request.toggles.descendants,
            start: Times::default(),
        };
        timer.start = timer.read()?;
        Some(timer)
    }

    /// `None` if a target has gone and taken its times with it.
    pub fn finish(&self) -> Option<CpuTime> {
        let (end, mut time) = (self.read()?, CpuTime::default());
        let since = |end: Duration, start| end.saturating_sub(start).as_nanos() as u64;
        time.user = since(end.user, self.start.user);
        time.kernel = since(end.kernel, self.start.kernel);
        Some(time)
    }

    fn read(&self) -> Option<Times> {
        let Some(pids) = &self.pids else { return procfs::machine_times() };
        let mut sum = Times::default();
        for &pid in pids {
            sum += procfs::times(pid, self.with_children)?;
        }
        if self.with_children {
            let all: Vec<_> = procfs::pids().into_iter().filter_map(procfs::process).collect();
            for child in descendants(pids, all.iter()) {
                sum += procfs::times(child.pid, true).unwrap_or_default();
            }
        }
        Some(sum)
    }
}
