//! Tells a thread that waits for work from one that waits in the middle of it.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use pmc_profile::{Profile, StackId, State, Table};

use super::kinds::Kind;
use crate::options::By;

/// A place that has less than one in so many parts of another's time is no main loop beside it.
const LEAST_PART: u64 = 20;
/// Of a thread's other places, the longest are enough to compare with.
const MOST_COMPARED: usize = 16;

type Ids = [Option<i64>; 2];

#[derive(Default)]
struct Thread {
    /// The time and the number of its waits in each stack that may be idle.
    waits: HashMap<StackId, (u64, u64)>,
    running: HashMap<StackId, u64>,
}

/// The threads and the stacks in which they are idle when they are blocked.
pub fn find(profile: &Profile, kinds: &Table<StackId, Kind>) -> HashSet<(Ids, StackId)> {
    let mut threads = HashMap::<Ids, Thread>::default();
    let mut readers = HashMap::<StackId, HashSet<Ids>>::default();
    let is_writing = profile.stacks_with(|at| {
        at.is_kernel
            && ["write", "send"].iter().any(|verb| profile[at.function].name.contains(verb))
    });
    for row in profile.rows() {
        let (group, kind) = (&profile[row.group], kinds[row.stack]);
        let (ids, is_reading) =
            (By::Thread.ids(group), kind == Kind::Stream && !is_writing[row.stack]);
        let thread = threads.entry(ids).or_default();
        if group.state == Some(State::Running) {
            let sum = thread.running.entry(row.stack).or_default();
            *sum = sum.saturating_add(row.weight);
        } else if group.state == Some(State::Blocked)
            && (is_reading || matches!(kind, Kind::Event | Kind::Job))
        {
            let (time, count) = thread.waits.entry(row.stack).or_default();
            (*time, *count) = (time.saturating_add(row.weight), *count + row.samples);
            readers.entry(row.stack).or_default().extend(is_reading.then_some(ids));
        }
    }
    let user_part = profile.fold_stacks(StackId::EMPTY, |outer, stack| {
        if profile[profile.last(stack)].is_kernel { outer } else { stack }
    });
    let mut idle = HashSet::default();
    for (ids, thread) in threads {
        let work = thread.work_under_callers(profile, &user_part);
        let mut loops: Vec<_> = thread.waits.iter().filter(|(_, (_, count))| *count > 1).collect();
        loops.sort_by_key(|&(stack, (time, _))| (Reverse(time), stack));
        loops.truncate(MOST_COMPARED);
        for (&stack, &(time, _)) in &thread.waits {
            let is_within_work = loops.iter().any(|&(&other, &(other_time, _))| {
                let [own, others] = fork(profile, user_part[stack], user_part[other]);
                other_time >= time / LEAST_PART && work.get(&own) > work.get(&others)
            });
            // One reader is starved by its writer, but several are a pool.
            if !is_within_work && readers[&stack].len() != 1 {
                idle.insert((ids, stack));
            }
        }
    }
    idle
}

impl Thread {
    /// Its time on a CPU under each user stack, but for the calls in which it waits.
    fn work_under_callers(
        &self,
        profile: &Profile,
        user_part: &Table<StackId, StackId>,
    ) -> HashMap<StackId, u64> {
        let mut work = HashMap::<_, u64>::default();
        if self.waits.len() < 2 {
            return work;
        }
        let calls: HashSet<_> = self.waits.keys().map(|&stack| user_part[stack]).collect();
        for (&stack, &time) in self.running.iter().filter(|own| !calls.contains(&user_part[*own.0]))
        {
            for outer in profile.path(user_part[stack]) {
                let sum = work.entry(outer).or_default();
                *sum = sum.saturating_add(time);
            }
        }
        work
    }
}

/// The outermost frames in which two stacks differ. One that ends before has the empty stack.
fn fork(profile: &Profile, a: StackId, b: StackId) -> [StackId; 2] {
    let [mut a, mut b] = [a, b].map(|stack| Vec::from_iter(profile.path(stack)));
    while a.last().is_some() && a.last() == b.last() {
        a.pop();
        b.pop();
    }
    [a, b].map(|mut path| path.pop().unwrap_or(StackId::EMPTY))
}
