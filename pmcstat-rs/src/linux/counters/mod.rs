//! The open counters of a run, and the log records that their own turn into.

mod clocks;
mod counting;
mod cpu_time;
mod event;
mod multiplexing;
#[cfg(test)]
mod tests;
mod totals;

use std::time::{Duration, SystemTime};

use clocks::Clocks;
use cpu_time::CpuTimer;
use event::Event;
use foldhash::HashMap;
use kmod_shim::os::{Urgency, monotonic_nanoseconds, page_size};
use kmod_shim::perf_event::{COMMON_LAYOUT, Counter, Features, Follow, Settings, Source};
use perf_format::{Raw, Record, kind};
use pmclog_format::extension::{Capture, Extension, LossCause, WaitDetail};
use pmclog_format::{Body, CpuType, Format, Initialize, Version};

use super::budget::Budget;
use super::host::Host;
use super::kernel_code::KernelCode;
use super::labels::LabelReader;
use super::open::{self, Site};
use super::procfs;
use super::queues::{Lane, Queues};
use super::tasks::{Scope, Tasks};
use super::waits::{self, Waits};
use super::{privileged, stacks};
use crate::backend::{Count, Counters, Targets, native_format};
use crate::cli::Options;
use crate::failure::{Doing, Result, Status, Warnings};
use crate::log::Journal;
use crate::rotation::Clock;

const NANOSECONDS: u64 = 1_000_000_000;
/// How long a record may take from being stamped to being in its ring.
const IN_FLIGHT: u64 = 1_000_000;
const RELEASE_INTERVAL: u64 = 20_000_000;

pub struct PerfCounters {
    format: Format,
    cpus: Vec<u32>,
    events: Vec<Event>,
    clocks: Clocks,
    /// Runs if a sampled event leaves out the kernel.
    cpu_timer: Option<CpuTimer>,
    /// Warnings of events that waited for a hardware counter; `None` if `--stat` shows that.
    multiplexed: Option<Vec<String>>,
    /// The position in `events` of each counter that writes records, by its id.
    event_of: HashMap<u64, usize>,
    /// The counters that only report mappings, names, forks and exits.
    reporters: Vec<(Site, Counter)>,
    /// The processes to describe at the start; `None` for all.
    running: Option<Vec<i32>>,
    queues: Queues,
    stack_copy: u32,
    /// The rings are emptied in time however busy the machine is.
    urgency: Option<Urgency>,
    tasks: Tasks,
    waits: Option<Waits>,
    kernel: Option<KernelCode>,
    /// What the kernel has reported as lost, by lane.
    lost: [u64; 2],
    /// When files were last let go of.
    last_release: u64,
}

impl PerfCounters {
    pub fn open(options: &Options, targets: &Targets, warnings: &mut Warnings) -> Result<Self> {
        let format = native_format(Version::MAJOR_10)?;
        open::check_spare_descriptors()?;
        let mut host = Host::this_machine();
        // Its symbols are read while the kernel makes the first counter wait.
        let may_see_kernel = options.requests.iter().any(|request| {
            request.mode.is_sampling() && (request.spec.kernel || !request.spec.user)
        });
        let kernel =
            (may_see_kernel || options.off_cpu).then(|| KernelCode::new(!options.no_symbols));
        // If this fails so will the events, which can say better why.
        let queues = options.logs().then(|| Queues::new(&host.cpus, options, warnings));
        if let Some(Ok(queues)) = &queues {
            host.budget = Budget::new(options, host.cpus.len(), queues.size(), warnings);
        }
        let mut events = Vec::new();
        for index in 0..options.requests.len() {
            events.extend(Event::open(index, options, targets, &host, warnings)?);
            open::check_spare_descriptors()?;
        }
        let mut clocks = Clocks::default();
        for clock in events.iter().flat_map(Event::clocks) {
            clocks.add(clock, host.features).doing("time the targets")?;
        }
        let user_only = events.iter().find(|event| event.samples_user_only());
        let cpu_timer = user_only.and_then(|event| CpuTimer::start(event.request(), targets));
        let mut counters = Self {
            format,
            cpus: host.cpus.clone(),
            events,
            clocks,
            cpu_timer,
            multiplexed: (!options.stat).then(Vec::new),
            event_of: HashMap::default(),
            reporters: Vec::new(),
            running: Some(Vec::new()),
            queues: queues.transpose()?.unwrap_or_default(),
            stack_copy: host.budget.stack_copy,
            urgency: None,
            tasks: Tasks::default(),
            waits: None,
            kernel: None,
            lost: [0; 2],
            last_release: 0,
        };
        if options.logs() {
            counters
                .open_reporters(targets, host.features)
                .doing("follow the targets' mappings")?;
            for (index, event) in counters.events.iter().enumerate() {
                let ids =
                    event.connect(&counters.queues).doing("connect a counter to its buffer")?;
                counters.event_of.extend(ids.into_iter().map(|id| (id, index)));
            }
            if options.reads_labels() {
                counters.read_labels(options, warnings)?;
            }
            if let Some(request) = options.waits_like() {
                let plan = waits::Plan { request, targets, host: &host, queues: &counters.queues };
                counters.waits = Some(Waits::open(&plan, &counters.tasks, warnings)?);
            }
            let sees_kernel = counters.events.iter().any(Event::samples_kernel)
                || counters.wait_detail() > WaitDetail::Lengths;
            counters.kernel = kernel.filter(|_| sees_kernel);
            counters.kernel.iter().for_each(|kernel| kernel.warn_if_hidden(warnings));
        }
        counters.tasks.unmeasured.extend(privileged::command(options));
        open::check_spare_descriptors()?;
        Ok(counters)
    }

