//! One event of the command line, with its counters on every CPU and thread.

use std::io;

use kmod_shim::perf_event::{Counter, Follow, Rate, Sample, Settings, Source};
use pmclog_format::extension::{EventInfo, Extension};
use pmclog_format::{Allocate, Attach, Body, CallChain, EventCode, Mode, PmcId, Record, Version};

use super::counting::{ExitCounts, Scaled, SwitchCounts};
use crate::backend::{Count, Targets, chosen_cpus};
use crate::cli::{Options, Request};
use crate::failure::{Result, Status, Warnings};
use crate::linux::budget::Budget;
use crate::linux::open::{self, Plan, Site};
use crate::linux::queues::{Lane, Queues};
use crate::linux::stacks::StackBuilder;
use crate::linux::tasks::Tasks;
use crate::log::Journal;

/// hwpmc's class and first number for software events.
const SOFT_CLASS: u8 = 0x0f;
const FIRST_SOFT_EVENT: u32 = 0x2_0000;

struct Opened {
    site: Site,
    counter: Counter,
    total: Scaled,
}

pub struct Event {
    index: usize,
    request: Request,
    plan: Plan,
    counters: Vec<Opened>,
    /// For `-W`: at each site a counter that samples at context switches, and the one it reads.
    switch_groups: Vec<(Site, Counter, Counter)>,
    switches: SwitchCounts,
    exits: ExitCounts,
    pids: Vec<i32>,
    stacks: StackBuilder,
}

impl Event {
    pub fn open(
        index: usize,
        options: &Options,
        targets: &Targets,
        cpus: &[u32],
        budget: Budget,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let request = &options.requests[index];
        let sites = if request.mode.is_system() {
            let site = |cpu| Site { task: None, cpu: Some(cpu), is_held: false };
            chosen_cpus(request, cpus, warnings)?.into_iter().map(site).collect()
        } else {
            // A counter that follows new threads can have a ring only if it is bound to a CPU.
            let cpus =
                if request.logs() { cpus.iter().copied().map(Some).collect() } else { vec![None] };
            open::task_sites(targets.running(request), targets, &cpus)
        };
        let gone = || Status::Data.because("the target processes have exited");
        let plan =
            open::negotiate(request, options, budget, *sites.first().ok_or_else(gone)?, warnings)?;
        let mut event = Self {
            index,
            request: request.clone(),
            plan,
            counters: Vec::new(),
            switch_groups: Vec::new(),
            switches: SwitchCounts::default(),
            exits: ExitCounts::default(),
            pids: targets.command.into_iter().chain(targets.running(request)).collect(),
            stacks: StackBuilder::default(),
        };
        for site in sites {
            let counter = open::open_at(&event.plan.settings, site, None)
                .map_err(|e| open::explain(request, site, &e))?;
            event.counters.extend(counter.map(|counter| Opened {
                site,
                counter,
                total: Scaled::default(),
            }));
            if request.logs_counts() && request.toggles.logs_switches {
                event.open_switch_group(site).map_err(|error| match error.kind() {
                    io::ErrorKind::PermissionDenied => request
                        .spec
                        .refuse(format!("-W watches the kernel; {}", open::permission_cure(1))),
                    _ => request.spec.refuse(format!("-W needs Linux 6.12 or later ({error})")),
                })?;
            }
        }
        if event.counters.is_empty() { Err(gone()) } else { Ok(event) }
    }

