//! Samples by DTrace's profile provider, where hwpmc has no counter to sample by, and records waits
//! by its sched provider.

mod absences;
mod memory;
mod records;
mod script;
mod stacks;
mod waits;

use std::rc::Rc;

use kmod_shim::freebsd::{Refusal, System, Tracer};
use pmclog_format::extension::{EventInfo, LossCause};
use pmclog_format::{EventCode, Format, PmcFlags, PmcId};
use records::Translator;
use waits::{LOOKS_AT_ONCE, phase};

use super::errors;
use super::transcript::Transcript;
use crate::backend::{Targets, chosen_cpus};
use crate::cli::Request;
use crate::failure::{Result, Status, Warnings};
use crate::log::Journal;

/// The class of software events, and a row and a code beyond those of hwpmc's own.
const CLASS: u8 = 0x0f;
const FIRST_ROW: usize = 0xc0;
const FIRST_CODE: usize = 0x2_0f00;
/// Each has a bit in a word of the script's.
const MAX_TIMERS: usize = 32;
/// The kernel keeps two buffers for each CPU, and a sample takes about half a KiB.
const ALL_BUFFERS: u64 = 128 << 20;
const BUFFER_SIZES: [u64; 2] = [512 << 10, 8 << 20];

/// A request as DTrace will have it.
pub struct Timer {
    pub request: Request,
    /// In nanoseconds.
    pub period: u64,
    pub frequency: u64,
    pub has_user_callers: bool,
    /// Whether the waits of its threads are recorded.
    pub has_waits: bool,
}

pub struct Timers {
    system: Rc<dyn System>,
    tracer: Box<dyn Tracer>,
    /// With the CPUs of each that is system-wide.
    timers: Vec<(Timer, Vec<u32>)>,
    /// The processes that were running at the start; `None` for all.
    pids: Option<Vec<i32>>,
    translator: Translator,
}

pub fn is_usable(system: &dyn System) -> bool {
    system.dtrace("BEGIN { }", &[]).is_ok()
}

impl Timers {
    /// `buffer_size` is the user's. The inner error is DTrace's own, after which hwpmc may serve.
    pub fn compile(
        system: Rc<dyn System>,
        timers: Vec<Timer>,
        (targets, online, buffer_size): (&Targets, &[u32], Option<u64>),
        warnings: &mut Warnings,
    ) -> Result<Result<Self, Refusal>> {
        if timers.len() > MAX_TIMERS {
            return Err(Status::Usage.because(format!("give at most {MAX_TIMERS} timers")));
        }
        let [least, most] = BUFFER_SIZES;
        let size =
            buffer_size.unwrap_or((ALL_BUFFERS / online.len().max(1) as u64).clamp(least, most));
        // A watched thread has up to seven variables, of about 100 bytes each.
        let variables = if timers.iter().any(|timer| timer.has_waits) { "64m" } else { "1m" };
        let options = [
            ("bufsize", size.to_string()),
            ("strsize", "1024".into()),
            ("cleanrate", "10hz".into()),
            ("dynvarsize", variables.into()),
        ];
        let program = script::program(&timers, targets, &*system);
        let tracer = match system.dtrace(&program, &options) {
            Ok(tracer) => tracer,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let running = timers.iter().flat_map(|timer| targets.running(&timer.request));
        let pids = timers.iter().all(|timer| !timer.request.mode.is_system());
        let pids = pids.then(|| running.chain(targets.command).collect());
        let with_cpus = |timer: Timer| match timer.request.mode.is_system() {
            true => chosen_cpus(&timer.request, online, warnings).map(|cpus| (timer, cpus)),
            false => Ok((timer, Vec::new())),
        };
        let timers = timers.into_iter().map(with_cpus).collect::<Result<_>>()?;
        Ok(Ok(Self { translator: Translator::new(system.clone()), system, tracer, timers, pids }))
    }

    pub fn start(
        &mut self,
        format: Format,
        transcript: &mut Transcript,
        journal: &mut Journal,
    ) -> Result<()> {
        for (index, (timer, cpus)) in self.timers.iter().enumerate() {
            let (request, row) = (&timer.request, (FIRST_ROW + index) as u8);
            let mut flags = request.flags();
            if timer.has_user_callers {
                flags = flags | PmcFlags::USER_CALL_CHAIN;
            }
            let cpus = cpus.iter().copied().map(Some).chain(cpus.is_empty().then_some(None));
            for cpu in cpus {
                let info =
                    describe(timer, PmcId::new(format.version, cpu, request.mode, CLASS, row));
                self.translator.add_counter((index, cpu), info.pmc);
                let code = EventCode((FIRST_CODE + index) as u32);
                journal.counter(self.system.stamp(), (code, flags), info);
            }
        }
        self.tracer.start().map_err(errors::tracing)?;
        self.translator.describe_running_code(self.pids.as_deref(), transcript);
        Ok(())
    }

    pub fn collect(&mut self, transcript: &mut Transcript, journal: &mut Journal) -> Result<()> {
        self.tracer.tell_time();
        let drops = self.tracer.take(&mut |firing| self.translator.take(firing));
        self.translator.pass_on(transcript);
        let drops = drops.map_err(errors::tracing)?;
        let faults = std::mem::take(&mut self.translator.faults);
        if transcript.beginning != u64::MAX {
            journal.loss(transcript.time, LossCause::DtraceBufferFull, drops.buffer_full, None);
            journal.loss(transcript.time, LossCause::Other, drops.variables_full + faults, None);
        }
        Ok(())
    }

    fn has_waits(&self) -> bool {
        self.timers.iter().any(|(timer, _)| timer.has_waits)
    }

    /// Begins to time the threads that are there. The program finds new ones itself.
    pub fn begin_waits(&self) {
        if self.has_waits() {
            self.tracer.tell_phase(phase::START);
            self.system.processes().iter().for_each(|task| drop(self.system.threads(task.pid)));
        }
    }

    /// Records the threads that still wait, and empties the buffers before they can fill.
    fn end_waits(&mut self, transcript: &mut Transcript, journal: &mut Journal) -> Result<()> {
        let mut looks = 0;
        for task in self.system.processes() {
            let mut done = 0;
            loop {
                self.tracer.tell_phase(phase::END);
                let left = self.system.threads(task.pid).len().saturating_sub(done);
                (done, looks) = (done + LOOKS_AT_ONCE, looks + left.min(LOOKS_AT_ONCE));
                if looks >= LOOKS_AT_ONCE {
                    looks = 0;
                    self.collect(transcript, journal)?;
                }
                if left <= LOOKS_AT_ONCE {
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn stop(&mut self, transcript: &mut Transcript, journal: &mut Journal) -> Result<()> {
        if self.has_waits() {
            self.collect(transcript, journal)?;
            self.end_waits(transcript, journal)?;
        }
        self.tracer.stop().map_err(errors::tracing)?;
        self.collect(transcript, journal)
    }
}

fn describe(timer: &Timer, pmc: PmcId) -> EventInfo {
    let spec = &timer.request.spec;
    let is_timer = spec.common().is_some_and(|event| event.soft.is_some());
    let mut info = EventInfo::default();
    info.pmc = pmc;
    info.name = if is_timer { spec.name.clone() } else { "cpu-clock".into() };
    info.requested = (!is_timer).then(|| spec.name.clone());
    info.period = timer.period;
    info.frequency = timer.frequency;
    info.user_only = spec.user && !spec.kernel;
    info.sampler = "DTrace".into();
    info
}
