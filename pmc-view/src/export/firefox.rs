//! The processed profile of the Firefox Profiler.

use std::io::Write;

use foldhash::HashMap;
use fxprof_processed_profile::{
    self as fx, CategoryColor, CpuDelta, FrameFlags, FrameInfo, SamplingInterval, Timestamp,
};
use pmc_profile::{Index, Recording, Task};

use crate::{By, Error};

/// A thread with no sample for so many nanoseconds is taken to have slept.
const MAX_CPU_GAP: u64 = 10_000_000;

/// Writes every sample of the indexes, which must keep threads apart, at its time.
pub fn write_firefox(
    logs: &[(&Recording, Index)],
    event: &str,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let started = logs.first().map_or(0, |log| log.0.facts().started);
    let started = fx::ReferenceTimestamp::from_millis_since_unix_epoch(started as f64 * 1e3);
    let mut whole =
        fx::Profile::new(&format!("pmc-view: {event}"), started, SamplingInterval::from_millis(1));
    whole.set_symbolicated(true);
    let categories = [("User", CategoryColor::Yellow), ("Kernel", CategoryColor::Orange)];
    let categories = categories.map(|(name, colour)| whole.add_category(name, colour));
    let mut gaps = Vec::new();
    for (recording, index) in logs {
        let parts = recording.fold_chunks(
            || (index.finder(), Vec::new()),
            |(finder, samples), chunk| {
                chunk.for_each_sample(|sample| {
                    samples.extend(
                        finder
                            .row_of(sample)
                            .map(|row| ((sample.seconds().unwrap_or(0.0) * 1e9) as u64, row)),
                    );
                });
            },
        )?;
        let mut samples: Vec<_> = parts.into_iter().flat_map(|part| part.1).collect();
        samples.sort_unstable();

        let (profile, id) =
            (index.profile(), |task: &Option<Task>| task.as_ref().map_or(0, |task| task.id as u32));
        let (mut processes, mut threads, mut stacks) =
            (HashMap::default(), HashMap::default(), HashMap::default());
        for (nanoseconds, row) in samples {
            let (time, group) = (
                Timestamp::from_nanos_since_reference(nanoseconds),
                profile.group(&profile.rows()[row]),
            );
            let (thread, last) =
                threads.entry((&group.process, &group.thread)).or_insert_with(|| {
                    let is_first = !processes.contains_key(&group.process);
                    let process = processes.entry(&group.process);
                    let process = *process.or_insert_with(|| {
                        whole.add_process(&By::Process.value(group), id(&group.process), time)
                    });
                    let thread = whole.add_thread(process, id(&group.thread), time, is_first);
                    whole.set_thread_name(thread, &By::Thread.value(group));
                    (thread, nanoseconds)
                });
            let gap = nanoseconds - std::mem::replace(last, nanoseconds);
            gaps.extend((gap > 0).then_some(gap));
            let stack = *stacks.entry(row).or_insert_with(|| {
                let frames = profile.stack(&profile.rows()[row]).map(|frame| FrameInfo {
                    frame: fx::Frame::Label(whole.intern_string(&frame.name)),
                    category_pair: categories[usize::from(frame.is_kernel)].into(),
                    flags: FrameFlags::empty(),
                });
                let frames: Vec<_> = frames.collect();
                whole.intern_stack_frames(*thread, frames.into_iter())
            });
            // The viewer takes a thread without CPU time for idle.
            whole.add_sample(*thread, time, stack, CpuDelta::from_nanos(gap.min(MAX_CPU_GAP)), 1);
        }
    }
    // The viewer draws each sample one interval wide.
    if let Some(middle) = gaps.len().checked_sub(1).map(|last| last / 2) {
        whole.set_interval(SamplingInterval::from_nanos(*gaps.select_nth_unstable(middle).1));
    }
    serde_json::to_writer(&mut *out, &whole).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}