    fn wait_detail(&self) -> WaitDetail {
        self.waits.as_ref().map(Waits::detail).unwrap_or_default()
    }

    fn read_labels(&mut self, options: &Options, warnings: &mut Warnings) -> Result<()> {
        match LabelReader::new(options, &self.cpus, &self.queues) {
            Ok(reader) => {
                let attach = |event: &Event| event.run_at_samples(&reader.program);
                self.events.iter().try_for_each(attach).doing("attach the eBPF program")?;
                self.tasks.labels = Some(reader);
            }
            Err(lack) if options.variables.is_empty() => {
                warnings.add(format!("--labels reads only those of pmc-labels: {lack}"))
            }
            Err(lack) => {
                return Err(
                    Status::System.because(format!("cannot read thread-local variables: {lack}"))
                );
            }
        }
        Ok(())
    }

    fn open_reporters(&mut self, targets: &Targets, features: Features) -> std::io::Result<()> {
        let mut settings = Settings {
            source: Source::NOTHING,
            exclude_kernel: true,
            reports_tasks: true,
            features,
            ..Settings::default()
        };
        let cpus: Vec<_> = self.cpus.iter().copied().map(Some).collect();
        let logging = self.events.iter().map(Event::request).filter(|request| request.logs());
        let sites = if logging.clone().any(|request| request.mode.is_system()) {
            // A process that is sampled on one CPU may have mapped its code on any.
            self.running = None;
            self.tasks.scope = Scope::Machine;
            cpus.iter().map(|&cpu| Site { task: None, cpu, is_held: false }).collect()
        } else {
            let widest = logging.max_by_key(|request| request.toggles.descendants);
            let follows = widest.is_some_and(|request| request.toggles.descendants);
            settings.follow = if follows { Follow::Descendants } else { Follow::Threads };
            self.tasks.scope = if follows { Scope::Descendants } else { Scope::Targets };
            let running: Vec<_> =
                widest.into_iter().flat_map(|request| targets.running(request)).collect();
            let sites = open::task_sites(running.iter().copied(), targets, &cpus);
            self.running = Some(running);
            sites
        };
        for site in sites {
            if let Some(counter) = open::open_at(&settings, site, None)? {
                self.queues.connect(&counter, site.cpu, Lane::Tasks)?;
                self.reporters.push((site, counter));
            }
        }
        Ok(())
    }

