//! One run: hwpmc's counters and DTrace's timers, started together and stopped so that no tail is
//! lost.

use std::rc::Rc;
use std::time::{Duration, Instant};

use kmod_shim::freebsd::System;
use kmod_shim::hwpmc::{Class, Errno, Hwpmc};
use pmclog_format::extension::LossCause;
use pmclog_format::{Format, Mode, PmcId, Version};

use super::counters::HwpmcCounters;
use super::dtrace::Timers;
use super::events::Catalogue;
use super::pipe::LogPipe;
use super::plan::{Plan, Planner};
use super::transcript::Transcript;
use super::{errors, number, stamps_per_second, text};
use crate::backend::{Count, Counters, Targets, native_format};
use crate::cli::{Options, Request};
use crate::failure::{Result, Warnings};
use crate::log::Journal;
use crate::rotation::Clock;

/// Until a flush, files may be deleted and processes may exit unseen.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// But hwpmc's flush takes each CPU from its thread in turn, and holds up every exit meanwhile.
const INTERVAL_FOR_A_CPU: Duration = Duration::from_millis(10);
/// Changes of labels are remembered for three seconds, and a sample may wait two for its callers.
const LONGEST_INTERVAL_FOR_LABELS: Duration = Duration::from_millis(400);
/// The close record is dropped if no buffer is free, so silence for this long is the end too.
const PATIENCE: Duration = Duration::from_millis(500);
const CATCH_UP_ATTEMPTS: usize = 3;

pub struct Session {
    system: Rc<dyn System>,
    format: Format,
    stamps_per_second: u64,
    counters: Option<HwpmcCounters>,
    pipe: Option<LogPipe>,
    timers: Option<Timers>,
    transcript: Option<Transcript>,
    samples_itself: bool,
    reads_names: bool,
    shows_names: bool,
    /// The driver's counts of full rings, full buffers and late user stacks, as last logged.
    losses: [u64; 3],
    flushes: Schedule,
    polls: Schedule,
}

struct Schedule {
    interval: Duration,
    next: Instant,
}

impl Schedule {
    fn every(interval: Duration) -> Self {
        Self { interval, next: Instant::now() + interval }
    }

    fn is_due(&mut self) -> bool {
        let is_due = Instant::now() >= self.next;
        if is_due {
            *self = Self::every(self.interval);
        }
        is_due
    }
}

impl Session {
    pub fn open(
        system: Rc<dyn System>,
        options: &Options,
        targets: &Targets,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let hwpmc = match system.hwpmc() {
            Err(Errno::ENOENT) => None,
            outcome => Some(outcome.map_err(errors::connecting)?),
        };
        let version = hwpmc.as_ref().map_or(Version::MAJOR_10, |hwpmc| Version(hwpmc.version()));
        let (format, cpus) = (native_format(version)?, online_cpus(&*system, hwpmc.as_ref()));
        let catalogue = hwpmc.as_ref().map(|hwpmc| Catalogue::new(&*system, hwpmc)).transpose()?;
        let planner =
            Planner { system: &*system, options, catalogue, cpu_count: cpus.len() as u64 };
        let (timers, plans) = choose(&planner, &system, (targets, &cpus), warnings)?;

        let logging = || plans.iter().map(|plan| &options.requests[plan.0]).filter(|r| r.logs());
        let hwpmc_samples_all = logging().any(|request| request.mode == Mode::SystemSampling);
        let hwpmc_logs = logging().next().is_some();
        // Allocations and attachments are logged only if the log is there first.
        let pipe = hwpmc.as_ref().filter(|_| hwpmc_logs).map(|hwpmc| LogPipe::open(hwpmc, format));
        let pipe = pipe.transpose()?;
        let mut transcript = options.logs().then(|| {
            Transcript::new(system.clone(), format, cpus.clone(), hwpmc_samples_all || !hwpmc_logs)
        });
        transcript.iter_mut().for_each(|transcript| transcript.has_waits = options.off_cpu);
        let mut counters = hwpmc.map(|hwpmc| HwpmcCounters::new(system.clone(), hwpmc));
        if let Some(counters) = &mut counters {
            allocate(counters, plans, (&options.requests, &cpus), warnings)?;
            counters.attach(&options.requests, targets)?;
        }
        if let (Some(counters), Some(transcript), true) = (&counters, &mut transcript, hwpmc_logs) {
            for counter in &counters.all {
                transcript.name_event(counter.info.clone());
                if let Some(second) = counter.second {
                    transcript.user_callers.pair(PmcId(counter.pmc.0), PmcId(second.0));
                } else if counter.mode.is_sampling() {
                    transcript.user_callers.has_unpaired = true;
                }
            }
            let is_watched = |pid| {
                hwpmc_samples_all
                    || targets.command == Some(pid)
                    || targets.attached.iter().chain(&targets.descendants).any(|&own| own == pid)
            };
            transcript.code.roots.watch(&*system, is_watched);
        }

        let mut interval = SHORTEST_INTERVAL.max(INTERVAL_FOR_A_CPU * cpus.len() as u32);
        if options.analyses.top {
            interval = interval.min(options.interval().max(SHORTEST_INTERVAL));
        }
        if options.reads_labels() {
            interval = interval.min(LONGEST_INTERVAL_FOR_LABELS);
        }
        Ok(Self {
            stamps_per_second: stamps_per_second(&*system),
            system,
            format,
            counters,
            pipe,
            timers,
            transcript,
            samples_itself: options.requests.iter().any(|r| r.mode == Mode::SystemSampling),
            reads_names: !options.no_symbols,
            shows_names: options.analyses.top,
            losses: [0; 3],
            flushes: Schedule::every(interval),
            polls: Schedule::every(SHORTEST_INTERVAL),
        })
    }

