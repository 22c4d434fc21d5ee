//! A live run: opens the counters, starts the command, and collects until something ends it.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use kmod_shim::os::{Child, Usage};

use crate::backend::{Counters, Kernel, Targets};
use crate::cli::Options;
use crate::failure::{Doing, Result, Warnings};
use crate::log::Journal;
use crate::outputs::Outputs;
use crate::report;
use crate::report::rows::Rows;
use crate::report::summary::Ended;
use crate::report::top::Top;
use crate::signals::Stop;
use crate::targets::{self, CpuUse};

/// How soon the end of an attached process, or a signal that another thread took, is noticed.
const TICK: Duration = Duration::from_millis(50);
/// How soon a new program or library gets its labels read.
const TICK_FOR_LABELS: Duration = Duration::from_millis(5);
/// How long a command that was told to stop may take, if its status is to be ours.
const PATIENCE: Duration = Duration::from_secs(2);

/// Returns the status to exit with.
pub fn run(kernel: &dyn Kernel, options: &Options) -> Result<u8> {
    // The fork comes first, so that the command inherits no thread, handler or raised limit.
    let logs_to_stdout = options.log_to.as_ref().is_some_and(|name| name == "-");
    let hold = || Child::hold(&options.command, logs_to_stdout).doing("start the command");
    let mut child = (!options.command.is_empty()).then(hold).transpose()?;
    let (stop, mut warnings) = (Stop::on_signals()?, Warnings::default());
    if let Some(child) = &child {
        stop.share_with(child.pid(), options.passes_status_on());
    }
    let processes = if options.targets.is_empty() { Vec::new() } else { kernel.processes() };
    let pids = (std::process::id().cast_signed(), child.as_ref().map(Child::pid));
    let targets = targets::find(&options.targets, &processes, pids, &mut warnings)?;
    let mut counters = kernel.open(options, &targets, &mut warnings)?;
    let mut outputs = Outputs::open(options, counters.format(), options.keeps_previous_log)?;
    let mut printer = outputs.printer.clone();

    let mut journal = Journal::new(counters.format());
    (journal.coverage, journal.schedule) = (options.coverage(), outputs.schedule.take());
    if options.labels {
        journal.watch_labels(kernel.owner_test());
    }
    counters.start(&mut journal)?;
    warnings.print(options.verbosity);
    let started = Instant::now();
    if let Some(child) = child.as_mut().filter(|_| stop.signal().is_none()) {
        child.release().doing(format_args!("run {}", options.command[0].display()))?;
    }
    let top = options.analyses.top.then(|| Top::start(options, &printer, &stop)).transpose()?;
    outputs.sinks.extend(top.as_ref().map(Top::sink));
    if options.logs() {
        let sinks = std::mem::take(&mut outputs.sinks);
        journal.write_to(&outputs.log_name, sinks, !options.no_symbols);
    }

    let rows = Rows::new(options, printer.clone());
    let attached = targets.attached.clone();
    let mut run = Run { options, attached, counters: &mut *counters, child, journal, rows };
    let outcome = run.collect(started, &stop);
    let elapsed = started.elapsed();
    if run.child.as_ref().is_some_and(Child::has_exited) {
        run.journal.cover_command();
    }
    // Whatever went wrong, the log gets what there is.
    let stopped = run.counters.stop(&mut run.journal);
    let cpu_use = measures_cpu_use(options, &targets)
        .then(|| CpuUse::between(&processes, &kernel.processes(), &targets))
        .flatten();
    let summary = run.journal.finish();
    let shown = top.map(Top::finish).transpose();
    let summary = outcome.and(stopped).and(shown).and(summary)?;

    let signal = stop.signal();
    stop.forget_command();
    let is_awaited = signal.is_some() && options.passes_status_on();
    let patience = if is_awaited { PATIENCE } else { Duration::ZERO };
    let usage = run.child.as_mut().and_then(|child| child.wait(patience));
    stop.finish();

    for warning in run.counters.warnings() {
        warnings.add(warning);
    }
    warnings.print(options.verbosity);
    if let Some(rows) = &mut run.rows {
        rows.print(&run.counters.counts()?)?;
    }
    if options.stat {
        report::stat::print(options, &run.counters.counts()?, elapsed, usage, &mut printer)?;
    }
    if options.verbosity > 0 {
        let status = usage.map(|usage| usage.status);
        report::summary::print(
            summary.as_ref(),
            options,
            &Ended { elapsed, status, signal: stop.users_signal(), cpu_use },
        );
    }
    outputs.finish(options)?;
    Ok(if options.passes_status_on() && run.child.is_some() { status(usage, signal) } else { 0 })
}

/// Whether the summary is to say how much of the targets' time the samples can show.
fn measures_cpu_use(options: &Options, targets: &Targets) -> bool {
    let has_targets = targets.command.is_some() || !targets.attached.is_empty();
    let mut sampling = options.requests.iter().filter(|request| request.mode.is_sampling());
    options.verbosity > 0
        && has_targets
        && options.samples()
        && sampling.all(|request| !request.mode.is_system())
}

/// As a shell gives it. A command that `-l` leaves running has not failed.
fn status(usage: Option<Usage>, own_signal: Option<i32>) -> u8 {
    let code = usage.and_then(|usage| usage.status.code());
    let signal = usage.map_or(own_signal, |usage| usage.status.signal());
    code.or(signal.map(|signal| 128 + signal)).unwrap_or(0) as u8
}

struct Run<'a> {
    options: &'a Options,
    /// Those that may still be running.
    attached: Vec<i32>,
    counters: &'a mut dyn Counters,
    child: Option<Child>,
    journal: Journal,
    rows: Option<Rows<'a>>,
}

impl Run<'_> {
    fn collect(&mut self, started: Instant, stop: &Stop) -> Result<()> {
        let end = self.options.duration.map(|duration| started + duration);
        let tick = if self.options.reads_labels() { TICK_FOR_LABELS } else { TICK };
        let mut next_row = started + self.options.interval();
        loop {
            let now = Instant::now();
            if stop.signal().is_some()
                || end.is_some_and(|end| now >= end)
                || self.have_targets_exited()
            {
                return Ok(());
            }
            if let Some(rows) = self.rows.as_mut().filter(|_| now >= next_row) {
                rows.print(&self.counters.counts()?)?;
                next_row = (next_row + self.options.interval()).max(now);
            }
            if let Some(schedule) = &mut self.journal.schedule {
                schedule.look_at(self.counters.clock());
            }
            let deadlines = end.into_iter().chain(self.rows.as_ref().map(|_| next_row));
            let timeout = deadlines.fold(now + tick, Instant::min).saturating_duration_since(now);
            self.counters.collect(timeout, &mut self.journal)?;
            self.journal.pass_on()?;
        }
    }

    fn have_targets_exited(&mut self) -> bool {
        if let Some(child) = &self.child {
            return child.has_exited();
        }
        let had_some = !self.attached.is_empty();
        while self.attached.pop_if(|pid| !self.counters.is_running(*pid)).is_some() {}
        had_some && self.attached.is_empty()
    }
}
