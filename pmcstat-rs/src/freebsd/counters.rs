//! The counters of a run: allocated, attached, started, and stopped so that no tail is lost.

use std::rc::Rc;
use std::time::{Duration, Instant};

use kmod_shim::freebsd::System;
use kmod_shim::hwpmc::{Allocation, Errno, Hwpmc, Pmc};
use pmclog_format::extension::{EventInfo, LossCause};
use pmclog_format::{Format, Mode, PmcId, Version};

use super::events::{Catalogue, Plan};
use super::pipe::LogPipe;
use super::transcript::Transcript;
use super::{errors, number};
use crate::backend::{Count, Counters, Targets, chosen_cpus, native_format};
use crate::cli::{Options, Request};
use crate::failure::{Result, Status, Warnings};
use crate::log::Journal;

/// A flush visits every CPU. But until it, files may be deleted and processes may exit unseen.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
/// The close record is dropped if no buffer is free, so silence for this long is the end too.
const PATIENCE: Duration = Duration::from_millis(500);
const ATTACH_ATTEMPTS: usize = 20;

struct Counter {
    pmc: Pmc,
    mode: Mode,
    count: Count,
    last_value: u64,
}

pub struct HwpmcCounters {
    system: Rc<dyn System>,
    hwpmc: Hwpmc,
    format: Format,
    counters: Vec<Counter>,
    log: Option<(LogPipe, Transcript)>,
    losses: [u64; 3],
    next_flush: Instant,
    has_stopped: bool,
}

impl HwpmcCounters {
    pub fn open(
        system: Rc<dyn System>,
        options: &Options,
        targets: &Targets,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let hwpmc = system.hwpmc().map_err(errors::connecting)?;
        let format = native_format(Version(hwpmc.version()))?;
        let cpus: Vec<_> = (0..hwpmc.cpu_limit())
            .filter(|&cpu| hwpmc.rows(cpu).err() != Some(Errno::ENXIO))
            .collect();
        let catalogue = Catalogue::new(&*system, &hwpmc)?;
        let plan = |request| catalogue.plan(request, options.frequency, warnings);
        let plans: Vec<_> = options.requests.iter().map(plan).collect();
        // Allocations and attachments are logged only if the log is there first.
        let pipe = options.logs().then(|| LogPipe::open(&hwpmc, format)).transpose()?;
        let names_threads =
            options.requests.iter().all(|request| request.mode != Mode::SystemSampling);
        let log = pipe.map(|pipe| {
            (pipe, Transcript::new(system.clone(), format, cpus.clone(), names_threads))
        });
        let (counters, next_flush) = (Vec::new(), Instant::now());
        let mut own = Self {
            system,
            hwpmc,
            format,
            counters,
            log,
            losses: [0; 3],
            next_flush,
            has_stopped: false,
        };
        for (index, (request, plan)) in options.requests.iter().zip(plans).enumerate() {
            match plan.and_then(|plan| own.allocate((index, request), &plan, &cpus, warnings)) {
                Err(_) if request.is_optional => {}
                outcome => outcome?,
            }
        }
        for counter in own.counters.iter().filter(|counter| !counter.mode.is_system()) {
            own.attach(counter.pmc, &options.requests[counter.count.request], targets)?;
        }
        own.losses = own.read_losses()?;
        Ok(own)
    }