    /// The driver, if it writes a log.
    fn logger(&self) -> Option<&Hwpmc> {
        self.pipe.as_ref().and(self.counters.as_ref()).map(|counters| &counters.hwpmc)
    }

    /// Takes what hwpmc sends within `timeout`. False if it sends nothing.
    fn receive(&mut self, timeout: Duration, journal: &mut Journal) -> Result<bool> {
        let (Some(pipe), Some(transcript)) = (&mut self.pipe, &mut self.transcript) else {
            return Ok(false);
        };
        Ok(pipe.take(timeout)?.map(|bytes| transcript.receive(bytes, journal)).is_some())
    }

    fn poll_timers(&mut self, journal: &mut Journal) -> Result<()> {
        let (Some(timers), Some(transcript)) = (&mut self.timers, &mut self.transcript) else {
            return Ok(());
        };
        let stamp = self.system.stamp();
        timers.collect(transcript, journal)?;
        if self.pipe.is_none() {
            transcript.mark(stamp, journal);
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.logger().map_or(Ok(()), Hwpmc::flush_log).map_err(errors::doing("flush the log"))
    }

    fn mark_and_flush(&mut self, journal: &mut Journal) -> Result<()> {
        self.poll_timers(journal)?;
        match self.logger().map(|hwpmc| hwpmc.write_log(0)) {
            // Without a free buffer there is no mark, and the next one serves.
            Some(Err(errno)) if errno != Errno::ENOMEM => Err(errors::doing("mark the log")(errno)),
            _ => self.flush(),
        }
    }

    /// Opens the files of all running code before the recording begins, so as to stay out of it.
    fn settle(&mut self, journal: &mut Journal) -> Result<()> {
        self.catch_up(journal)?;
        if let Some(transcript) = self.transcript.as_ref().filter(|_| self.reads_names) {
            journal.load_names(&transcript.code.images_that_the_recorder_runs());
        }
        if !self.shows_names {
            journal.put_off_names();
        }
        self.catch_up(journal)
    }

    /// Takes all that has happened so far.
    fn catch_up(&mut self, journal: &mut Journal) -> Result<()> {
        let now = self.system.stamp();
        let is_behind = |own: &Self| own.transcript.as_ref().is_some_and(|own| own.horizon < now);
        // It takes two marks, and any may be lost for want of a buffer.
        for _ in 0..CATCH_UP_ATTEMPTS {
            self.mark_and_flush(journal)?;
            self.mark_and_flush(journal)?;
            let end = Instant::now() + PATIENCE;
            while is_behind(self) && Instant::now() < end && self.receive(PATIENCE, journal)? {}
            if !is_behind(self) {
                break;
            }
        }
        Ok(())
    }

    fn read_losses(&self) -> Result<[u64; 3]> {
        let Some(hwpmc) = self.logger() else { return Ok([0; 3]) };
        let losses = hwpmc.losses().map_err(errors::doing("read the driver's statistics"))?;
        let late = number(&*self.system, "kern.hwpmc.stats.overwrites").unwrap_or(0);
        Ok([losses.ring_full.into(), losses.buffers_full.into(), late])
    }

    fn log_losses(&mut self, is_last: bool, journal: &mut Journal) -> Result<()> {
        let now = self.read_losses()?;
        let Some(transcript) = self.transcript.as_mut().filter(|own| own.time > 0) else {
            return Ok(());
        };
        let before = std::mem::replace(&mut self.losses, now);
        let since = |at: usize| u64::from(now[at].wrapping_sub(before[at]) as u32);
        let late = transcript.user_callers.losses(since(2), is_last);
        journal.loss(transcript.time, LossCause::RingFull, since(0), None);
        journal.loss(transcript.time, LossCause::BufferFull, since(1), None);
        journal.loss(transcript.time, LossCause::UserStackLate, late, None);
        Ok(())
    }

    fn close_log(&mut self, journal: &mut Journal) -> Result<()> {
        let mut received = Ok(self.logger().is_some_and(|hwpmc| hwpmc.close_log().is_ok()));
        while matches!(received, Ok(true))
            && self.transcript.as_ref().is_some_and(|own| !own.is_closed)
        {
            received = self.receive(PATIENCE, journal);
        }
        if let (Some(pipe), Some(counters)) = (&mut self.pipe, &self.counters) {
            pipe.close(&counters.hwpmc);
        }
        received?;
        while self.receive(PATIENCE, journal)? {}
        Ok(())
    }
}

fn online_cpus(system: &dyn System, hwpmc: Option<&Hwpmc>) -> Vec<u32> {
    match hwpmc {
        Some(hwpmc) => (0..hwpmc.cpu_limit())
            .filter(|&cpu| hwpmc.rows(cpu).err() != Some(Errno::ENXIO))
            .collect(),
        None => (0..number(system, "hw.ncpu").unwrap_or(1) as u32).collect(),
    }
}

/// For hwpmc, with the positions of their requests.
type Plans = Vec<(usize, Plan)>;

/// Gives DTrace the timers, if it runs, and hwpmc the rest.
fn choose(
    planner: &Planner<'_>,
    system: &Rc<dyn System>,
    (targets, cpus): (&Targets, &[u32]),
    warnings: &mut Warnings,
) -> Result<(Option<Timers>, Plans)> {
    let (requests, mut about_timers) = (&planner.options.requests, Warnings::default());
    let wanted = requests.iter().filter(|request| planner.wants_timer(request));
    let wanted: Vec<_> = wanted.map(|request| planner.timer(request, &mut about_timers)).collect();
    let (mut timers, mut refusal) = (None, None);
    if !wanted.is_empty() {
        let place = (targets, cpus, planner.options.buffer_size);
        match Timers::compile(system.clone(), wanted, place, &mut about_timers)? {
            Ok(compiled) => {
                about_timers.take().into_iter().for_each(|warning| warnings.add(warning));
                timers = Some(compiled);
            }
            Err(reason) if planner.options.off_cpu => return Err(errors::no_waits(&reason)),
            Err(reason) => refusal = Some(reason),
        }
    }
    let mut plans = Vec::new();
    for (index, request) in requests.iter().enumerate() {
        let refusal = refusal.as_ref().filter(|_| planner.wants_timer(request));
        if planner.wants_timer(request) && timers.is_some() {
            continue;
        }
        let catalogue = planner.catalogue.as_ref().ok_or_else(|| errors::unloaded(refusal))?;
        match planner.counter(catalogue, request, refusal, warnings) {
            Err(_) if request.is_optional => {}
            outcome => plans.push((index, outcome?)),
        }
    }
    Ok((timers, plans))
}

fn allocate(
    counters: &mut HwpmcCounters,
    plans: Plans,
    (requests, cpus): (&[Request], &[u32]),
    warnings: &mut Warnings,
) -> Result<()> {
    for (index, plan) in &plans {
        match counters.allocate((*index, &requests[*index]), plan, cpus, warnings) {
            Err(_) if requests[*index].is_optional => {}
            outcome => outcome?,
        }
    }
    // These get only what the user's own events have left.
    for (index, plan) in &plans {
        if plan.second_period.is_some_and(|period| !counters.allocate_seconds(*index, plan, period))
        {
            warnings.add(format!(
                "no second counter is free for {}, so its samples in the kernel lack user callers",
                plan.name
            ));
        }
    }
    Ok(())
}

impl Counters for Session {
    fn format(&self) -> Format {
        self.format
    }