    fn log_preamble(&self, time: u64, journal: &mut Journal) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (seconds, nanoseconds) = (now.as_secs(), now.subsec_nanos().into());
        // Only software events have names in FreeBSD's reader, so the log claims no other kind.
        let start = Initialize::new(
            self.format.version,
            CpuType::GENERIC,
            NANOSECONDS,
            seconds,
            nanoseconds,
            b"",
        );
        journal.record(time, Body::Initialize(start));
        let mut capture = Capture::default();
        capture.system = "Linux".into();
        capture.cpus = self.cpus.clone();
        capture.page_size = page_size();
        capture.sample_words = true;
        capture.is_unwound = self.stack_copy > 0;
        capture.stack_copy = self.stack_copy;
        capture.waits = self.wait_detail();
        capture.max_depth =
            if capture.is_unwound { stacks::MAX_FRAMES } else { stacks::max_depth() } as u32;
        journal.capture(time, capture);
        self.events.iter().for_each(|event| event.log_allocation(time, journal));
    }

    fn log_exits(&mut self, until: u64, journal: &mut Journal) -> Result<()> {
        for event in &mut self.events {
            event.log_exits(until, &self.clocks, journal).doing("read a counter")?;
        }
        Ok(())
    }

    fn log_multiplexing(&mut self, journal: &mut Journal) -> std::io::Result<()> {
        let times = self.clocks.read()?;
        for event in &mut self.events {
            let warning = event.log_multiplexing(monotonic_nanoseconds(), &times, journal)?;
            if let Some(warnings) = &mut self.multiplexed {
                warnings.extend(warning);
            }
        }
        Ok(())
    }

    fn take_records(&mut self, until: u64, journal: &mut Journal) {
        let mut queues = std::mem::take(&mut self.queues);
        queues.take(until, |time, cpu, lane, raw| match raw.kind {
            _ if matches!(lane, Lane::Waits | Lane::Switches) => {
                if let Some(waits) = &mut self.waits {
                    waits.take((time, cpu, lane, &raw), &mut self.tasks, journal);
                }
            }
            kind::SAMPLE => self.take_sample(time, cpu, &raw, journal),
            _ => self.take_other((time, cpu, lane), &raw, journal),
        });
        self.queues = queues;
    }

    fn event_of(&self, raw: &Raw<'_>) -> Option<usize> {
        self.event_of.get(&COMMON_LAYOUT.id(raw)?).copied()
    }

    fn take_sample(&mut self, time: u64, cpu: u32, raw: &Raw<'_>, journal: &mut Journal) {
        if let Some(event) = self.event_of(raw) {
            self.events[event].log_sample(time, cpu, raw, &mut self.tasks, journal);
        } else if let Some(labels) = &mut self.tasks.labels {
            labels.note(time, cpu, raw, journal);
        }
    }

    fn take_other(
        &mut self,
        (time, cpu, lane): (u64, u32, Lane),
        raw: &Raw<'_>,
        journal: &mut Journal,
    ) {
        match raw.decode().unwrap_or(Record::Other) {
            Record::ExitCount { pid, value } => {
                if let Some(event) = self.event_of(raw) {
                    self.events[event].note_exit_count(pid, value);
                }
            }
            Record::Lost(count) if lane == Lane::Tasks => {
                self.lost[lane as usize] += count;
                journal.loss(time, LossCause::TaskRecords, count, Some(cpu));
            }
            Record::Lost(mut count) | Record::LostSamples(mut count) => {
                if let Some(labels) = &mut self.tasks.labels {
                    count = labels.note_loss(time, cpu, count, journal);
                }
                self.lost[lane as usize] += count;
                journal.loss(time, LossCause::BufferFull, count, Some(cpu));
            }
            Record::Throttled => journal.loss(time, LossCause::Throttled, 1, Some(cpu)),
            Record::KernelCode { address, length, name, is_gone } => {
                if let Some(kernel) = &mut self.kernel {
                    let range = address..address.saturating_add(length);
                    kernel.log_generated(time, range, name, is_gone, journal);
                }
            }
            record => {
                self.waits.iter_mut().for_each(|waits| waits.note(time, &record));
                if let Record::Exit { tid, .. } = record {
                    self.events.iter_mut().for_each(|event| event.forget_thread(tid));
                }
                if let Some(pid) = self.tasks.log(time, &record, journal) {
                    self.events.iter_mut().for_each(|event| event.note_exit(pid, time));
                }
            }
        }
    }
}

impl Counters for PerfCounters {
    fn format(&self) -> Format {
        self.format
    }

    fn clock(&self) -> Clock {
        Clock {
            now: monotonic_nanoseconds(),
            per_second: NANOSECONDS,
            lag: Duration::from_millis(500),
        }
    }

