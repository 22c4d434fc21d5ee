//! Why stacks are cut.

use std::collections::BTreeMap;

use pmc_profile::{Cut, Profile, Recording, Row, Warning};

use crate::text::percent;

/// From this percentage of stacks that are cut for one cause on, every view warns.
const MUCH_CUT: u64 = 5;
const MAX_STACK_COPY: u32 = 63 << 10;

/// The samples whose stack is cut, by cause.
pub fn cuts<'a>(rows: impl Iterator<Item = &'a Row>) -> BTreeMap<Cut, u64> {
    let mut cuts = BTreeMap::new();
    for row in rows {
        if let Some(cause) = row.cut {
            *cuts.entry(cause).or_default() += row.samples;
        }
    }
    cuts
}

/// Why stacks hang under `[cut]`, with a cure if one can work. It follows their number.
pub fn about_cut(cause: Cut, recording: &Recording) -> String {
    let facts = recording.facts();
    let is_linux = facts.is_linux();
    let is_perf = facts.capture.as_ref().is_some_and(|own| own.recorder.starts_with("perf"));
    let stack_copy = facts.capture.as_ref().map_or(0, |capture| capture.stack_copy);
    let reason = match cause {
        Cut::Depth if is_perf => {
            "at the limit; raise that of `--call-graph`, or kernel.perf_event_max_stack"
        }
        Cut::Depth if is_linux => "at the kernel's limit; raise kernel.perf_event_max_stack",
        Cut::Depth => "at the kernel's limit; raise kern.hwpmc.callchaindepth",
        Cut::Copy if is_perf && stack_copy < MAX_STACK_COPY => {
            "where the copy of the stack ended; record with `--call-graph dwarf,65528`"
        }
        Cut::Copy if stack_copy < MAX_STACK_COPY => {
            "where the copy of the stack ended; raise --stack-size, to at most 63k"
        }
        Cut::Copy => {
            "where the largest copy of a stack ends; build with -fno-omit-frame-pointer, and for \
             over 127 frames raise kernel.perf_event_max_stack"
        }
        Cut::FramePointer if is_perf => {
            "in code without frame pointers; record with `--call-graph dwarf` or with pmcstat-rs, \
             or build with -fno-omit-frame-pointer"
        }
        Cut::FramePointer if is_linux => {
            "in code without frame pointers; record with pmcstat-rs --unwind dwarf, \
             or build with -fno-omit-frame-pointer"
        }
        Cut::FramePointer => "in code without frame pointers; build with -fno-omit-frame-pointer",
        Cut::Generated if runs_java(recording) => {
            "in generated code that keeps no frame pointer; run Java with -XX:+PreserveFramePointer"
        }
        Cut::Generated => "in generated code; have its compiler keep frame pointers",
        Cut::UserStack => {
            "at the kernel's entry, as hwpmc drops the user stack of a thread that sleeps; \
             the event cpu-clock, as root, has all callers"
        }
        Cut::Other => "where no caller could be found",
    };
    format!("are cut {reason}")
}

fn runs_java(recording: &Recording) -> bool {
    recording.images().iter().any(|entry| entry.image.identity().base_name() == b"libjvm.so")
}

/// A warning for each cause that cuts many of the stacks in `profile`.
pub fn about_stacks(profile: &Profile, recording: &Recording) -> Vec<String> {
    // A file with copies of stacks has a warning of its own.
    if recording.facts().warnings.contains(&Warning::StackCopies) {
        return Vec::new();
    }
    let describe = |(cause, share)| format!("{share} of stacks {}", about_cut(cause, recording));
    frequent_cuts(profile.rows().iter()).into_iter().map(describe).collect()
}

/// Each cause that cuts many of the stacks in `rows`, with their share.
pub fn frequent_cuts<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> Vec<(Cut, String)> {
    let all: u64 = rows.clone().map(|row| row.samples).sum();
    let many = cuts(rows).into_iter().filter(|(_, samples)| samples * 100 >= all * MUCH_CUT);
    many.map(|(cause, samples)| (cause, percent(samples, all))).collect()
}
