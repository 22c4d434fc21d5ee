//! Makes waits of perf_event's records of switches, which need no eBPF and tell no waker.

use std::io;

use foldhash::HashMap;
use kmod_shim::os::monotonic_nanoseconds;
use kmod_shim::perf_event::{COMMON_LAYOUT, Counter, Follow, Rate, Settings, Source};
use perf_format::{Record, kind};
use pmclog_format::extension::LossCause;

use super::{Plan, Taken};
use crate::linux::open::{self, Site};
use crate::linux::procfs;
use crate::linux::queues::Lane;
use crate::linux::stacks::StackBuilder;
use crate::linux::tasks::Tasks;
use crate::log::{Absence, Journal, Seen, Stretch};
use crate::thinning::{self, Thinner};

#[derive(Default)]
struct Thread {
    /// With the stack of its last departure.
    seen: Seen,
    first_seen: u64,
    /// When it left its CPU, and whether it could have gone on.
    left: Option<(u64, bool)>,
    credits: [u64; 2],
}

pub struct Switches {
    counters: Vec<(Site, Counter)>,
    /// Those of the counters that sample each departure, if the kernel allows them.
    sampling: Option<Settings>,
    has_user_callers: bool,
    stacks: StackBuilder,
    /// The processes that ran before; `None` for all.
    running: Option<Vec<i32>>,
    threads: HashMap<u32, Thread>,
    thinners: HashMap<u32, Thinner>,
    cost: u64,
    stopped: u64,
}

