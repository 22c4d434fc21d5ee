//! Decides how each request is served: by which counter or timer, and at what period.

use kmod_shim::freebsd::{Refusal, System};
use kmod_shim::hwpmc::{Allocation, Scope, Sharing};
use pmclog_format::{Mode, PmcFlags};

use super::dtrace::Timer;
use super::events::{Catalogue, Recipe};
use super::number;
use crate::cli::{Options, Request};
use crate::events::{Common, is_same_name};
use crate::failure::{Result, Warnings};

/// pmcstat's, for an event that has none of its own.
const DEFAULT_PERIOD: u64 = 65536;
/// libpmc's, for the common events.
const USUAL_PERIODS: [(&str, u64); 6] = [
    ("cycles", 2_000_003),
    ("instructions", 2_000_003),
    ("branches", 400_009),
    ("branch-misses", 400_009),
    ("cache-references", 100_003),
    ("cache-misses", 100_003),
];
/// In kernels that lack `kern.hwpmc.mincount`.
const FIXED_LEAST_PERIOD: u64 = 1000;
/// Not round numbers, so that sampling does not keep step with the target's own timers.
const FREQUENCIES: [u64; 6] = [3997, 1999, 997, 499, 251, 127];
/// A timer's interrupt is dear in a virtual machine.
const DTRACE_FREQUENCY: u64 = 997;
const DTRACE_SHORTEST_PERIOD: u64 = 200_000;
/// For all CPUs together, unless the user chooses the rate.
const MOST_SAMPLES_A_SECOND: u64 = 64_500;
const SOFT_TIMER: &str = "CLOCK.PROF";
/// hwpmc's timers, and which integer of `kern.clockrate` has the rate of each.
const CLOCKS: [(&str, usize); 3] = [("CLOCK.HARD", 0), ("CLOCK.STAT", 3), (SOFT_TIMER, 4)];
const NANOSECONDS: u64 = 1_000_000_000;

/// A request as hwpmc will have it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    /// What was asked for, if this is a stand-in.
    pub requested: Option<String>,
    pub recipe: Recipe,
    pub flags: PmcFlags,
    /// 0 if it only counts.
    pub period: u64,
    /// That of a second counter, which fetches the user callers of this one's samples.
    pub second_period: Option<u64>,
}

/// Whether a timer is the event, or can stand in for it.
pub fn has_timer(event: &Common) -> bool {
    event.name == "cycles" || event.soft == Some(SOFT_TIMER)
}

pub struct Planner<'a> {
    pub system: &'a dyn System,
    pub options: &'a Options,
    /// `None` if hwpmc is not loaded.
    pub catalogue: Option<Catalogue<'a>>,
    pub cpu_count: u64,
}

