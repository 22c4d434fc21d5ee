//! From an event's name to what the driver takes, and from a frequency to a period.

use kmod_shim::freebsd::System;
use kmod_shim::hwpmc::{Allocation, Class, Encoding, Hwpmc, Scope};
use pmclog_format::Mode;

use super::{errors, number};
use crate::cli::Request;
use crate::events::{COMMON, Common, Listed, Spec, is_same_name};
use crate::failure::{Result, Warnings};

/// pmcstat's, for an event that has none of its own.
const DEFAULT_PERIOD: u64 = 65536;
/// In kernels that lack `kern.hwpmc.mincount`.
const FIXED_LEAST_PERIOD: u64 = 1000;
/// For a profile whose event the user did not choose. pmcstat's period gives ten times as many.
const DEFAULT_FREQUENCY: u64 = 3997;
/// For the timers that stand for Linux's, so that both systems sample alike.
const TIMER_FREQUENCY: u64 = 4000;
const TIMER: &str = "CLOCK.PROF";
/// The timers, and which integer of `kern.clockrate` has the rate of each.
const CLOCKS: [(&str, usize); 3] = [("CLOCK.HARD", 0), ("CLOCK.STAT", 3), (TIMER, 4)];

/// For each common event: libpmc's usual period, and its names on Intel and AMD.
const MODEL_NAMES: [(&str, u64, &str, &str); 6] = [
    ("cycles", 2_000_003, "cpu_clk_unhalted.thread_p", "ls_not_halted_cyc"),
    ("instructions", 2_000_003, "inst_retired.any_p", "ex_ret_instr"),
    ("branches", 400_009, "br_inst_retired.all_branches", "ex_ret_brn"),
    ("branch-misses", 400_009, "br_misp_retired.all_branches", "ex_ret_brn_misp"),
    ("cache-references", 100_003, "longest_lat_cache.reference", ""),
    ("cache-misses", 100_003, "longest_lat_cache.miss", ""),
];

/// A request as the driver will have it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    /// What was asked for, if this is a stand-in.
    pub requested: Option<String>,
    /// The ways to count it, the best first.
    pub encodings: Vec<Encoding>,
    /// 0 if it only counts.
    pub period: u64,
}

pub struct Catalogue<'a> {
    system: &'a dyn System,
    hwpmc: &'a Hwpmc,
    soft: Vec<(String, u32)>,
    /// The programmable counters, if the machine has any.
    class: Option<Class>,
}

impl<'a> Catalogue<'a> {
    pub fn new(system: &'a dyn System, hwpmc: &'a Hwpmc) -> Result<Self> {
        let soft = hwpmc.soft_events().map_err(errors::doing("list the software events"))?;
        let class = [Class::INTEL, Class::AMD, Class::ARM]
            .into_iter()
            .find(|&class| hwpmc.width(class).is_some());
        Ok(Self { system, hwpmc, soft, class })
    }

    pub fn list(&self) -> Vec<Listed> {
        let soft = self
            .soft
            .iter()
            .map(|(name, _)| (name.clone(), "One of hwpmc's software events".into()));
        let tsc = self
            .hwpmc
            .width(Class::TSC)
            .map(|_| ("TSC".into(), "The time stamp counter, for -s".into()));
        let others = soft.chain(tsc).chain(self.system.model_events());
        let others = others.map(|(name, description)| Listed { name, description });
        COMMON.iter().map(Common::listed).chain(others).collect()
    }

    pub fn plan(
        &self,
        request: &Request,
        frequency: Option<u64>,
        warnings: &mut Warnings,
    ) -> Result<Plan> {
        let (spec, samples) = (&request.spec, request.mode.is_sampling());
        let scope =
            Scope { user: spec.user || !spec.kernel, kernel: spec.kernel || !spec.user, samples };
        let common = spec.common();
        let lacks_cycles = self.class.is_none()
            && common.is_some_and(|event| event.name == "cycles")
            && !request.is_optional;
        let soft = match common {
            _ if lacks_cycles => Some(TIMER),
            Some(event) => event.soft,
            None => self.soft(&spec.name).map(|_| &*spec.name),
        };
        let mut plan = Plan {
            name: spec.name.clone(),
            requested: None,
            encodings: Vec::new(),
            period: DEFAULT_PERIOD,
        };
        if let Some(soft) = soft {
            if spec.shapes_counting() || scope.user != scope.kernel {
                return Err(spec.refuse(format!(
                    "it is hwpmc's software event {soft}, which takes no qualifier"
                )));
            }
            plan.encodings.push(
                self.soft(soft).ok_or_else(|| spec.refuse(format!("this kernel lacks {soft}")))?,
            );
        } else {
            (plan.encodings, plan.period) = self.hardware(spec, scope)?;
            let qualify = |encoding: &Encoding| encoding.with_x86_bits(spec.x86_qualifier_bits());
            plan.encodings = plan.encodings.iter().filter_map(qualify).collect();
            if plan.encodings.is_empty() {
                return Err(
                    spec.refuse("edge, inv and cmask are for the programmable counters of x86")
                );
            }
        }
        if lacks_cycles {
            plan.requested = Some(std::mem::replace(&mut plan.name, TIMER.into()));
            if !request.is_default {
                warnings.add(format!(
                    "this machine has no counter for {}; using the {TIMER} timer instead",
                    spec.name
                ));
            }
        }
        // The events in a second of a busy CPU, where that is known.
        let rate = match (soft, common.map(|event| event.name)) {
            (Some(soft), _) => self.clock_rate(soft),
            (None, Some("cycles" | "instructions")) => self.cycle_rate(),
            _ => None,
        };
        let is_timer = soft == Some(TIMER) && common.is_some();
        let frequency = frequency
            .or(is_timer.then_some(TIMER_FREQUENCY))
            .or((request.is_default && rate.is_some()).then_some(DEFAULT_FREQUENCY));
        plan.period = match (request.toggles.period, frequency, rate) {
            _ if !samples => 0,
            (Some(cycles), _, Some(ticks)) if lacks_cycles => {
                (cycles.saturating_mul(ticks) / self.cycle_rate().unwrap_or(1 << 31)).max(1)
            }
            (Some(period), ..) => period,
            (None, Some(frequency), Some(rate)) => ((rate + frequency / 2) / frequency).max(1),
            (None, frequency, _) => {
                if frequency.is_some() {
                    warnings.add(format!(
                        "hwpmc cannot hold {} to a frequency; its period is {}, and -n sets it",
                        plan.name, plan.period
                    ));
                }
                plan.period
            }
        };
        if samples {
            self.keep_to_least_period(&mut plan, warnings);
        }
        Ok(plan)
    }