    fn clock(&self) -> Clock {
        // A sample waits for two marks, and perhaps for its callers.
        let lag = 3 * self.flushes.interval + Duration::from_secs(2);
        Clock { now: self.system.stamp(), per_second: self.stamps_per_second, lag }
    }

    fn start(&mut self, journal: &mut Journal) -> Result<()> {
        // The mappings of all processes come in one burst, and any that are lost matter later.
        let [_, full_buffers, _] = self.read_losses()?;
        if let Some(counters) = &mut self.counters {
            counters.start(Mode::is_sampling)?;
        }
        if self.pipe.is_some() {
            // The first record of the log must be hwpmc's.
            self.flush()?;
            while self.transcript.as_ref().is_some_and(|transcript| transcript.time == 0)
                && self.receive(PATIENCE, journal)?
            {}
        }
        if let (Some(timers), Some(transcript)) = (&mut self.timers, &mut self.transcript) {
            if self.pipe.is_none() {
                transcript.begin_alone(journal);
            }
            timers.start(self.format, transcript, journal)?;
        }
        if self.samples_itself {
            self.settle(journal)?;
        }
        self.losses = self.read_losses()?;
        self.losses[1] = full_buffers;
        if let Some(transcript) = &mut self.transcript {
            transcript.beginning = self.system.stamp();
        }
        self.timers.iter().for_each(Timers::begin_waits);
        self.counters.as_mut().map_or(Ok(()), |counters| counters.start(|mode| !mode.is_sampling()))
    }

