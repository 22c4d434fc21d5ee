//! hwpmc's counters of a run: allocated, attached, started and read.

use std::rc::Rc;
use std::time::Duration;

use kmod_shim::freebsd::System;
use kmod_shim::hwpmc::{Allocation, Class, Errno, Hwpmc, Pmc, Sharing};
use pmclog_format::extension::EventInfo;
use pmclog_format::{Mode, PmcFlags, PmcId};

use super::events::Recipe;
use super::plan::Plan;
use super::{errors, number, sharing};
use crate::backend::{Count, Targets, chosen_cpus};
use crate::cli::Request;
use crate::failure::{Result, Status, Warnings};

const ATTACH_ATTEMPTS: usize = 20;

pub struct Counter {
    pub pmc: Pmc,
    /// The one that fetches the user callers of its samples.
    pub second: Option<Pmc>,
    pub class: Class,
    pub mode: Mode,
    pub info: EventInfo,
    pub count: Count,
    /// The bits of its values.
    width: u32,
    last_value: u64,
}

impl Counter {
    fn pmcs(&self) -> impl Iterator<Item = Pmc> {
        [self.pmc].into_iter().chain(self.second)
    }
}

pub struct HwpmcCounters {
    system: Rc<dyn System>,
    pub hwpmc: Hwpmc,
    pub all: Vec<Counter>,
    has_stopped: bool,
}

impl HwpmcCounters {
    pub fn new(system: Rc<dyn System>, hwpmc: Hwpmc) -> Self {
        Self { system, hwpmc, all: Vec::new(), has_stopped: false }
    }

    /// Allocates the counters of the request at `index`, but not their seconds.
    pub fn allocate(
        &mut self,
        (index, request): (usize, &Request),
        plan: &Plan,
        online: &[u32],
        warnings: &mut Warnings,
    ) -> Result<()> {
        let mode = request.mode;
        let cpus = if mode.is_system() { chosen_cpus(request, online, warnings)? } else { vec![] };
        let mut flags = plan.flags;
        if plan.second_period.is_some() {
            flags.0 &= !PmcFlags::USER_CALL_CHAIN.0;
        }
        let first = Allocation {
            mode: mode as u32,
            flags: flags.0,
            cpu: cpus.first().copied(),
            period: plan.period,
        };
        let mut recipe = plan.recipe.clone();
        let mut take = |own: &Self, wanted: &Allocation| {
            own.take(&mut recipe, wanted).map_err(|(errno, class)| {
                errors::allocating(errno, request, class, &*own.system, &own.hwpmc)
            })
        };
        let (pmc, class) = take(self, &first)?;
        self.add((pmc, class), first.cpu, (index, request), plan);

        let sharing = match &plan.recipe {
            Recipe::Encoded(ways) if ways[0].sharing() != Sharing::None => ways[0].sharing(),
            _ => self.hwpmc.sharing(pmc, class),
        };
        if sharing == Sharing::Machine && number(&*self.system, "vm.ndomains") > Some(1) {
            warnings.add(format!("{} counts in one package only; -c chooses which", plan.name));
        }
        for cpu in sharing::one_for_each_counter(&*self.system, sharing, &cpus).into_iter().skip(1)
        {
            let taken = take(self, &Allocation { cpu: Some(cpu), ..first })?;
            self.add(taken, Some(cpu), (index, request), plan);
        }
        Ok(())
    }

    /// Narrows `recipe` to the way that worked. All CPUs must have the same kind of counter, or
    /// they would be logged as different events.
    fn take(
        &self,
        recipe: &mut Recipe,
        wanted: &Allocation,
    ) -> Result<(Pmc, Class), (Errno, Class)> {
        let (outcome, class) = match recipe {
            Recipe::Named(class, spec) => (self.system.allocate_by_name(spec, wanted), *class),
            Recipe::Encoded(ways) => loop {
                match self.hwpmc.allocate(&ways[0], wanted) {
                    Err(Errno::EINVAL) if ways.len() > 1 => drop(ways.remove(0)),
                    outcome => {
                        ways.truncate(1);
                        break (outcome, ways[0].class());
                    }
                }
            },
        };
        let with_period = |pmc| match wanted.period {
            0 => Ok(pmc),
            period => self.hwpmc.set_period(pmc, period).map(|()| pmc),
        };
        outcome.and_then(with_period).map(|pmc| (pmc, class)).map_err(|errno| (errno, class))
    }

    fn add(
        &mut self,
        (pmc, class): (Pmc, Class),
        cpu: Option<u32>,
        (index, request): (usize, &Request),
        plan: &Plan,
    ) {
        let is_user_only = request.spec.user && !request.spec.kernel;
        let mut info = EventInfo::default();
        info.pmc = PmcId(pmc.0);
        info.name = plan.name.clone();
        info.requested = plan.requested.clone();
        info.period = plan.period;
        info.user_only = is_user_only;
        let bits = self.hwpmc.width(class).unwrap_or(64).clamp(1, 64);
        let count = Count {
            request: index,
            name: plan.name.clone(),
            cpu,
            bits,
            total: 0,
            coverage: 1.0,
            is_user_only,
            unit: Default::default(),
        };
        // Since major 10, the driver counts the overflows of Arm's narrow counters.
        let width = if class == Class::ARM && self.hwpmc.version() >> 24 >= 10 { 64 } else { bits };
        let mode = request.mode;
        self.all.push(Counter {
            pmc,
            second: None,
            class,
            mode,
            info,
            count,
            width,
            last_value: 0,
        });
    }

