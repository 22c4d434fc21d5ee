//! A live run: opens the counters, starts the command, and collects until something ends it.

use std::time::{Duration, Instant};

use kmod_shim::os::Child;

use crate::backend::{Counters, Kernel, Targets};
use crate::cli::Options;
use crate::failure::{Doing, Result, Warnings};
use crate::log::Journal;
use crate::outputs::Outputs;
use crate::report;
use crate::report::rows::Rows;
use crate::report::top::Top;
use crate::signals::Stop;
use crate::targets;

/// How soon the end of an attached process, or a signal that another thread took, is noticed.
const TICK: Duration = Duration::from_millis(50);
/// How soon a new program or library gets its labels read.
const TICK_FOR_LABELS: Duration = Duration::from_millis(5);

pub fn run(kernel: &dyn Kernel, options: &Options) -> Result<()> {
    // The fork comes first, so that the command inherits no thread, handler or raised limit.
    let logs_to_stdout = options.log_to.as_ref().is_some_and(|name| name == "-");
    let hold = || Child::hold(&options.command, logs_to_stdout).doing("start the command");
    let mut child = (!options.command.is_empty()).then(hold).transpose()?;
    let (stop, mut warnings) = (Stop::on_signals()?, Warnings::default());
    let processes = if options.targets.is_empty() { Vec::new() } else { kernel.processes() };
    let pids = (std::process::id().cast_signed(), child.as_ref().map(Child::pid));
    let targets = targets::find(&options.targets, &processes, pids, &mut warnings)?;
    let mut counters = kernel.open(options, &targets, &mut warnings)?;
    let mut outputs = Outputs::open(options, counters.format(), false)?;
    let mut printer = outputs.printer.clone();

    let mut journal = Journal::new(counters.format());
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
        journal.write_to(
            &outputs.log_name,
            std::mem::take(&mut outputs.sinks),
            !options.no_symbols,
        );
    }

    let rows = Rows::new(options, printer.clone());
    let mut run = Run { options, targets, counters: &mut *counters, child, journal, rows };
    let outcome = run.collect(started, &stop);
    let elapsed = started.elapsed();
    if let (Some(child), Some(signal)) = (&mut run.child, stop.signal()) {
        child.signal(signal);
    }
    // Whatever went wrong, the log gets what there is.
    let stopped = run.counters.stop(&mut run.journal);
    let summary = run.journal.finish();
    let shown = top.map(Top::finish).transpose();
    let summary = outcome.and(stopped).and(shown).and(summary)?;

    run.counters.warnings().iter().for_each(|warning| warnings.add(warning));
    warnings.print(options.verbosity);
    if let Some(rows) = &mut run.rows {
        rows.print(&run.counters.counts()?)?;
    }
    if options.stat {
        let usage = run.child.as_mut().and_then(|child| child.wait(Duration::from_millis(500)));
        report::stat::print(options, &run.counters.counts()?, elapsed, usage, &mut printer)?;
    }
    if let Some(summary) = summary.filter(|_| options.verbosity > 0) {
        report::summary::print(&summary, options, elapsed);
    }
    outputs.finish(options)
}

struct Run<'a> {
    options: &'a Options,
    targets: Targets,
    counters: &'a mut dyn Counters,
    child: Option<Child>,
    journal: Journal,
    rows: Option<Rows<'a>>,
}

impl Run<'_> {
    fn collect(&mut self, started: Instant, stop: &Stop) -> Result<()> {
        let end = self.options.duration.map(|duration| started + duration);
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
            let deadlines = end.into_iter().chain(self.rows.as_ref().map(|_| next_row));
            let timeout = deadlines
                .fold(
                    now + if self.options.reads_labels() { TICK_FOR_LABELS } else { TICK },
                    Instant::min,
                )
                .saturating_duration_since(now);
            self.counters.collect(timeout, &mut self.journal)?;
            self.journal.pass_on()?;
        }
    }

    fn have_targets_exited(&mut self) -> bool {
        if let Some(child) = &mut self.child {
            return child.usage().is_some();
        }
        let attached = &mut self.targets.attached;
        let had_some = !attached.is_empty();
        while attached.pop_if(|pid| !self.counters.is_running(*pid)).is_some() {}
        had_some && attached.is_empty()
    }
}