    fn open_switch_group(&mut self, site: Site) -> io::Result<()> {
        let mut member = self.plan.settings.clone();
        member.reports_exit_counts = false;
        let mut leader = Settings::default();
        (leader.source, leader.rate) = (Source::CONTEXT_SWITCHES, Some(Rate::Period(1)));
        (leader.samples_member, leader.follow) = (true, member.follow);
        if let Some(leader) = open::open_at(&leader, site, None)?
            && let Some(member) =
                open::open_at(&member, Site { is_held: false, ..site }, Some(&leader))?
        {
            self.switch_groups.push((site, leader, member));
        }
        Ok(())
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn samples_kernel(&self) -> bool {
        self.request.mode.is_sampling() && !self.plan.settings.exclude_kernel
    }

    fn all_counters(&self) -> impl Iterator<Item = (Site, &Counter)> {
        let leaders = self.switch_groups.iter().map(|(site, leader, _)| (*site, leader));
        self.counters.iter().map(|opened| (opened.site, &opened.counter)).chain(leaders)
    }

    /// Sends its records to the queues, and returns the ids that they will bear.
    pub fn connect(&self, queues: &Queues) -> io::Result<Vec<u64>> {
        let counters = self.all_counters().filter(|_| self.request.logs());
        counters
            .map(|(site, counter)| {
                queues.connect(counter, site.cpu, Lane::Samples).and(counter.id())
            })
            .collect()
    }

    pub fn run_at_samples(&self, program: &kmod_shim::bpf::Program) -> io::Result<()> {
        let mut sampling = self.counters.iter().filter(|_| self.request.mode.is_sampling());
        sampling.try_for_each(|opened| program.attach(&opened.counter))
    }

    pub fn start(&self) -> io::Result<()> {
        self.all_counters()
            .filter(|(site, _)| !site.is_held)
            .try_for_each(|(_, counter)| counter.start())
    }

    pub fn stop(&self) -> io::Result<()> {
        self.all_counters().try_for_each(|(_, counter)| counter.stop())
    }

    pub fn lost(&self) -> u64 {
        self.counters
            .iter()
            .filter_map(|opened| opened.counter.read().ok())
            .map(|reading| reading.lost)
            .sum()
    }

    fn pmc(&self, cpu: Option<u32>) -> PmcId {
        let mode = self.request.mode;
        PmcId::new(
            Version::MAJOR_10,
            cpu.filter(|_| mode.is_system()),
            mode,
            SOFT_CLASS,
            self.index as u8,
        )
    }

    pub fn log_allocation(&self, time: u64, journal: &mut Journal) {
        let Plan { name, requested, settings } = &self.plan;
        let (rate, frequency) = match settings.rate {
            Some(Rate::Period(period)) => (period, 0),
            Some(Rate::Frequency(hz)) if settings.source.is_timer() => (1_000_000_000 / hz, hz),
            Some(Rate::Frequency(hz)) => (0, hz),
            None => (0, 0),
        };
        let code = EventCode(FIRST_SOFT_EVENT + self.index as u32);
        let mut pmcs: Vec<_> =
            self.counters.iter().map(|opened| self.pmc(opened.site.cpu)).collect();
        pmcs.dedup();
        for pmc in pmcs {
            let short_name = &name.as_bytes()[..name.len().min(55)];
            let allocation = Allocate::new(pmc, code, self.request.flags(), rate, Some(short_name));
            journal.record(time, Body::Allocate(allocation));
            let mut info = EventInfo::default();
            (info.pmc, info.name, info.requested) = (pmc, name.clone(), requested.clone());
            (info.frequency, info.user_only) = (frequency, settings.exclude_kernel);
            journal.extension(time, &Extension::Event(info));
        }
        for &pid in self.pids.iter().filter(|_| !self.request.mode.is_system()) {
            let path = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or("unknown".into());
            let attach = Attach::new(self.pmc(None), pid, path.as_os_str().as_encoded_bytes());
            journal.record(time, Body::Attach(attach));
        }
    }

    pub fn log_sample(
        &mut self,
        time: u64,
        cpu: u32,
        sample: &Sample<'_>,
        tasks: &mut Tasks,
        journal: &mut Journal,
    ) {
        let labels =
            tasks.labels.as_mut().map_or(Vec::new(), |labels| labels.take(cpu, Some(sample)));
        let (settings, pmc) = (&self.plan.settings, self.pmc(Some(cpu)));
        if settings.for_old_kernel
            && settings.follow == Follow::Threads
            && !self.pids.contains(&sample.pid)
        {
            return;
        }
        if self.request.mode == Mode::ProcessCounting {
            let value = self.switches.since_last(sample.tid, cpu, sample.member_count());
            let count = pmclog_format::Count::new(pmc, sample.pid, sample.tid, value);
            return journal.record(time, Body::ContextSwitch(count));
        }
        let period = sample.period(settings).filter(|_| !settings.source.is_timer()).unwrap_or(0);
        let with_user_callers = self.request.toggles.user_call_chains;
        let (frames, word) =
            self.stacks.build(sample, settings, with_user_callers, &tasks.spaces, period);
        journal.note_sample(time, (sample.pid, sample.tid), period, labels);
        let chain =
            CallChain::new(sample.pid, sample.tid, pmc, cpu as u16, sample.is_user_mode, frames);
        let mut record = Record::new(time, Body::CallChain(chain));
        record.spare = word.0;
        journal.write(&record);
    }

    pub fn forget_thread(&mut self, tid: u32) {
        self.switches.forget(tid);
    }

    pub fn note_exit_count(&mut self, pid: i32, value: u64) {
        self.exits.add(pid, value);
    }

    pub fn note_exit(&mut self, pid: i32, time: u64) {
        let is_watched = self.request.toggles.descendants || self.pids.contains(&pid);
        if self.plan.settings.reports_exit_counts && is_watched {
            self.exits.note_exit(pid, time);
        }
    }

    /// Logs the totals of the processes that exited before `until`, by when all of their counts
    /// are in. A target's own is what remains of the sum, and so must wait for the end.
    pub fn log_exits(&mut self, until: u64, journal: &mut Journal) {
        let pmc = self.pmc(None);
        let sum = || {
            self.counters
                .iter()
                .filter_map(|opened| opened.counter.read().ok())
                .map(|r| r.value)
                .sum()
        };
        for (pid, time, value) in self.exits.take(until, &self.pids, sum) {
            journal.record(time, Body::ProcessExit(pmclog_format::Count::new(pmc, pid, 0, value)));
        }
    }

    pub fn counts(&mut self) -> io::Result<Vec<Count>> {
        let mut counts: Vec<(Option<u32>, Scaled)> = Vec::new();
        for opened in self.counters.iter_mut().filter(|_| !self.request.mode.is_sampling()) {
            // A thread's counter on one CPU is idle while it runs on another, which is no multiplexing.
            let may_scale = opened.site.task.is_none() || opened.site.cpu.is_none();
            opened.total.update(opened.counter.read()?, may_scale);
            let cpu = opened.site.cpu.filter(|_| self.request.mode.is_system());
            match counts.last_mut() {
                Some((last, sum)) if *last == cpu => sum.add(&opened.total),
                _ => counts.push((cpu, opened.total.clone())),
            }
        }
        let count = |(cpu, sum): (Option<u32>, Scaled)| Count {
            request: self.index,
            name: self.plan.name.clone(),
            cpu,
            bits: 64,
            total: sum.total(),
            coverage: sum.coverage(),
            is_user_only: self.plan.settings.exclude_kernel,
        };
        Ok(counts.into_iter().map(count).collect())
    }
}
