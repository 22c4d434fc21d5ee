//! One event of the command line, with its counters on every CPU and thread.

use std::io;

use kmod_shim::perf_event::{Counter, Follow, Rate, Settings, Source};
use perf_format::Raw;
use pmclog_format::extension::{EventInfo, GUEST_ADDRESS, LossCause};
use pmclog_format::{Attach, Body, CallChain, EventCode, Mode, PmcId, Record, Version};

use super::clocks::{Clock, Clocks, Times};
use super::counting::{ExitCounts, SwitchCounts};
use super::multiplexing;
use super::totals::Totals;
use crate::backend::{Count, Targets, chosen_cpus};
use crate::cli::{Options, Request};
use crate::failure::{Result, Status, Warnings};
use crate::linux::host::Host;
use crate::linux::open::{self, Site};
use crate::linux::plan::{self, Plan};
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
}

pub struct Event {
    index: usize,
    request: Request,
    plan: Plan,
    counters: Vec<Opened>,
    totals: Totals,
    /// For `-W`: at each site a counter that samples at context switches, and the one it reads.
    switch_groups: Vec<(Site, Counter, Counter)>,
    switch_totals: Totals,
    switches: SwitchCounts,
    exits: ExitCounts,
    pids: Vec<i32>,
    stacks: StackBuilder,
    is_read_once: bool,
}

/// The counter that reads `member` at each context switch.
fn switch_leader(member: &Settings) -> Settings {
    Settings {
        source: Source::CONTEXT_SWITCHES,
        rate: Some(Rate::Period(1)),
        samples_member: true,
        follow: member.follow,
        features: member.features,
        ..Settings::default()
    }
}

impl Event {
    /// `None` if the event is optional and the machine lacks it.
    pub fn open(
        index: usize,
        options: &Options,
        targets: &Targets,
        host: &Host,
        warnings: &mut Warnings,
    ) -> Result<Option<Self>> {
        let cpus = &host.cpus;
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
        if sites.is_empty() {
            return Err(gone());
        }
        let Some(plan) = plan::negotiate(request, options, host, &sites, warnings)? else {
            return Ok(None);
        };
        let mut event = Self {
            index,
            request: request.clone(),
            plan,
            counters: Vec::new(),
            totals: Totals::default(),
            switch_groups: Vec::new(),
            switch_totals: Totals::default(),
            switches: SwitchCounts::default(),
            exits: ExitCounts::default(),
            pids: targets.command.into_iter().chain(targets.running(request)).collect(),
            stacks: StackBuilder::default(),
            is_read_once: options.stat,
        };
        for part in 0..event.plan.parts.len() {
            for site in plan::sites_of(&event.plan.parts[part], &sites) {
                event.open_counter(part, site)?;
            }
        }
        if event.counters.is_empty() { Err(gone()) } else { Ok(Some(event)) }
    }

    fn open_counter(&mut self, part: usize, site: Site) -> Result<()> {
        let settings = self.plan.settings_of(&self.plan.parts[part]);
        let counter = open::open_at(&settings, site, None)
            .map_err(|error| open::explain(&self.request, site, &error))?;
        let Some(counter) = counter else { return Ok(()) };
        self.counters.push(Opened { site, counter });
        self.totals.add(&self.plan, part, site);
        if !(self.request.logs_counts() && self.request.toggles.logs_switches) {
            return Ok(());
        }
        self.open_switch_group(part, site, settings).map_err(|error| {
            let spec = &self.request.spec;
            match error.raw_os_error() {
                Some(libc::EACCES | libc::EPERM) => {
                    spec.refuse(format!("-W watches the kernel; {}", open::permission_cure(1)))
                }
                Some(libc::EINVAL) => {
                    spec.refuse(format!("-W needs Linux 6.12 or later ({error})"))
                }
                _ => open::explain(&self.request, site, &error),
            }
        })
    }

    fn open_switch_group(&mut self, part: usize, site: Site, settings: Settings) -> io::Result<()> {
        let member = Settings { reports_exit_counts: false, ..settings };
        let leader = switch_leader(&member);
        if let Some(leader) = open::open_at(&leader, site, None)?
            && let Some(member) =
                open::open_at(&member, Site { is_held: false, ..site }, Some(&leader))?
        {
            self.switch_groups.push((site, leader, member));
            self.switch_totals.add(&self.plan, part, site);
        }
        Ok(())
    }