impl Switches {
    pub fn open(plan: &Plan<'_>) -> io::Result<Self> {
        let Plan { request, targets, host, queues } = *plan;
        let cpus: Vec<_> = host.cpus.iter().copied().map(Some).collect();
        let is_system = request.mode.is_system();
        let (sites, follow) = match (is_system, request.toggles.descendants) {
            (true, _) => (
                cpus.iter().map(|&cpu| Site { task: None, cpu, is_held: false }).collect(),
                Follow::Nothing,
            ),
            (_, follows) => (
                open::task_sites(targets.running(request), targets, &cpus),
                if follows { Follow::Descendants } else { Follow::Threads },
            ),
        };
        let open_all = |settings: &Settings, lane| {
            let mut counters = Vec::new();
            for &site in &sites {
                if let Some(counter) = open::open_at(settings, site, None)? {
                    queues.connect(&counter, site.cpu, lane)?;
                    counters.push((site, counter));
                }
            }
            io::Result::Ok(counters)
        };
        let common = Settings { follow, features: host.features, ..Settings::default() };
        let reporting = Settings {
            source: Source::NOTHING,
            exclude_kernel: true,
            reports_switches: true,
            ..common.clone()
        };
        let sampling = Settings {
            source: Source::CONTEXT_SWITCHES,
            rate: Some(Rate::Period(1)),
            call_chains: true,
            stack_copy: host.budget.stack_copy,
            ..common
        };
        let mut counters = open_all(&reporting, Lane::Switches)?;
        let sampling = match open_all(&sampling, Lane::Waits) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            samplers => samplers
                .map(|mut samplers| counters.append(&mut samplers))
                .map(|()| Some(sampling))?,
        };
        Ok(Self {
            counters,
            sampling,
            has_user_callers: request.toggles.user_call_chains,
            stacks: StackBuilder::default(),
            running: (!is_system).then(|| targets.running(request).collect()),
            threads: HashMap::default(),
            thinners: HashMap::default(),
            cost: thinning::cost(host.budget.frequency),
            stopped: 0,
        })
    }

    pub fn has_stacks(&self) -> bool {
        self.sampling.is_some()
    }

    pub fn start(&mut self) -> io::Result<()> {
        let now = monotonic_nanoseconds();
        self.counters.iter().filter(|(site, _)| !site.is_held).try_for_each(|own| own.1.start())?;
        for pid in self.running.take().unwrap_or_else(procfs::pids) {
            for tid in procfs::threads(pid) {
                if procfs::thread_state(pid, tid).is_some_and(|state| !b"RZX".contains(&state)) {
                    self.thread(now, (pid, tid.cast_unsigned())).left = Some((now, false));
                }
            }
        }
        Ok(())
    }

    fn thread(&mut self, time: u64, (pid, tid): (i32, u32)) -> &mut Thread {
        let new =
            || Thread { seen: Seen { pid, tid, stack: 0 }, first_seen: time, ..Thread::default() };
        self.threads.entry(tid).or_insert_with(new)
    }

    pub fn note(&mut self, time: u64, record: &Record<'_>) {
        match *record {
            Record::Fork { pid, tid, .. } => {
                self.threads.remove(&tid);
                self.thread(time, (pid, tid));
            }
            Record::Exit { tid, .. } => drop(self.threads.remove(&tid)),
            _ => {}
        }
    }

    pub fn take(
        &mut self,
        (time, cpu, lane, raw): Taken<'_>,
        tasks: &Tasks,
        journal: &mut Journal,
    ) -> Option<Absence> {
        if raw.kind == kind::SAMPLE {
            let settings = self.sampling.as_ref()?;
            let sample = settings.layout().sample(raw).filter(|sample| sample.pid > 0)?;
            let (frames, word) =
                self.stacks.build(&sample, settings, self.has_user_callers, &tasks.spaces, 0);
            let stack = journal.stack(time, frames, word);
            self.thread(time, (sample.pid, sample.tid)).seen.stack = stack;
            return None;
        }
        let (is_out, is_preempted) = match raw.decode()? {
            Record::Switch { is_out, is_preempted, .. } => (is_out, is_preempted),
            // The waits whose samples are lost have no stacks.
            Record::Lost(count) if lane == Lane::Switches => {
                journal.loss(time, LossCause::Waits, count, Some(cpu));
                return None;
            }
            _ => return None,
        };
        let task = COMMON_LAYOUT.origin(raw)?.task.filter(|(pid, _)| *pid > 0)?;
        if is_out {
            self.thread(time, task).left = Some((time, is_preempted));
            return None;
        }
        let (cost, thinner) = (self.cost, self.thinners.entry(cpu).or_default());
        let thread = self.threads.get_mut(&task.1)?;
        let (since, is_runnable) = thread.left.take()?;
        let lengths = (time.saturating_sub(since), time.saturating_sub(thread.first_seen));
        let weight =
            thinner.weigh(cost, time, lengths, &mut thread.credits[usize::from(is_runnable)]);
        let stretch = Stretch { end: time, length: lengths.0, weight };
        let absence = Absence { cpu, ..absence(thread.seen, stretch, is_runnable) };
        thread.seen.stack = 0;
        (weight > 0).then_some(absence)
    }

    pub fn stop(&mut self) -> io::Result<()> {
        self.stopped = monotonic_nanoseconds();
        self.counters.iter().try_for_each(|(_, counter)| counter.stop())
    }

    pub fn finish(&mut self) -> Vec<Absence> {
        let end = self.stopped;
        let unended = self.threads.drain().filter_map(|(tid, thread)| {
            // On a whole CPU, a thread's last departure follows its exit.
            procfs::thread_state(thread.seen.pid, tid.cast_signed())
                .filter(|own| !b"ZX".contains(own))?;
            let (since, is_runnable) = thread.left?;
            let length = end.saturating_sub(since);
            Some(absence(thread.seen, Stretch { end, length, weight: length }, is_runnable))
        });
        unended.collect()
    }
}

fn absence(thread: Seen, stretch: Stretch, is_runnable: bool) -> Absence {
    match is_runnable {
        true => Absence { thread, runnable: stretch, ..Absence::default() },
        false => Absence { thread, blocked: stretch, ..Absence::default() },
    }
}
