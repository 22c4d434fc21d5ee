//! Loads the eBPF programs into the scheduler, and makes waits of their records.

use std::io;

use foldhash::HashMap;
use kmod_shim::bpf::{Hook, KernelTypes, Link, Map, MapKind, Program};
use kmod_shim::os::monotonic_nanoseconds;
use kmod_shim::perf_event::{Counter, Rate, Settings, Source};
use perf_format::{Record, Sample, kind};
use pmclog_format::extension::{LossCause, SampleWord};

use super::programs::{self, Maps, Offsets, Programs, state, word};
use super::sleepers::Sleeper;
use super::{Plan, Taken};
use crate::linux::labels::LabelReader;
use crate::linux::queues::Lane;
use crate::linux::stacks::StackBuilder;
use crate::linux::tasks::Tasks;
use crate::log::{Absence, Journal, Seen, Stretch};
use crate::thinning;

/// A waker whose thread never came back is forgotten when there are so many.
const MAX_WAKERS: usize = 1 << 16;
/// What is copied of a stack when so many threads wake at once that whole copies have no room.
const SHORT_COPY: u32 = 2 << 10;

/// The start of a record.
pub struct Words([u64; word::COUNT]);

impl Words {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let words: &[_; word::COUNT] = bytes.as_chunks().0.first_chunk()?;
        Some(Self(words.map(u64::from_ne_bytes)))
    }

    pub fn get(&self, position: usize) -> u64 {
        self.0[position]
    }

    /// What ties a wait to its waker.
    pub fn key(&self) -> (u64, u64) {
        (self.0[word::ID], self.0[word::SINCE])
    }

    fn stretch(&self, end: u64, length: usize, weight: usize) -> Stretch {
        Stretch { end, length: self.0[length], weight: self.0[weight] }
    }
}

pub struct Hooks {
    links: Vec<Link>,
    /// The kernel empties a map of counters when its descriptor is closed.
    _maps: Maps,
    iterators: [Program; 2],
    /// Those of each lane, with the short copies last.
    counters: [Vec<Counter>; 2],
    settings: [Settings; 2],
    stacks: StackBuilder,
    has_user_callers: bool,
    wakers: HashMap<(u64, u64), Seen>,
    reported_losses: u64,
    /// The threads that waited at the end, and when that was.
    sleepers: (Vec<Sleeper>, u64),
}

impl Hooks {
    pub fn open(plan: &Plan<'_>, labels: Option<&LabelReader>) -> io::Result<Self> {
        let Plan { request, targets, host, queues } = *plan;
        let watches_all = request.mode.is_system();
        let listed: Vec<_> = match watches_all {
            // Its own waits would only beget more.
            true => vec![std::process::id().cast_signed()],
            false => targets.command.into_iter().chain(targets.running(request)).collect(),
        };
        let outputs =
            || Map::new(MapKind::Counters, 4, 4, host.cpus.iter().max().map_or(1, |last| last + 1));
        let maps = Maps {
            listed: Map::new(MapKind::Hash, 4, 1, listed.len().max(1) as u32)?,
            cpus: Map::new(MapKind::PerCpuArray, 4, programs::CPU_SIZE, 1)?,
            scratch: Map::new(
                MapKind::PerCpuArray,
                4,
                programs::REGISTERS_SIZE + programs::KERNEL_STACK_SIZE,
                1,
            )?,
            threads: Map::for_each_task(programs::STATE_SIZE)?,
            outputs: [outputs()?, outputs()?],
        };
        listed.iter().try_for_each(|pid| maps.listed.set(&pid.to_ne_bytes(), Some(&[1])))?;

        let types = KernelTypes::read()?;
        let programs = Programs {
            maps: &maps,
            offsets: Offsets::new(&types).ok_or(io::ErrorKind::Unsupported)?,
            cost: thinning::cost(host.budget.frequency),
            watches_all,
            follows_children: request.toggles.descendants,
        };
        let label_code = labels.map(LabelReader::code_for_another_program).transpose()?;
        let arrival =
            programs.arrival(|code| label_code.iter().for_each(|own| own.append_to(code)));
        let after_switch = Some(Hook::Tracepoint("sched_exit_tp"))
            .filter(|hook| hook.find(&types).is_some())
            // Before Linux 6.16. perf_event has the scheduler call this, and it is never renamed.
            .unwrap_or(Hook::Function("__perf_event_task_sched_in"));
        let hooks = [
            (after_switch, arrival),
            (Hook::Tracepoint("sched_switch"), programs.switch()),
            (Hook::Tracepoint("sched_waking"), programs.waking()),
            (Hook::Tracepoint("task_newtask"), programs.birth()),
        ];
        let link = |(hook, code)| Program::load_for(hook, code, &types)?.link();
        let iterator = |code| Program::load_for(Hook::EachTask, code, &types);

        let plain = Settings {
            source: Source::PROGRAM_OUTPUT,
            rate: Some(Rate::Period(1)),
            call_chains: true,
            features: host.features,
            ..Settings::default()
        };
        let settings = [host.budget.stack_copy, host.budget.stack_copy.min(SHORT_COPY)]
            .map(|stack_copy| Settings { stack_copy, ..plain.clone() });
        let open = |index: usize| {
            let open_on = |&cpu: &u32| {
                let counter = Counter::open(&settings[index], None, Some(cpu), None)?;
                queues.connect(&counter, Some(cpu), [Lane::Waits, Lane::Switches][index])?;
                maps.outputs[index]
                    .set_counter(cpu, &counter)
                    .and(counter.start())
                    .map(|()| counter)
            };
            host.cpus.iter().map(open_on).collect::<io::Result<_>>()
        };
        Ok(Self {
            counters: [open(0)?, open(1)?],
            iterators: [iterator(programs.start())?, iterator(programs.end())?],
            links: hooks.into_iter().map(link).collect::<io::Result<_>>()?,
            settings,
            stacks: StackBuilder::default(),
            has_user_callers: request.toggles.user_call_chains,
            wakers: HashMap::default(),
            reported_losses: 0,
            sleepers: Default::default(),
            _maps: maps,
        })
    }

