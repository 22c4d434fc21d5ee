//! The processed profile of the Firefox Profiler.
//!
//! Each thread has tables of its own there, so each process is written as a profile by itself, on
//! any core, and the lists of threads are joined.

use std::collections::BTreeMap;
use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, FrameFlags, FrameInfo, ReferenceTimestamp,
    SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};
use pmc_output::text::unit_name;
use pmc_output::write_parts;
use pmc_profile::{FunctionId, Profile, StackWalk, State, Table, Task, TimedSample, Unit};
use rayon::prelude::*;

use crate::IndexSet;
use crate::inputs::Inputs;
use crate::options::By;
use crate::render::labels;

/// A thread with no sample for so many nanoseconds is taken to have slept.
const MAX_CPU_GAP: u64 = 10_000_000;
/// What stands around the list of threads. Within a string, the quotes would be escaped.
const BEFORE_THREADS: &[u8] = br#","threads":["#;
const AFTER_THREADS: &[u8] = br#"],"pages":["#;

/// Writes every sample at its time. `profile` keeps samples, and threads apart.
pub fn write(profile: &Profile, inputs: &Inputs<'_>, out: &mut dyn Write) -> io::Result<()> {
    // A thread has a group for each state.
    let mut keys = IndexSet::default();
    let thread_of =
        profile.groups().map(|own| keys.insert_full((own.process.clone(), own.thread.clone())).0);
    let mut threads = vec![Vec::new(); keys.len()];
    for sample in profile.timed_samples() {
        threads[thread_of[sample.group]].push(sample);
    }
    threads.par_iter_mut().for_each(|samples| samples.sort_by_key(|sample| sample.nanoseconds));
    threads.sort_by_key(|samples| samples[0].nanoseconds);
    let mut processes = BTreeMap::<_, Vec<&[_]>>::new();
    for samples in &threads {
        processes.entry(id(&profile[samples[0].group].process)).or_default().push(samples);
    }

    // The viewer's weights have 31 bits.
    let heaviest =
        profile.timed_samples().iter().map(|sample| profile.amount_of_sample(sample)).max();
    let scale = heaviest.unwrap_or(1).div_ceil(i32::MAX as u64).next_power_of_two();
    let caption = inputs.caption(profile);
    let mut title = format!("pmc-view: {}", caption.title());
    if caption.unit != Unit::Samples {
        title += &format!("; counts are of {scale} {}", unit_name(caption.unit));
    }
    let writer = Writer { profile, labels: labels::of_functions(profile), scale };
    let (mut whole, _) = empty_profile();
    whole.set_product(&title);
    let started = inputs.started().unwrap_or_default();
    whole.set_reference_timestamp(ReferenceTimestamp::from_duration_since_unix_epoch(started));
    // The viewer draws each sample one interval wide.
    if let Some(gap) = median_gap(&threads) {
        whole.set_interval(SamplingInterval::from_nanos(gap));
    }

    let whole = serde_json::to_vec(&whole)?;
    let start = thread_list(&whole).start;
    out.write_all(&whole[..start])?;
    let parts: Vec<_> = processes.into_values().enumerate().collect();
    let render = |(index, threads): &(usize, Vec<&[&TimedSample]>), text: &mut Vec<u8>| {
        // Neither a vector nor these tables can make it fail.
        _ = serde_json::to_writer(&mut *text, &writer.process(threads));
        let list = thread_list(text);
        text.truncate(list.end);
        text.splice(..list.start, (*index > 0).then_some(b','));
    };
    write_parts(&parts, render, out)?;
    out.write_all(&whole[start..])?;
    writeln!(out)
}

fn id(task: &Option<Task>) -> u32 {
    task.as_ref().map_or(0, |task| task.id as u32)
}

/// With the categories of user code, the kernel, and the two kinds of wait.
fn empty_profile() -> (fx::Profile, [CategoryHandle; 4]) {
    let epoch = ReferenceTimestamp::from_millis_since_unix_epoch(0.0);
    let mut profile = fx::Profile::new("", epoch, SamplingInterval::from_millis(1));
    profile.set_symbolicated(true);
    let user = profile.add_category("User", CategoryColor::Yellow);
    let kernel = profile.add_category("Kernel", CategoryColor::Orange);
    let runnable = profile.add_category("Runnable", CategoryColor::Purple);
    let blocked = profile.add_category("Blocked", CategoryColor::Blue);
    (profile, [user, kernel, runnable, blocked])
}

