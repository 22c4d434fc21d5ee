//! Gives samples in the kernel their user callers, without changing their shares.
//!
//! hwpmc fetches a user stack when the thread leaves the kernel, and drops the sample if that is
//! over a tick later. So the counter whose samples are logged asks for none. A second counter of
//! the same event does, and overflows in step with the first: each sample has a twin that lends it
//! its user stack.
//!
//! A twin that is missing was dropped, which proves that its thread stayed in the kernel for a
//! tick. If that thread's next sample comes within the tick, both are of one call, and have the
//! same callers. Any other sample without a twin is marked as cut.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use pmclog_format::{CallChain, Format, PmcId};

use super::order::Entry;

/// Later records wait behind a sample for at most this long.
const MAX_WAIT_SECONDS: u64 = 2;
/// Twins are at most this part of a period apart.
const TWIN_PART: u64 = 8;

/// What a record gets added.
#[derive(Clone)]
pub enum Callers {
    None,
    Awaited,
    Found(Rc<[u64]>),
    Missing,
}

/// A thread's samples whose twins have not come.
#[derive(Default)]
struct Call {
    /// Their numbers in the queue.
    samples: Vec<u64>,
    latest: u64,
    /// Whether the counters were out of step, so that a missing twin proves nothing.
    is_in_doubt: bool,
}

/// Two counters on one CPU.
#[derive(Default)]
struct Pair {
    /// The latest sample of each, until it has met its twin.
    first: Option<Entry>,
    second: Option<Entry>,
    last_time: u64,
    twin_time: u64,
    calls: HashMap<u32, Call>,
}

#[derive(Default)]
struct Queue {
    records: VecDeque<(Entry, Callers)>,
    passed: u64,
}

impl Queue {
    fn settle(&mut self, call: &Call, callers: &Callers) {
        for index in call.samples.iter().filter_map(|number| number.checked_sub(self.passed)) {
            self.records[index as usize].1 = callers.clone();
        }
    }
}

pub struct UserCallers {
    format: Format,
    /// Stamps in a tick and in a second.
    tick: u64,
    second: u64,
    /// The first counter of each pair, by either.
    firsts: HashMap<PmcId, PmcId>,
    pairs: HashMap<(PmcId, u16), Pair>,
    queue: Queue,
    /// Those that have no user stack to miss.
    kernel_processes: HashSet<i32>,
    /// The samples in the kernel that have had no twin.
    orphans: u64,
    /// The kernel's drops as of the last three flushes, and those that have been called losses.
    dropped: [u64; 3],
    lost: u64,
    /// Whether a sampling counter has no second.
    pub has_unpaired: bool,
}

impl UserCallers {
    pub fn new(format: Format, stamps_per_second: u64, ticks_per_second: u64) -> Self {
        let (firsts, pairs, queue, kernel_processes) = Default::default();
        let (tick, second) = (stamps_per_second / ticks_per_second.max(1), stamps_per_second);
        Self {
            format,
            tick,
            second,
            firsts,
            pairs,
            queue,
            kernel_processes,
            orphans: 0,
            dropped: [0; 3],
            lost: 0,
            has_unpaired: false,
        }
    }

    pub fn pair(&mut self, first: PmcId, second: PmcId) {
        self.firsts.extend([(first, first), (second, first)]);
    }

    pub fn is_second(&self, pmc: PmcId) -> bool {
        self.firsts.get(&pmc).is_some_and(|&first| first != pmc)
    }