    fn allocate(
        &mut self,
        (index, request): (usize, &Request),
        plan: &Plan,
        online: &[u32],
        warnings: &mut Warnings,
    ) -> Result<()> {
        let mode = request.mode;
        let cpus = match mode.is_system() {
            true => chosen_cpus(request, online, warnings)?.into_iter().map(Some).collect(),
            false => vec![None],
        };
        let is_user_only = request.spec.user && !request.spec.kernel;
        let mut encodings = &plan.encodings[..];
        for (position, cpu) in cpus.into_iter().enumerate() {
            let pmc = loop {
                let (encoding, flags) = (encodings[0], request.flags().0);
                match self.hwpmc.allocate(&Allocation {
                    encoding,
                    mode: mode as u32,
                    flags,
                    cpu,
                    period: plan.period,
                }) {
                    Ok(pmc) => break pmc,
                    // All CPUs must have the same kind, or they would be logged as different events.
                    Err(Errno::EINVAL) if encodings.len() > 1 && position == 0 => {
                        encodings = &encodings[1..]
                    }
                    Err(errno) => {
                        return Err(errors::allocating(
                            errno,
                            request,
                            encoding.class(),
                            &*self.system,
                            &self.hwpmc,
                        ));
                    }
                }
            };

            if let Some((_, transcript)) = &mut self.log {
                let mut info = EventInfo::default();
                (info.pmc, info.user_only) = (PmcId(pmc.0), is_user_only);
                (info.name, info.requested) = (plan.name.clone(), plan.requested.clone());
                transcript.name_event(info);
            }
            let bits = self.hwpmc.width(encodings[0].class()).unwrap_or(64).clamp(1, 64);
            let count = Count {
                request: index,
                name: plan.name.clone(),
                cpu,
                bits,
                total: 0,
                coverage: 1.0,
                is_user_only,
                unit: Default::default(),
            };
            self.counters.push(Counter { pmc, mode, count, last_value: 0 });
        }
        Ok(())
    }

    fn attach(&self, pmc: Pmc, request: &Request, targets: &Targets) -> Result<()> {
        if request.toggles.descendants && request.mode.is_sampling() {
            self.refuse_ancestors(&targets.attached)?;
        }
        let mut has_target = false;
        for pid in targets.command.into_iter().chain(targets.attached.iter().copied()) {
            let mut outcome = self.hwpmc.attach(pmc, pid);
            // A process is busy while it execs.
            for _ in 1..ATTACH_ATTEMPTS {
                if outcome == Err(Errno::EBUSY) {
                    std::thread::sleep(Duration::from_millis(5));
                    outcome = self.hwpmc.attach(pmc, pid);
                }
            }
            match outcome {
                Ok(()) | Err(Errno::EEXIST) => has_target = true,
                Err(Errno::ESRCH) => {}
                Err(errno) => return Err(errors::attaching(errno, pid)),
            }
        }
        // Started without a target, it would attach itself to this process.
        if has_target {
            Ok(())
        } else {
            Err(Status::Data.because("the target processes have exited"))
        }
    }

    /// A sampling counter that gets attached to its owner logs nothing, for any target.
    fn refuse_ancestors(&self, attached: &[i32]) -> Result<()> {
        let parent = |pid: &i32| {
            Some(self.system.threads(*pid).first()?.parent).filter(|parent| parent != pid)
        };
        let mut line = std::iter::successors(Some(std::process::id().cast_signed()), parent);
        line.find(|pid| attached.contains(pid)).map_or(Ok(()), |pid| {
            Err(Status::System.because(format!(
                "-d would attach to pmcstat-rs itself, a descendant of process {pid}, and hwpmc would then \
                 log nothing; start it from elsewhere, or use -S"
            )))
        })
    }

    fn read_losses(&self) -> Result<[u64; 3]> {
        let losses = self.hwpmc.losses().map_err(errors::doing("read the driver's statistics"))?;
        let late = number(&*self.system, "kern.hwpmc.stats.overwrites").unwrap_or(0);
        Ok([losses.ring_full.into(), losses.buffers_full.into(), late])
    }

    fn log_losses(&mut self, journal: &mut Journal) -> Result<()> {
        let Some((_, transcript)) = self.log.as_ref().filter(|log| log.1.has_started()) else {
            return Ok(());
        };
        let (causes, now) = (
            [LossCause::RingFull, LossCause::BufferFull, LossCause::UserStackLate],
            self.read_losses()?,
        );
        for ((cause, before), now) in causes.into_iter().zip(self.losses).zip(now) {
            journal.loss(transcript.time(), cause, (now.wrapping_sub(before) as u32).into(), None);
        }
        self.losses = now;
        Ok(())
    }