    pub fn start(&self) -> io::Result<()> {
        self.iterators[0].run_for_each_task().map(drop)
    }

    pub fn take(
        &mut self,
        (time, cpu, lane, raw): Taken<'_>,
        tasks: &mut Tasks,
        journal: &mut Journal,
    ) -> Option<Absence> {
        if raw.kind != kind::SAMPLE {
            // What the other lane has no room for comes to this one.
            if let (Lane::Switches, Some(Record::Lost(count))) = (lane, raw.decode()) {
                self.reported_losses += count;
                journal.loss(time, LossCause::Waits, count, Some(cpu));
            }
            return None;
        }
        let sample = self.settings[usize::from(lane == Lane::Switches)].layout().sample(raw)?;
        let words = Words::of(sample.output)?;
        let since = words.get(word::SINCE);
        let end = since + words.get(word::RUNNABLE_LENGTH);
        let is_waker = words.get(word::STATE) == state::RUNNABLE as u64;
        if !is_waker && self.is_among_sleepers(&words) {
            return None;
        }
        let seen = self.see((time, lane), &sample, tasks, journal);
        if is_waker {
            let name =
                [word::WAKER_NAME, word::WAKER_NAME + 1].map(|at| words.get(at).to_ne_bytes());
            tasks.name_stranger(time, (seen.pid, seen.tid), name.as_flattened(), journal);
            if self.wakers.len() == MAX_WAKERS {
                self.wakers.clear();
            }
            self.wakers.insert(words.key(), seen);
            return None;
        }
        Some(Absence {
            thread: seen,
            cpu,
            blocked: words.stretch(since, word::BLOCKED_LENGTH, word::BLOCKED_WEIGHT),
            waker: self.wakers.remove(&words.key()),
            runnable: words.stretch(end, word::RUNNABLE_LENGTH, word::RUNNABLE_WEIGHT),
            labels: tasks.labels.as_mut().map_or(Vec::new(), |labels| labels.take(cpu, &sample)),
        })
    }

    /// Whether a wait ended after the last look at its thread, which has counted it.
    fn is_among_sleepers(&self, words: &Words) -> bool {
        let (sleepers, stopped) = &self.sleepers;
        let position =
            sleepers.binary_search_by_key(&words.get(word::ID), |own| own.words.get(word::ID));
        let last = position.map_or(*stopped, |at| sleepers[at].words.get(word::SINCE));
        *stopped != 0 && words.get(word::SINCE) >= last
    }

    fn see(
        &mut self,
        (time, lane): (u64, Lane),
        sample: &Sample<'_>,
        tasks: &Tasks,
        journal: &mut Journal,
    ) -> Seen {
        let with_user_callers = self.has_user_callers && tasks.spaces.of(sample.pid).is_some();
        let settings = &self.settings[usize::from(lane == Lane::Switches)];
        let (frames, mut word) =
            self.stacks.build(sample, settings, with_user_callers, &tasks.spaces, 0);
        let [_, mut user] = sample.call_chain();
        if self.has_user_callers && !with_user_callers && user.next().is_some() {
            word = SampleWord::new(0, true);
        }
        // The innermost frame is that of our own program.
        let stack = journal.stack(time, frames.get(1..).unwrap_or_default(), word);
        Seen { pid: sample.pid, tid: sample.tid, stack }
    }

    pub fn stop(&mut self) -> io::Result<()> {
        let written = self.iterators[1].run_for_each_task()?;
        let stopped = monotonic_nanoseconds();
        self.sleepers = (Sleeper::read_all(&written, self.settings[0].stack_copy), stopped);
        Sleeper::drop_changed_stacks(&mut self.sleepers.0, &self.iterators[1].run_for_each_task()?);
        self.sleepers.0.sort_unstable_by_key(|sleeper| sleeper.words.get(word::ID));
        self.links.clear();
        Ok(())
    }

    pub fn finish(&mut self, tasks: &Tasks, journal: &mut Journal) -> Vec<Absence> {
        let (sleepers, end) = std::mem::take(&mut self.sleepers);
        let lost: u64 = self.counters[1].iter().flat_map(Counter::read).map(|own| own.lost).sum();
        journal.loss(end, LossCause::Waits, lost.saturating_sub(self.reported_losses), None);
        let absence = |sleeper: Sleeper| {
            let (frames, word) =
                sleeper.stack(&mut self.stacks, self.has_user_callers, &tasks.spaces);
            let words = &sleeper.words;
            let (pid, tid) = (words.get(word::PID) as i32, words.get(word::TID) as u32);
            let thread = Seen { pid, tid, stack: journal.stack(end, frames, word) };
            let since = words.get(word::SINCE);
            let length = end.saturating_sub(since);
            let last = Stretch { end, length, weight: length };
            if words.get(word::STATE) == state::BLOCKED as u64 {
                return Absence { thread, blocked: last, ..Absence::default() };
            }
            let blocked = words.stretch(since, word::BLOCKED_LENGTH, word::BLOCKED_WEIGHT);
            let waker = self.wakers.remove(&words.key());
            Absence { thread, blocked, waker, runnable: last, ..Absence::default() }
        };
        sleepers.into_iter().map(absence).collect()
    }
}