    /// Takes records in time order.
    pub fn push(&mut self, entry: Entry) {
        let chain = entry.raw(self.format).and_then(|raw| raw.call_chain());
        let Some((chain, &first)) = chain.and_then(|c| Some((c, self.firsts.get(&c.pmc)?))) else {
            return self.queue.records.push_back((entry, Callers::None));
        };
        let pair = self.pairs.entry((first, chain.cpu())).or_default();
        let (queue, is_first) = (&mut self.queue, chain.pmc == first);
        let other = if is_first { pair.second.take() } else { pair.first.take() };
        let twin = other.as_ref().and_then(|other| {
            let twin = other.raw(self.format)?.call_chain()?;
            let is_close = entry.time.abs_diff(other.time) <= pair.twin_time;
            (is_close && is_same_stack(&chain, &twin)).then_some(twin)
        });
        // Only a sample of the first counter can lack its twin while they are in step.
        let is_out_of_step =
            if is_first { other.is_some() && twin.is_none() } else { pair.second.take().is_some() };
        if is_out_of_step {
            pair.calls.drain().for_each(|(_, call)| queue.settle(&call, &Callers::Missing));
        }
        if is_first {
            pair.twin_time = entry.time.saturating_sub(pair.last_time).min(self.tick) / TWIN_PART;
            pair.last_time = entry.time;
            let mut call = pair.calls.remove(&chain.tid).unwrap_or_default();
            if chain.is_user_mode() || call.is_in_doubt || entry.time > call.latest + self.tick {
                queue.settle(&std::mem::take(&mut call), &Callers::Missing);
            }
            let mut callers = Callers::None;
            if !chain.is_user_mode() {
                callers = Callers::Awaited;
                self.orphans += 1;
                call.samples.push(queue.passed + queue.records.len() as u64);
                call.latest = entry.time;
                call.is_in_doubt = is_out_of_step;
                pair.calls.insert(chain.tid, call);
            }
            queue.records.push_back((entry.clone(), callers));
        } else if !chain.is_user_mode() && user_part(&chain).next().is_none() {
            self.kernel_processes.insert(chain.pid);
        }

        let Some(twin) = twin else {
            *(if is_first { &mut pair.first } else { &mut pair.second }) = Some(entry);
            return;
        };
        pair.first = None;
        if let Some(call) = pair.calls.remove(&chain.tid) {
            self.orphans -= 1;
            let callers: Vec<_> = user_part(if is_first { &twin } else { &chain }).collect();
            let callers =
                if callers.is_empty() { Callers::None } else { Callers::Found(callers.into()) };
            queue.settle(&call, &callers);
        }
    }

    /// Gives up the samples whose callers can no longer come, now that all up to `now` is here.
    pub fn advance(&mut self, now: u64) {
        let is_over = |_: &u32, call: &mut Call| now.saturating_sub(call.latest) > self.tick;
        for pair in self.pairs.values_mut() {
            for (_, call) in pair.calls.extract_if(is_over) {
                self.queue.settle(&call, &Callers::Missing);
            }
        }
    }

    /// The next record, if it need wait no longer.
    pub fn pop(&mut self, now: u64) -> Option<(Entry, Callers)> {
        let (entry, callers) = self.queue.records.front()?;
        let may_wait = now.saturating_sub(entry.time) <= MAX_WAIT_SECONDS * self.second;
        if matches!(callers, Callers::Awaited) && may_wait {
            return None;
        }
        self.queue.passed += 1;
        let (entry, mut callers) = self.queue.records.pop_front()?;
        if matches!(callers, Callers::Awaited | Callers::Missing) {
            let pid = entry.raw(self.format)?.call_chain()?.pid;
            callers =
                if self.kernel_processes.contains(&pid) { Callers::None } else { Callers::Missing };
        }
        Some((entry, callers))
    }

    /// Takes the samples that the kernel has dropped for want of a user stack since the last flush.
    /// Returns those that the log lacks, as far as that is known by now. The rest were twins.
    pub fn losses(&mut self, dropped: u64, is_last: bool) -> u64 {
        if self.firsts.is_empty() {
            return dropped;
        }
        // The orphans of a flush are seen only two flushes later.
        let [latest, earlier, oldest] = self.dropped;
        self.dropped = [latest + dropped, latest, earlier];
        let lost = if is_last { latest + dropped } else { oldest }.saturating_sub(self.orphans);
        // A first counter's sample waits only in user space, and then its twin is dropped too.
        let lost = if self.has_unpaired { lost } else { lost / 2 };
        let new = lost.saturating_sub(self.lost);
        self.lost += new;
        new
    }
}

fn is_user_address(address: &u64) -> bool {
    address >> 63 == 0
}

fn user_part<'a>(chain: &CallChain<'a>) -> impl Iterator<Item = u64> + use<'a> {
    chain.words.iter().skip_while(|address| !is_user_address(address))
}

/// The second interrupt may come a few instructions after the first.
fn is_same_stack(a: &CallChain<'_>, b: &CallChain<'_>) -> bool {
    let in_kernel = |address: &u64| !is_user_address(address);
    a.tid == b.tid
        && a.is_user_mode() == b.is_user_mode()
        && (a.is_user_mode() || {
            let [a, b] = [a, b].map(|chain| chain.words.iter().skip(1).take_while(in_kernel));
            a.eq(b)
        })
}