    fn read_counts(&mut self) -> Result<()> {
        for counter in self
            .counters
            .iter_mut()
            .filter(|counter| !counter.mode.is_sampling() && !self.has_stopped)
        {
            let value = self.hwpmc.read(counter.pmc).map_err(errors::doing("read a counter"))?;
            let gained = value.wrapping_sub(std::mem::replace(&mut counter.last_value, value));
            let count = &mut counter.count;
            count.total = match counter.mode.is_system() {
                true => count.total + (gained & u64::MAX >> (64 - count.bits)),
                false => count.total.max(value),
            };
        }
        Ok(())
    }

    fn flush(&mut self, journal: &mut Journal) -> Result<()> {
        let Some((pipe, transcript)) = &mut self.log else { return Ok(()) };
        self.hwpmc.flush_log().map_err(errors::doing("flush the log"))?;
        transcript.receive(pipe, Duration::ZERO, journal).map(drop)
    }
}

impl Counters for HwpmcCounters {
    fn format(&self) -> Format {
        self.format
    }

    fn start(&mut self, _: &mut Journal) -> Result<()> {
        // The time stamp counter has been running since the boot.
        self.read_counts()?;
        self.counters.iter_mut().for_each(|counter| counter.count.total = 0);
        for counter in &self.counters {
            self.hwpmc.start(counter.pmc).map_err(|errno| match errno {
                Errno::ESRCH => Status::Data.because("the target processes have exited"),
                _ => errors::doing("start a counter")(errno),
            })?;
        }
        Ok(())
    }

    fn collect(&mut self, timeout: Duration, journal: &mut Journal) -> Result<()> {
        if Instant::now() >= self.next_flush {
            self.next_flush = Instant::now() + FLUSH_INTERVAL;
            // A narrow counter must be read before it has wrapped twice.
            if self.counters.iter().any(|counter| counter.count.bits < 48) {
                self.read_counts()?;
            }
            // Without a free buffer there is no mark, and the next one serves.
            match self.log.as_ref().map(|_| self.hwpmc.write_log(0)) {
                Some(Err(errno)) if errno != Errno::ENOMEM => {
                    return Err(errors::doing("mark the log")(errno));
                }
                _ => self.flush(journal).and_then(|()| self.log_losses(journal))?,
            }
        }
        match &mut self.log {
            Some((pipe, transcript)) => drop(transcript.receive(pipe, timeout, journal)?),
            None => kmod_shim::os::sleep_until_signal(timeout),
        }
        Ok(())
    }

    fn counts(&mut self) -> Result<Vec<Count>> {
        self.read_counts()?;
        let counting = self.counters.iter().filter(|counter| !counter.mode.is_sampling());
        Ok(counting.map(|counter| counter.count.clone()).collect())
    }

    fn is_running(&self, pid: i32) -> bool {
        !self.system.threads(pid).is_empty()
    }

    fn stop(&mut self, journal: &mut Journal) -> Result<()> {
        // Only a flush empties the rings, and only while their counters run.
        let flushed = self.flush(journal);
        // A counter whose last target has exited has stopped by itself.
        self.counters.iter().for_each(|counter| _ = self.hwpmc.stop(counter.pmc));
        let read = self.read_counts();
        self.has_stopped = true;
        self.counters.iter().for_each(|counter| _ = self.hwpmc.release(counter.pmc));
        // Closing refuses all later records, so every buffer is queued before it.
        let flushed = flushed.and(self.flush(journal));
        let Some((pipe, transcript)) = &mut self.log else { return read };
        let mut received = Ok(self.hwpmc.close_log().is_ok());
        while matches!(received, Ok(true)) && !transcript.is_closed() {
            received = transcript.receive(pipe, PATIENCE, journal);
        }
        pipe.close(&self.hwpmc);
        while received.is_ok() && matches!(transcript.receive(pipe, PATIENCE, journal), Ok(true)) {}
        transcript.finish(journal);
        flushed.and(read).and(received).and(self.log_losses(journal))
    }
}