    fn collect(&mut self, timeout: Duration, journal: &mut Journal) -> Result<()> {
        let is_poll_due = self.polls.is_due();
        if self.pipe.is_some() && self.flushes.is_due() {
            self.mark_and_flush(journal)?;
            self.log_losses(false, journal)?;
        } else if is_poll_due {
            self.poll_timers(journal)?;
        }
        if let Some(counters) = &mut self.counters
            && is_poll_due
            && counters.has_narrow_counter()
        {
            counters.read_counts()?;
        }
        match self.pipe {
            Some(_) => drop(self.receive(timeout, journal)?),
            None => kmod_shim::os::sleep_until_signal(timeout),
        }
        Ok(())
    }

    fn counts(&mut self) -> Result<Vec<Count>> {
        let Some(counters) = &mut self.counters else { return Ok(Vec::new()) };
        counters.read_counts()?;
        let counting = counters.all.iter().filter(|counter| !counter.mode.is_sampling());
        Ok(counting.map(|counter| counter.count.clone()).collect())
    }

    fn is_running(&self, pid: i32) -> bool {
        !self.system.threads(pid).is_empty()
    }

    /// Only some events can be tried beforehand.
    fn warnings(&self) -> Vec<String> {
        let is_virtual = text(&*self.system, "kern.vm_guest").is_some_and(|kind| kind != "none");
        let counters = self.counters.iter().flat_map(|counters| &counters.all);
        let hardware: Vec<_> = counters.filter(|own| own.class != Class::SOFT).collect();
        let has_counted = |counter: &&super::counters::Counter| {
            counter.count.total > 0
                || self
                    .transcript
                    .as_ref()
                    .is_some_and(|own| own.sampled.contains(&counter.info.pmc))
        };
        let events = hardware.chunk_by(|a, b| a.count.request == b.count.request);
        let silent = events.filter(|counters| is_virtual && !counters.iter().any(has_counted));
        let names: Vec<_> = silent.map(|counters| &*counters[0].count.name).collect();
        Vec::from_iter((!names.is_empty()).then(|| {
            format!(
                "nothing was seen of {}; a virtual machine may offer counters that never count, \
                 and cpu-clock needs none",
                names.join(", ")
            )
        }))
    }

    fn stop(&mut self, journal: &mut Journal) -> Result<()> {
        let timers = self.timers.as_mut().zip(self.transcript.as_mut());
        let timers_stopped =
            timers.map_or(Ok(()), |(own, transcript)| own.stop(transcript, journal));
        // Only a flush empties the rings, and only while their counters run.
        let flushed = self.flush();
        let stopped = self.counters.as_mut().map_or(Ok(()), HwpmcCounters::stop);
        // Closing refuses all later records, so every buffer is queued before it.
        let flushed = flushed.and(self.flush());
        let polled = timers_stopped.and(self.poll_timers(journal));
        let closed = self.close_log(journal);
        if let Some(transcript) = &mut self.transcript {
            transcript.finish(journal);
        }
        self.timers = None;
        flushed.and(stopped).and(polled).and(closed).and(self.log_losses(true, journal))
    }
}