    /// Those that tell how long its counters should have run.
    pub fn clocks(&self) -> impl Iterator<Item = Clock> {
        self.totals.clocks()
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn samples_user_only(&self) -> bool {
        self.request().mode.is_sampling() && self.plan.is_user_only()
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
        let Plan { name, requested, settings, .. } = &self.plan;
        let (rate, frequency) = match settings.rate {
            Some(Rate::Period(period)) => (period, 0),
            Some(Rate::Frequency(hz)) if settings.source.is_timer() => (1_000_000_000 / hz, hz),
            Some(Rate::Frequency(hz)) => (0, hz),
            None => (0, 0),
        };
        let code = EventCode(FIRST_SOFT_EVENT + self.index as u32);
        let mut pmcs: Vec<_> =
            self.counters.iter().map(|opened| self.pmc(opened.site.cpu)).collect();
        pmcs.sort_by_key(|pmc| pmc.0);
        pmcs.dedup();
        for pmc in pmcs {
            let mut info = EventInfo::default();
            info.pmc = pmc;
            info.name = name.clone();
            info.requested = requested.clone();
            info.period = rate;
            info.frequency = frequency;
            info.user_only = self.plan.is_user_only();
            journal.counter(time, (code, self.request.flags()), info);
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
        raw: &Raw<'_>,
        tasks: &mut Tasks,
        journal: &mut Journal,
    ) {
        let layout = match self.request.mode {
            Mode::ProcessCounting => switch_leader(&self.plan.settings).layout(),
            _ => self.plan.settings.layout(),
        };
        let Some(sample) = &layout.sample(raw) else { return };
        let labels = tasks.labels.as_mut().map_or(Vec::new(), |labels| labels.take(cpu, sample));
        let (settings, pmc) = (&self.plan.settings, self.pmc(Some(cpu)));
        if !settings.features.follows_threads_alone
            && settings.follow == Follow::Threads
            && !self.pids.contains(&sample.pid)
        {
            return;
        }
        if self.request.mode == Mode::ProcessCounting {
            let Some(member) = sample.counts.iter().nth(1) else { return };
            let value = self.switches.since_last(sample.tid, cpu, member.value);
            let count = pmclog_format::Count::new(pmc, sample.pid, sample.tid, value);
            return journal.record(time, Body::ContextSwitch(count));
        }
        let period = sample.period.filter(|_| !settings.source.is_timer()).unwrap_or(0);
        let with_user_callers = self.request.toggles.user_call_chains;
        let (frames, word) =
            self.stacks.build(sample, settings, with_user_callers, &tasks.spaces, period);
        journal.note_sample(time, (sample.pid, sample.tid), period, labels);
        let (is_user_mode, frames) = match sample.mode == perf_format::Mode::Guest {
            true => (true, &[GUEST_ADDRESS][..]),
            false => (sample.is_user_mode(), &frames[..]),
        };
        let chain = CallChain::new(sample.pid, sample.tid, pmc, cpu as u16, is_user_mode, frames);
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
    pub fn log_exits(
        &mut self,
        until: u64,
        clocks: &Clocks,
        journal: &mut Journal,
    ) -> io::Result<()> {
        if !self.exits.has_due(until, &self.pids) {
            return Ok(());
        }
        self.read(&clocks.read()?)?;
        let pmc = self.pmc(None);
        for (pid, time, value) in self.exits.take(until, &self.pids, &self.totals.whole()) {
            journal.record(time, Body::ProcessExit(pmclog_format::Count::new(pmc, pid, 0, value)));
        }
        Ok(())
    }

    fn read(&mut self, times: &Times) -> io::Result<()> {
        let readings = self.counters.iter().map(|opened| opened.counter.read());
        self.totals.update(&readings.collect::<io::Result<Vec<_>>>()?, times);
        Ok(())
    }

    /// At the end: logs the time for which the log lacks records because the event had no hardware
    /// counter, and returns what the user should know of it.
    pub fn log_multiplexing(
        &mut self,
        time: u64,
        times: &Times,
        journal: &mut Journal,
    ) -> io::Result<Option<String>> {
        self.read(times)?;
        let members = self.switch_groups.iter().map(|(_, _, member)| member.read());
        self.switch_totals.update(&members.collect::<io::Result<Vec<_>>>()?, times);
        let (missed, warning) =
            multiplexing::report(&self.plan, &self.totals.whole(), &self.switch_totals.whole());
        journal.loss(time, LossCause::Multiplexed, missed, None);
        Ok(warning)
    }

    pub fn counts(&mut self, times: &Times) -> io::Result<Vec<Count>> {
        if self.request.mode.is_sampling() {
            return Ok(Vec::new());
        }
        self.read(times)?;
        let counts = self.totals.by_cpu().into_iter().map(|(cpu, sum)| Count {
            request: self.index,
            name: self.plan.name.clone(),
            cpu,
            bits: 64,
            total: if self.is_read_once { sum.estimate() } else { sum.total() },
            coverage: sum.coverage(),
            is_user_only: self.plan.is_user_only(),
            unit: self.plan.parts[0].unit.clone(),
        });
        Ok(counts.collect())
    }
}