impl Planner<'_> {
    fn lacks_counter(&self, request: &Request) -> bool {
        is_cycles(request) && !self.catalogue.as_ref().is_some_and(Catalogue::has_counters)
    }

    /// Whether it is sampled by a timer, for which DTrace is best.
    pub fn wants_timer(&self, request: &Request) -> bool {
        request.mode.is_sampling()
            && request.spec.common().is_some_and(has_timer)
            && (!is_cycles(request) || self.lacks_counter(request))
            && !request.spec.shapes_counting()
    }

    pub fn timer(&self, request: &Request, warnings: &mut Warnings) -> Timer {
        if is_cycles(request) && !request.is_default {
            warnings.add(match self.catalogue {
                Some(_) => "this machine has no working counter for cycles; using DTrace's timer instead",
                None => "hwpmc is not loaded, so DTrace's timer stands in for cycles; `kldload hwpmc` loads it",
            });
        }
        let steps_a_second = match is_cycles(request) {
            true => self.cycle_rate().unwrap_or(1 << 31),
            false => self.clock_rate(SOFT_TIMER).unwrap_or(NANOSECONDS),
        };
        let usual = self.default_frequency(request).min(DTRACE_FREQUENCY);
        let frequency =
            request.toggles.period.is_none().then(|| self.options.frequency.unwrap_or(usual));
        let mut period = match (request.toggles.period, frequency) {
            (Some(steps), _) => steps.saturating_mul(NANOSECONDS) / steps_a_second,
            (None, frequency) => NANOSECONDS / frequency.unwrap_or(usual),
        };
        let is_too_fast = period < DTRACE_SHORTEST_PERIOD;
        if is_too_fast {
            warnings.add("DTrace samples at most 5000 times a second; using that rate");
            period = DTRACE_SHORTEST_PERIOD;
        }
        Timer {
            request: request.clone(),
            period,
            frequency: frequency.filter(|_| !is_too_fast).unwrap_or(NANOSECONDS / period),
            has_user_callers: request.has_call_chains() && !self.options.no_user_callers,
            has_waits: self.options.waits_like().is_some_and(|own| std::ptr::eq(own, request)),
        }
    }

    /// `refusal` is DTrace's, if that was tried first.
    pub fn counter(
        &self,
        catalogue: &Catalogue<'_>,
        request: &Request,
        refusal: Option<&Refusal>,
        warnings: &mut Warnings,
    ) -> Result<Plan> {
        let (spec, samples) = (&request.spec, request.mode.is_sampling());
        let scope =
            Scope { user: spec.user || !spec.kernel, kernel: spec.kernel || !spec.user, samples };
        let stands_in = self.lacks_counter(request) && !request.is_optional;
        let recipe = match stands_in {
            true => catalogue.soft_recipe(SOFT_TIMER, spec, scope)?,
            false => catalogue.recipe(spec, scope)?,
        };
        let is_shared =
            matches!(&recipe, Recipe::Encoded(ways) if ways[0].sharing() != Sharing::None);
        if is_shared && request.mode != Mode::SystemCounting {
            return Err(
                spec.refuse("its counter serves many CPUs at once, so it only counts, with -s")
            );
        }
        if stands_in && !request.is_default {
            warnings.add(format!(
                "this machine has no working counter for cycles; using the {SOFT_TIMER} timer instead"
            ));
        }
        let mut plan = Plan {
            name: if stands_in { SOFT_TIMER.into() } else { spec.name.clone() },
            requested: stands_in.then(|| spec.name.clone()),
            recipe,
            flags: request.flags(),
            period: 0,
            second_period: None,
        };
        if samples {
            plan.period = self.period(&plan, request, warnings);
            let least = self.keep_to_least_period(catalogue, &mut plan, request, refusal, warnings);
            if request.has_call_chains() && scope.kernel && !self.options.no_user_callers {
                let second = self.second_period(catalogue, &plan, request);
                plan.second_period = second.filter(|&period| period >= least);
            }
        }
        Ok(plan)
    }

    /// The ticks in a second, if the plan is for one of hwpmc's timers.
    fn tick_rate(&self, plan: &Plan, request: &Request) -> Option<u64> {
        self.clock_rate(request.spec.common().and_then(|event| event.soft).unwrap_or(&plan.name))
    }

    fn period(&self, plan: &Plan, request: &Request, warnings: &mut Warnings) -> u64 {
        let common = request.spec.common().map(|event| event.name);
        let ticks = self.tick_rate(plan, request);
        // The events in a second of a busy CPU, where that is known.
        let by_cycles = matches!(common, Some("cycles" | "instructions"));
        let rate = ticks.or_else(|| by_cycles.then(|| self.cycle_rate())?);
        let has_usual_rate = ticks.and(common).is_some() || request.is_default && rate.is_some();
        let frequency =
            self.options.frequency.or(has_usual_rate.then(|| self.default_frequency(request)));
        match (request.toggles.period, frequency, rate) {
            (Some(cycles), _, Some(ticks)) if plan.requested.is_some() => {
                (cycles.saturating_mul(ticks) / self.cycle_rate().unwrap_or(1 << 31)).max(1)
            }
            (Some(period), ..) => period,
            (None, Some(frequency), Some(rate)) => ((rate + frequency / 2) / frequency).max(1),
            (None, None, Some(rate)) if is_cycles(request) => {
                // Only samples that are less than a tick apart can share their user callers.
                let within_tick = rate / (2 * self.clock_rate("CLOCK.HARD").unwrap_or(1000) - 1);
                within_tick.min(USUAL_PERIODS[0].1).max(rate / self.default_frequency(request))
            }
            (None, frequency, _) => {
                let period = match USUAL_PERIODS.iter().find(|usual| Some(usual.0) == common) {
                    Some(usual) => usual.1,
                    None => self.system.model_period(&plan.name).unwrap_or(DEFAULT_PERIOD),
                };
                if frequency.is_some() {
                    warnings.add(format!(
                        "hwpmc cannot hold {} to a frequency; its period is {period}, and -n sets it",
                        plan.name
                    ));
                }
                period
            }
        }
    }

    fn default_frequency(&self, request: &Request) -> u64 {
        let cpus = if request.mode.is_system() { self.cpu_count } else { 1 };
        let fitting = FREQUENCIES.into_iter().find(|rate| rate * cpus <= MOST_SAMPLES_A_SECOND);
        fitting.unwrap_or(FREQUENCIES[FREQUENCIES.len() - 1])
    }

    /// The driver would raise a short period without a word, and log the one that it was given.
    /// Returns the shortest that it takes.
    fn keep_to_least_period(
        &self,
        catalogue: &Catalogue<'_>,
        plan: &mut Plan,
        request: &Request,
        refusal: Option<&Refusal>,
        warnings: &mut Warnings,
    ) -> u64 {
        let (least, cure) = match number(self.system, "kern.hwpmc.mincount") {
            Some(least) => (least, "`sysctl kern.hwpmc.mincount=1` allows less"),
            None => {
                let least = try_least_period(catalogue).unwrap_or(FIXED_LEAST_PERIOD);
                (least, "this kernel allows no less")
            }
        };
        if plan.period < least {
            let mut warning =
                format!("the period of {} is {least}, not {}", plan.name, plan.period);
            if let Some(ticks) = self.tick_rate(plan, request) {
                warning += &format!(", which gives only {} samples a second", ticks / least);
            }
            warnings.add(match refusal {
                Some(Refusal::NotPermitted) => {
                    format!("{warning}; run as root to sample by DTrace instead, or {cure}")
                }
                Some(refusal) => format!("{warning}; {cure}; DTrace did not start: {refusal}"),
                None => format!("{warning}; {cure}"),
            });
            plan.period = least;
        }
        least
    }

    /// `None` unless two counters of the event can be kept in step. `user_callers.rs` says why.
    fn second_period(
        &self,
        catalogue: &Catalogue<'_>,
        plan: &Plan,
        request: &Request,
    ) -> Option<u64> {
        if self.tick_rate(plan, request).is_some() {
            // A tick may fall between the starts of two counters on a CPU.
            return (!request.mode.is_system() || plan.period == 1).then_some(plan.period);
        }
        // The second starts later, and gains on the first until one interrupt serves both. It gains
        // less each time than an interrupt takes to arrive, and so never gets ahead.
        let gain = catalogue.cycles_of_a_call().filter(|_| is_cycles(request))? / 8;
        Some(plan.period - gain.min(plan.period / 64))
    }

    pub fn clock_rate(&self, name: &str) -> Option<u64> {
        let (_, index) = CLOCKS.iter().find(|clock| is_same_name(clock.0, name))?;
        let rates = self.system.sysctl("kern.clockrate")?;
        Some(u32::from_ne_bytes(*rates.as_chunks().0.get(*index)?).into()).filter(|&rate| rate > 0)
    }

    fn cycle_rate(&self) -> Option<u64> {
        let megahertz =
            || number(self.system, "dev.cpu.0.freq").map(|megahertz| megahertz * 1_000_000);
        let measured = || self.catalogue.as_ref()?.cycle_rate();
        number(self.system, "machdep.tsc_freq")
            .or_else(megahertz)
            .or_else(measured)
            .filter(|&rate| rate > 0)
    }
}

fn is_cycles(request: &Request) -> bool {
    request.spec.common().is_some_and(|event| event.name == "cycles")
}

/// Only a system-wide counter shows its period. There is no log yet, so it leaves no record.
fn try_least_period(catalogue: &Catalogue<'_>) -> Option<u64> {
    let (hwpmc, mode) = (catalogue.hwpmc, Mode::SystemSampling as u32);
    let wanted = Allocation { mode, flags: 0, cpu: Some(0), period: 1 };
    let pmc = hwpmc.allocate(&catalogue.soft(SOFT_TIMER)?, &wanted).ok()?;
    let rows = hwpmc.set_period(pmc, 1).and_then(|()| hwpmc.rows(0));
    hwpmc.release(pmc).ok()?;
    Some(rows.ok()?.get(pmc.0 as usize & 0xff)?.period)
}
