//! Gives a row to the samples that hwpmc dropped while they waited for their user stack.
//!
//! Other losses strike all code alike. This one takes only the time in long system calls, so
//! without its row every other share would be too high.

use std::collections::BTreeMap;

use pmclog_format::PmcFlags;

use super::query::Query;
use super::shared::Counts;
use crate::history::{Context, Event};
use crate::model::{Function, Group, Location, Profile, Row, StackId};

pub fn add_rows(profile: &mut Profile, context: &Context, query: &Query) {
    if query.no_lost || query.keeps_samples {
        return;
    }
    let mut by_bucket = BTreeMap::<u32, u64>::new();
    for &(stamp, samples) in &context.late_samples {
        let seconds = context.facts.seconds(stamp);
        if query.selection.takes_any_sample_at(seconds) {
            let bucket = query.split.time.map_or(0, |axis| axis.column(seconds.unwrap_or(0.0)));
            *by_bucket.entry(bucket as u32).or_default() += samples.min(u32::MAX.into());
        }
    }
    if by_bucket.is_empty() {
        return;
    }
    // The kernel counts them for all events together.
    let (events, is_kernel) = events_that_wait(&context.events.list);
    let mut stack = StackId::EMPTY;
    if query.needs_stacks() {
        let function = profile.functions.push(Function::label(Function::LOST));
        let mark = profile.locations.push(Location { function, is_kernel, ..Location::default() });
        stack = profile.push_stack(stack, mark);
    }
    let all: u128 = events.iter().map(|event| u128::from(event.samples().max(1))).sum();
    let mut before = 0;
    for event in events {
        let share = before..before + u128::from(event.samples().max(1));
        before = share.end;
        if !query.takes_event(&event.name) {
            continue;
        }
        let group = Group { event: event.name.as_str().into(), is_lost: true, ..Group::default() };
        let group = profile.groups.push(group);
        for (&bucket, &lost) in &by_bucket {
            let up_to = |part| (u128::from(lost) * part / all) as u64;
            let Counts { samples, weight, squares } =
                Counts::of(up_to(share.end) - up_to(share.start), event.rate.max(1));
            let row = Row { stack, group, bucket, samples, weight, squares, ..Row::default() };
            profile.rows.extend((samples > 0).then_some(row));
        }
    }
}

/// With whether they wait in the kernel. Without `-U` only samples in user space wait, and seldom
/// for too long.
fn events_that_wait(events: &[Event]) -> (Vec<&Event>, bool) {
    let of_hwpmc = events.iter().filter(|event| event.sampler.is_none());
    let with = |flag| Vec::from_iter(of_hwpmc.clone().filter(|event| event.flags.contains(flag)));
    let waiting = with(PmcFlags::USER_CALL_CHAIN);
    if waiting.is_empty() { (with(PmcFlags::CALL_CHAIN), false) } else { (waiting, true) }
}
