//! The lines with which a run ends: what was written, and what the samples cannot show.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use pmc_output::text::counted;

use super::hottest;
use crate::cli::Options;
use crate::failure::say;
use crate::log::{Summary, is_compressed};
use crate::targets::CpuUse;

/// Below this, times are too coarse to judge by, and are mostly those of starting.
const LEAST_TIME: Duration = Duration::from_millis(100);

/// How a run ended.
pub struct Ended {
    pub elapsed: Duration,
    /// That of the command, if it has ended.
    pub status: Option<ExitStatus>,
    /// The signal with which the user stopped the run.
    pub signal: Option<i32>,
    pub cpu_use: Option<CpuUse>,
}

pub fn print(summary: Option<&Summary>, options: &Options, ended: &Ended) {
    let losses = summary.map_or(Vec::new(), |summary| pmc_output::advice::losses(&summary.facts));
    let sampled = summary.map_or(Duration::ZERO, |summary| summary.sampled_time);
    // Tracepoints tell nothing of time.
    let is_by_time = options.requests.iter().any(|request| !request.spec.name.contains(':'));
    let gaps = [
        failure(options, ended),
        unsampled_children(options, ended),
        waiting(ended, sampled).filter(|_| is_by_time && !options.off_cpu),
    ];
    for warning in losses.into_iter().chain(gaps.into_iter().flatten()) {
        say(&format!("WARNING: {warning}"));
    }
    let Some(summary) = summary else { return };
    let Some(name) = &options.log_to else {
        if options.dumps() && options.print_to.is_none() {
            say("that was a dump of the records; -O FILE writes a log for pmc-view instead");
        }
        return;
    };
    let samples =
        summary.samples.iter().map(|(event, samples)| format!("{samples} samples of {event}"));
    let samples =
        if options.samples() { samples.collect::<Vec<_>>().join(", ") } else { "counts".into() };
    let samples = match options.off_cpu {
        true => format!("{samples} and {}", counted(summary.waits, "wait")),
        false => samples,
    };
    let (seconds, lost) = (ended.elapsed.as_secs_f64(), summary.facts.lost());
    if options.rotate.is_some() {
        return say(&format!(
            "recorded into {}: {samples} in {seconds:.2} s, {lost} lost",
            name.display()
        ));
    }
    let size = match summary.bytes {
        bytes @ ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        bytes => format!("{:.1} MB", bytes as f64 / 1e6),
    };
    let before = if is_compressed(name) { " before compression" } else { "" };
    say(&format!(
        "wrote {}: {samples} in {seconds:.2} s, {lost} lost, {size}{before}",
        name.display()
    ));
    if options.is_short_form
        && let Some(text) = hottest::describe(name.as_ref(), options)
    {
        // With standard error gone there is nobody to tell.
        _ = io::stderr().write_all(text.as_bytes());
    }
}

fn failure(options: &Options, ended: &Ended) -> Option<String> {
    let (status, program) = (ended.status?, options.command.first()?.display());
    // The user who stopped it knows.
    if status.success() || status.signal().is_some() && status.signal() == ended.signal {
        return None;
    }
    Some(match (status.code(), status.signal()) {
        (Some(code), _) => format!("{program} failed with exit status {code}"),
        (None, signal) => {
            let name = signal.and_then(signal_hook::low_level::signal_name).unwrap_or("unknown");
            format!("{program} was killed by signal {} ({name})", signal?)
        }
    })
}

fn follows_children(options: &Options) -> bool {
    let mut sampling = options.requests.iter().filter(|request| request.mode.is_sampling());
    sampling.all(|request| request.toggles.descendants)
}

fn unsampled_children(options: &Options, ended: &Ended) -> Option<String> {
    let CpuUse { own, children } = ended.cpu_use?;
    let matters = children >= LEAST_TIME / 2 && children >= own / 20;
    (matters && !follows_children(options)).then(|| {
        format!(
            "child processes used {:.2} s of CPU time, beside the target's own {:.2} s, and were \
             not sampled; -d before the event samples them",
            children.as_secs_f64(),
            own.as_secs_f64()
        )
    })
}

fn waiting(ended: &Ended, sampled: Duration) -> Option<String> {
    let CpuUse { own, children } = ended.cpu_use?;
    // The time of a child that has outlived its parent shows only in the samples.
    let used = sampled.max(own + children);
    (ended.elapsed >= 2 * LEAST_TIME && used < ended.elapsed / 2).then(|| {
        format!(
            "the threads mostly waited: they used {:.2} s of CPU time in {:.2} s, and samples show \
             only that; --off-cpu records the waits too",
            used.as_secs_f64(),
            ended.elapsed.as_secs_f64()
        )
    })
}