    fn start(&mut self, journal: &mut Journal) -> Result<()> {
        // Changes are reported from before the first look at /proc, so none falls between.
        let time = monotonic_nanoseconds();
        let mut reporters = self.reporters.iter().filter(|(site, _)| !site.is_held);
        reporters.try_for_each(|(_, counter)| counter.start()).doing("start a counter")?;
        if !self.reporters.is_empty() {
            self.log_preamble(time, journal);
            self.kernel.iter_mut().for_each(|kernel| kernel.log_start(time, journal));
            self.tasks.log_running(time, self.running.as_deref(), journal);
            self.urgency = Some(Urgency::raise());
        }
        self.waits.iter_mut().try_for_each(Waits::start).doing("start to record waits")?;
        self.events.iter().try_for_each(Event::start).doing("start a counter")?;
        self.clocks.start().doing("start a counter")
    }

    fn collect(&mut self, timeout: Duration, journal: &mut Journal) -> Result<()> {
        if self.queues.wait(timeout) {
            // Until that record can be taken. A storm of them is then taken in batches.
            std::thread::sleep(Duration::from_nanos(IN_FLIGHT));
        }
        let now = monotonic_nanoseconds();
        self.kernel.iter_mut().for_each(|kernel| kernel.log_changes(now, journal));
        let lost_before = self.lost[Lane::Tasks as usize];
        self.take_records(now - IN_FLIGHT, journal);
        if self.lost[Lane::Tasks as usize] > lost_before {
            self.tasks.forget_missing(now - IN_FLIGHT, journal);
        }
        if now - self.last_release >= RELEASE_INTERVAL {
            self.last_release = now;
            self.tasks.release_files(journal);
        }
        self.log_exits(now - 50 * IN_FLIGHT, journal)
    }

    fn counts(&mut self) -> Result<Vec<Count>> {
        let times = self.clocks.read().doing("read a counter")?;
        let counts = self.events.iter_mut().map(|event| event.counts(&times));
        let counts = counts.collect::<std::io::Result<Vec<_>>>();
        Ok(counts.doing("read a counter")?.concat())
    }

    fn warnings(&self) -> Vec<String> {
        let unfound = self.tasks.labels.iter().flat_map(LabelReader::unfound);
        let unfound = unfound.map(|symbol| format!("--tls: no program or library had a thread-local variable {symbol}; it must be in a symbol table"));
        let unmeasured = privileged::warning(&self.tasks.unmeasured);
        unfound.chain(self.multiplexed.iter().flatten().cloned()).chain(unmeasured).collect()
    }

    fn is_running(&self, pid: i32) -> bool {
        procfs::is_running(pid)
    }

    fn stop(&mut self, journal: &mut Journal) -> Result<()> {
        self.clocks.stop().doing("stop a counter")?;
        self.events.iter().try_for_each(Event::stop).doing("stop a counter")?;
        self.waits.iter_mut().try_for_each(Waits::stop).doing("stop recording waits")?;
        self.reporters
            .iter()
            .try_for_each(|(_, counter)| counter.stop())
            .doing("stop a counter")?;
        self.take_records(u64::MAX, journal);
        self.waits.iter_mut().for_each(|waits| waits.finish(&self.tasks, journal));
        self.urgency = None;
        self.log_exits(u64::MAX, journal)?;
        self.log_multiplexing(journal).doing("read a counter")?;
        // The kernel reports a loss only with the next record that fits, and there is none now.
        let of_reporters = self.reporters.iter().filter_map(|(_, counter)| counter.read().ok());
        let of_tasks: u64 = of_reporters.map(|reading| reading.lost).sum();
        let unreported = of_tasks.saturating_sub(self.lost[Lane::Tasks as usize]);
        journal.loss(monotonic_nanoseconds(), LossCause::TaskRecords, unreported, None);
        let of_samples: u64 = self.events.iter().map(Event::lost).sum();
        let unreported = of_samples.saturating_sub(self.lost[Lane::Samples as usize]);
        let cause = if self.queues.may_have_overflowed() {
            LossCause::BufferFull
        } else {
            LossCause::Discarded
        };
        journal.loss(monotonic_nanoseconds(), cause, unreported, None);
        if let Some(time) = self.cpu_timer.as_ref().and_then(CpuTimer::finish) {
            journal.extension(monotonic_nanoseconds(), &Extension::CpuTime(time));
        }
        Ok(())
    }
}