    /// The driver would raise a short period without a word, and log the one that it was given.
    fn keep_to_least_period(&self, plan: &mut Plan, warnings: &mut Warnings) {
        let (least, cure) = match number(self.system, "kern.hwpmc.mincount") {
            Some(least) => (least, "`sysctl kern.hwpmc.mincount=1` allows less"),
            None => (
                self.try_least_period().unwrap_or(FIXED_LEAST_PERIOD),
                "this kernel allows no less",
            ),
        };
        if plan.period < least {
            warnings.add(format!(
                "the period of {} is {least}, not {}; {cure}",
                plan.name, plan.period
            ));
            plan.period = least;
        }
    }

    /// Only a system-wide counter shows its period. There is no log yet, so it leaves no record.
    fn try_least_period(&self) -> Option<u64> {
        let (encoding, mode) = (self.soft(TIMER)?, Mode::SystemSampling as u32);
        let pmc = self
            .hwpmc
            .allocate(&Allocation { encoding, mode, flags: 0, cpu: Some(0), period: 1 })
            .ok()?;
        let rows = self.hwpmc.rows(0);
        self.hwpmc.release(pmc).ok()?;
        Some(rows.ok()?.get(pmc.0 as usize & 0xff)?.period)
    }

    fn soft(&self, name: &str) -> Option<Encoding> {
        self.soft
            .iter()
            .find(|event| is_same_name(&event.0, name))
            .map(|event| Encoding::soft(event.1))
    }

    fn hardware(&self, spec: &Spec, scope: Scope) -> Result<(Vec<Encoding>, u64)> {
        if is_same_name(&spec.name, "tsc") {
            return Ok((vec![Encoding::TSC], DEFAULT_PERIOD));
        }
        let common = spec.common();
        if common.is_none() && spec.raw.is_none() {
            let (encoding, period) = self
                .system
                .model_event(&spec.name, scope)
                .ok_or_else(|| spec.unknown(&self.list()))?;
            return Ok((vec![encoding], period));
        }
        let no_counter =
            "this machine has no counters, as most virtual machines do not; cpu-clock needs none";
        let class = self.class.ok_or_else(|| spec.refuse(no_counter))?;
        let known =
            MODEL_NAMES.iter().find(|known| common.is_some_and(|event| event.name == known.0));
        let code = common.map_or(spec.raw, |event| match class {
            Class::INTEL => event.intel,
            Class::AMD => event.amd,
            _ => event.arm,
        });
        let code = code.ok_or_else(|| {
            spec.refuse("hwpmc has no such event on this processor; -L lists its own")
        })?;
        let period = known.map_or(DEFAULT_PERIOD, |known| known.1);
        if class == Class::ARM {
            let number = u16::try_from(code).ok().filter(|&number| number < 0x400);
            return Ok((
                vec![Encoding::arm(
                    number.ok_or_else(|| spec.refuse("its number is over 0x3ff"))?,
                    scope,
                )],
                period,
            ));
        }
        let model_name = known.map(|known| if class == Class::INTEL { known.2 } else { known.3 });
        let label = model_name.and_then(|name| self.system.model_event_index(name)).unwrap_or(0);
        // Intel has fixed counters for two events, which leaves the others free.
        let is_fixed = class == Class::INTEL
            && matches!(code, 0x3c | 0xc0)
            && self.hwpmc.width(Class::INTEL_FIXED).is_some();
        let classes = is_fixed.then_some(Class::INTEL_FIXED).into_iter().chain([class]);
        let older = Encoding::before_zen(code, scope)
            .filter(|_| class == Class::AMD && !spec.shapes_counting());
        Ok((
            classes.map(|class| Encoding::x86(class, code, label, scope)).chain(older).collect(),
            period,
        ))
    }

    fn clock_rate(&self, name: &str) -> Option<u64> {
        let (_, index) = CLOCKS.iter().find(|clock| is_same_name(clock.0, name))?;
        Some(
            u32::from_ne_bytes(*self.system.sysctl("kern.clockrate")?.as_chunks().0.get(*index)?)
                .into(),
        )
    }

    fn cycle_rate(&self) -> Option<u64> {
        let megahertz =
            || number(self.system, "dev.cpu.0.freq").map(|megahertz| megahertz * 1_000_000);
        number(self.system, "machdep.tsc_freq").or_else(megahertz).filter(|&rate| rate > 0)
    }
}