    /// Gives a second to all counters of the request at `index`, or to none. False for none.
    pub fn allocate_seconds(&mut self, index: usize, plan: &Plan, period: u64) -> bool {
        let (flags, mut recipe) = (plan.flags | PmcFlags::USER_CALL_CHAIN, plan.recipe.clone());
        let is_own = |counter: &Counter| counter.count.request == index;
        let mut seconds = Vec::new();
        for counter in self.all.iter().filter(|counter| is_own(counter)) {
            let (mode, cpu) = (counter.mode as u32, counter.count.cpu);
            match self.take(&mut recipe, &Allocation { mode, flags: flags.0, cpu, period }) {
                Ok((pmc, _)) => seconds.push(pmc),
                Err(_) => {
                    seconds.into_iter().for_each(|pmc| _ = self.hwpmc.release(pmc));
                    return false;
                }
            }
        }
        for (counter, pmc) in self.all.iter_mut().filter(|counter| is_own(counter)).zip(seconds) {
            counter.second = Some(pmc);
        }
        true
    }

    pub fn attach(&self, requests: &[Request], targets: &Targets) -> Result<()> {
        for counter in self.all.iter().filter(|counter| !counter.mode.is_system()) {
            if requests[counter.count.request].toggles.descendants && counter.mode.is_sampling() {
                self.refuse_ancestors(&targets.attached)?;
            }
            counter.pmcs().try_for_each(|pmc| self.attach_one(pmc, targets))?;
        }
        let of_processes = self.all.iter().filter(|counter| !counter.mode.is_system());
        let requests = of_processes.map(|counter| &requests[counter.count.request]);
        if let Some(widest) = requests.max_by_key(|request| request.toggles.descendants) {
            let pids = Vec::from_iter(targets.command.into_iter().chain(targets.running(widest)));
            self.system.watch_threads(&pids, widest.toggles.descendants);
        }
        Ok(())
    }

    fn attach_one(&self, pmc: Pmc, targets: &Targets) -> Result<()> {
        let mut has_target = false;
        for pid in targets.command.into_iter().chain(targets.attached.iter().copied()) {
            let mut outcome = self.hwpmc.attach(pmc, pid);
            // A process is busy while it execs.
            for _ in 1..ATTACH_ATTEMPTS {
                if outcome == Err(Errno::EBUSY) {
                    std::thread::sleep(Duration::from_millis(5));
                    outcome = self.hwpmc.attach(pmc, pid);
                }
            }
            match outcome {
                Ok(()) | Err(Errno::EEXIST) => has_target = true,
                Err(Errno::ESRCH) => {}
                Err(errno) => return Err(errors::attaching(errno, pid)),
            }
        }
        // Started without a target, it would attach itself to this process.
        if has_target {
            Ok(())
        } else {
            Err(Status::Data.because("the target processes have exited"))
        }
    }

    /// A sampling counter that gets attached to its owner logs nothing, for any target.
    fn refuse_ancestors(&self, attached: &[i32]) -> Result<()> {
        let parent = |pid: &i32| {
            Some(self.system.threads(*pid).first()?.parent).filter(|parent| parent != pid)
        };
        let mut line = std::iter::successors(Some(std::process::id().cast_signed()), parent);
        line.find(|pid| attached.contains(pid)).map_or(Ok(()), |pid| {
            Err(Status::System.because(format!(
                "-d would attach to pmcstat-rs itself, a descendant of process {pid}, and hwpmc would then \
                 log nothing; start it from elsewhere, or use -S"
            )))
        })
    }

    /// Starts those whose mode is chosen.
    pub fn start(&mut self, is_chosen: impl Fn(Mode) -> bool) -> Result<()> {
        for counter in self.all.iter_mut().filter(|counter| is_chosen(counter.mode)) {
            for pmc in counter.pmcs() {
                self.hwpmc.start(pmc).map_err(|errno| match errno {
                    Errno::ESRCH => Status::Data.because("the target processes have exited"),
                    _ => errors::doing("start a counter")(errno),
                })?;
            }
            // Starting sets every other counter to 0.
            if counter.class == Class::TSC {
                counter.last_value = read(&self.hwpmc, counter.pmc)?;
            }
        }
        Ok(())
    }

    /// Whether one must be read often, lest it wrap twice.
    pub fn has_narrow_counter(&self) -> bool {
        self.all.iter().any(|counter| counter.mode == Mode::SystemCounting && counter.width < 48)
    }

    pub fn read_counts(&mut self) -> Result<()> {
        let counting = self.all.iter_mut().filter(|counter| !counter.mode.is_sampling());
        for counter in counting.filter(|_| !self.has_stopped) {
            let value = read(&self.hwpmc, counter.pmc)?;
            let gained = value.wrapping_sub(std::mem::replace(&mut counter.last_value, value));
            let count = &mut counter.count;
            count.total = match counter.mode.is_system() {
                true => count.total + (gained & u64::MAX >> (64 - counter.width)),
                false => count.total.max(value),
            };
        }
        Ok(())
    }

    /// Takes the last counts, and gives the counters back.
    pub fn stop(&mut self) -> Result<()> {
        let pmcs: Vec<_> = self.all.iter().flat_map(Counter::pmcs).collect();
        // A counter whose last target has exited has stopped by itself.
        pmcs.iter().for_each(|&pmc| _ = self.hwpmc.stop(pmc));
        let outcome = self.read_counts();
        self.has_stopped = true;
        pmcs.iter().for_each(|&pmc| _ = self.hwpmc.release(pmc));
        outcome
    }
}

fn read(hwpmc: &Hwpmc, pmc: Pmc) -> Result<u64> {
    hwpmc.read(pmc).map_err(errors::doing("read a counter"))
}