fn thread_list(text: &[u8]) -> std::ops::Range<usize> {
    let start = text.windows(BEFORE_THREADS.len()).position(|part| part == BEFORE_THREADS);
    let end = text.windows(AFTER_THREADS.len()).rposition(|part| part == AFTER_THREADS);
    start.map_or(0, |start| start + BEFORE_THREADS.len())..end.unwrap_or(0)
}

fn median_gap(threads: &[Vec<&TimedSample>]) -> Option<u64> {
    let pairs = threads.iter().flat_map(|samples| samples.windows(2));
    let gaps = pairs.map(|pair| pair[1].nanoseconds - pair[0].nanoseconds);
    let mut gaps: Vec<_> = gaps.filter(|&gap| gap > 0).collect();
    let middle = gaps.len().checked_sub(1)? / 2;
    Some(*gaps.select_nth_unstable(middle).1)
}

struct Writer<'a> {
    profile: &'a Profile,
    labels: Table<FunctionId, String>,
    /// The amount that a weight of 1 stands for.
    scale: u64,
}

impl Writer<'_> {
    /// `threads` have one pid, and each has its samples in time order.
    fn process(&self, threads: &[&[&TimedSample]]) -> fx::Profile {
        let (mut part, categories) = empty_profile();
        let mut programs = BTreeMap::new();
        for samples in threads {
            let group = &self.profile[samples[0].group];
            let mut last = samples[0].nanoseconds;
            let start = Timestamp::from_nanos_since_reference(last);
            let is_first = !programs.contains_key(&group.process);
            let process = *programs.entry(&group.process).or_insert_with(|| {
                part.add_process(&By::Process.value(group), id(&group.process), start)
            });
            let thread = part.add_thread(process, id(&group.thread), start, is_first);
            part.set_thread_name(thread, &By::Thread.value(group));
            let stacks = self.intern_stacks(samples, &mut part, thread, categories);
            for (sample, stack) in samples.iter().zip(stacks) {
                let time = Timestamp::from_nanos_since_reference(sample.nanoseconds);
                let state = self.profile[sample.group].state;
                // The viewer takes a thread without CPU time for idle.
                let used = CpuDelta::from_nanos(match state {
                    None => (sample.nanoseconds - last).min(MAX_CPU_GAP),
                    Some(State::Running) => sample.weight,
                    Some(_) => 0,
                });
                let wait = state.filter(|&state| state != State::Running).map(|state| {
                    let frame =
                        fx::Frame::Label(part.intern_string(&format!("[{}]", state.name())));
                    let category_pair = categories[1 + state as usize].into();
                    let frame = part.intern_frame(
                        thread,
                        FrameInfo { frame, category_pair, flags: FrameFlags::empty() },
                    );
                    part.intern_stack(thread, stack, frame)
                });
                let weight = self.profile.amount_of_sample(sample) / self.scale;
                part.add_sample(thread, time, wait.or(stack), used, weight as i32);
                last = sample.nanoseconds;
            }
        }
        part
    }

    /// Returns the stack of each sample.
    fn intern_stacks(
        &self,
        samples: &[&TimedSample],
        part: &mut fx::Profile,
        thread: ThreadHandle,
        categories: [CategoryHandle; 4],
    ) -> Vec<Option<StackHandle>> {
        let profile = self.profile;
        // In the profile's order, a stack shares all that it can with the one before.
        let mut order: Vec<_> = samples.iter().map(|sample| sample.stack).zip(0u32..).collect();
        order.sort_unstable();
        let mut handles = vec![None; samples.len()];
        let mut frames = foldhash::HashMap::default();
        let (mut walk, mut open) = (StackWalk::default(), Vec::new());
        for (stack, position) in order {
            let (kept, added) = walk.move_to(stack, profile);
            open.truncate(kept);
            for &stack in added {
                let frame = *frames.entry(profile.last(stack)).or_insert_with_key(|&at| {
                    let info = FrameInfo {
                        frame: fx::Frame::Label(
                            part.intern_string(&self.labels[profile[at].function]),
                        ),
                        category_pair: categories[usize::from(profile[at].is_kernel)].into(),
                        flags: FrameFlags::empty(),
                    };
                    part.intern_frame(thread, info)
                });
                open.push(part.intern_stack(thread, open.last().copied(), frame));
            }
            handles[position as usize] = open.last().copied();
        }
        handles
    }
}
