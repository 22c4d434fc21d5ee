//! From an event's name to what the driver takes.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kmod_shim::freebsd::System;
use kmod_shim::hwpmc::{Allocation, Class, Encoding, Errno, Hwpmc, Scope, Sharing};
use pmclog_format::Mode;

use super::{errors, plan, text};
use crate::events::{COMMON, Common, Listed, Spec, is_same_name};
use crate::failure::Result;

const CORE_CLASSES: [Class; 3] = [Class::INTEL, Class::AMD, Class::ARM];
/// libpmc's fixed tables for these name what the driver refuses, or what has a name here.
const UNLISTED_CLASSES: [Class; 4] = [Class::TSC, Class::SOFT, Class::AMD, Class::INTEL_FIXED];
/// No code runs without these.
const CERTAIN_EVENTS: [&str; 3] = ["cycles", "instructions", "branches"];
const COUNTING: Scope = Scope { user: true, kernel: true, samples: false };
const NO_COUNTERS: &str = "this machine has no working counters, as most virtual machines do not; \
                           cpu-clock needs none";

/// How to get a counter for an event.
#[derive(Clone, Debug)]
pub enum Recipe {
    /// By the first of these for which one is free.
    Encoded(Vec<Encoding>),
    /// From libpmc, by its name and qualifiers.
    Named(Class, String),
}

pub struct Catalogue<'a> {
    system: &'a dyn System,
    pub hwpmc: &'a Hwpmc,
    soft: Vec<(String, u32)>,
    /// The programmable counters, if the driver offers any.
    class: Option<Class>,
    trials: RefCell<HashMap<&'static str, Option<u64>>>,
}

impl<'a> Catalogue<'a> {
    pub fn new(system: &'a dyn System, hwpmc: &'a Hwpmc) -> Result<Self> {
        let soft = hwpmc.soft_events().map_err(errors::doing("list the software events"))?;
        let class = CORE_CLASSES.into_iter().find(|&class| hwpmc.width(class).is_some());
        Ok(Self { system, hwpmc, soft, class, trials: RefCell::default() })
    }

    /// The events that some mode takes.
    pub fn list(&self) -> Vec<Listed> {
        let common = COMMON.iter().filter(|event| {
            let spec = Spec { name: event.name.into(), ..Spec::default() };
            plan::has_timer(event) || self.recipe(&spec, COUNTING).is_ok()
        });
        let is_taken = |event: &Listed| {
            let spec = Spec { name: event.name.clone(), ..Spec::default() };
            self.recipe(&spec, COUNTING).is_ok_and(|recipe| self.is_taken(&recipe))
        };
        common.map(Common::listed).chain(self.own_events().filter(is_taken)).collect()
    }

    fn own_events(&self) -> impl Iterator<Item = Listed> {
        let described = |names: Vec<String>, description: &'static str| {
            names.into_iter().map(move |name| (name, description.into()))
        };
        let soft = self.soft.iter().map(|event| event.0.clone()).collect();
        let tsc = self.hwpmc.width(Class::TSC).map(|_| "TSC".into());
        let (model, mut fixed) = (self.system.model_events(), self.fixed_events());
        fixed.retain(|(_, name)| model.iter().all(|event| !is_same_name(&event.0, name)));
        let fixed = fixed.into_iter().map(|(_, name)| name).collect();
        described(soft, "One of hwpmc's software events")
            .chain(described(Vec::from_iter(tsc), "The time stamp counter, for -s"))
            .chain(model)
            .chain(described(fixed, "See pmc(3) and the pages that it names"))
            .map(|(name, description)| Listed { name, description })
    }

    fn fixed_events(&self) -> Vec<(Class, String)> {
        // On a processor that it has a table for, FreeBSD 12's libpmc exits at any other name.
        let classes = self.hwpmc.classes().filter(|_| self.hwpmc.version() >> 24 >= 10);
        let events =
            |class| self.system.class_events(class).into_iter().map(move |name| (class, name));
        classes.filter(|class| !UNLISTED_CLASSES.contains(class)).flat_map(events).collect()
    }

    /// Tables hold events that the driver does not take. It says the same if no counter is free.
    fn is_taken(&self, recipe: &Recipe) -> bool {
        let Recipe::Encoded(encodings) = recipe else { return true };
        let mode = Mode::SystemCounting as u32;
        let trial = Allocation { mode, flags: 0, cpu: Some(0), period: 0 };
        let for_process = Allocation { mode: Mode::ProcessCounting as u32, cpu: None, ..trial };
        let outcome = match self.hwpmc.allocate(&encodings[0], &trial) {
            Err(Errno::EPERM) if encodings[0] != Encoding::TSC => {
                self.hwpmc.allocate(&encodings[0], &for_process)
            }
            outcome => outcome,
        };
        match outcome {
            Ok(pmc) => self.hwpmc.release(pmc).is_ok(),
            Err(Errno::EINVAL) => self.class.is_some() && self.cycles_of_a_call().is_none(),
            Err(errno) => errno == Errno::EPERM,
        }
    }

    /// A virtual machine may offer counters that never count.
    pub fn has_counters(&self) -> bool {
        self.class.is_some() && self.cycles_of_a_call() != Some(0)
    }

    /// The cycles that a call into the driver takes, if a counter is free to tell.
    pub fn cycles_of_a_call(&self) -> Option<u64> {
        self.try_out("cycles")
    }

    /// The cycles in a second, as far as a moment tells.
    pub fn cycle_rate(&self) -> Option<u64> {
        let steps = self.steps("cycles", Duration::from_micros(500))?;
        // This process may have lost its CPU during some.
        let rates = steps.iter().map(|(cycles, time)| *cycles as f64 / time.as_secs_f64());
        Some(rates.fold(0.0, f64::max) as u64)
    }

    fn try_out(&self, name: &'static str) -> Option<u64> {
        let measure = || {
            let counts = self.steps(name, Duration::ZERO)?.into_iter().map(|step| step.0);
            Some(counts.filter(|&count| count > 0).min().unwrap_or(0))
        };
        *self.trials.borrow_mut().entry(name).or_insert_with(measure)
    }

    /// Counts an event in this process for `length`, several times, and says how long each took.
    fn steps(&self, name: &str, length: Duration) -> Option<Vec<(u64, Duration)>> {
        let spec = Spec { name: name.into(), ..Spec::default() };
        let wanted =
            Allocation { mode: Mode::ProcessCounting as u32, flags: 0, cpu: None, period: 0 };
        let encodings = self.core_encodings(&spec, COUNTING).ok()?;
        let pmc = encodings.iter().find_map(|way| self.hwpmc.allocate(way, &wanted).ok())?;
        let step = |_| {
            let (start, before) = (Instant::now(), self.hwpmc.read(pmc)?);
            while start.elapsed() < length {}
            Ok((self.hwpmc.read(pmc)?.wrapping_sub(before), start.elapsed()))
        };
        // Without a target it counts in its owner.
        let steps = self.hwpmc.start(pmc).and_then(|()| (0..4).map(step).collect());
        self.hwpmc.release(pmc).and(steps).ok()
    }

    pub fn soft(&self, name: &str) -> Option<Encoding> {
        let event = self.soft.iter().find(|event| is_same_name(&event.0, name));
        event.map(|event| Encoding::soft(event.1))
    }

    pub fn recipe(&self, spec: &Spec, scope: Scope) -> Result<Recipe> {
        let soft = match spec.common() {
            Some(event) => event.soft,
            None => self.soft(&spec.name).map(|_| &*spec.name),
        };
        if let Some(soft) = soft {
            return self.soft_recipe(soft, spec, scope);
        }
        let encodings = if is_same_name(&spec.name, "tsc") {
            vec![Encoding::TSC]
        } else if spec.common().is_some() || spec.raw.is_some() {
            self.require_counting(spec)?;
            self.core_encodings(spec, scope)?
        } else if let Some(encoding) = self.model_event(&spec.name, scope) {
            if encoding.sharing() == Sharing::None {
                self.require_counting(spec)?;
            }
            vec![encoding]
        } else {
            return self.fixed_recipe(spec);
        };
        spec.refuse_others()?;
        let qualify = |encoding: &Encoding| encoding.with_x86_bits(spec.x86_qualifier_bits());
        let encodings: Vec<_> = encodings.iter().filter_map(qualify).collect();
        if encodings.is_empty() {
            return Err(spec.refuse("edge, inv and cmask are for the programmable counters of x86"));
        }
        Ok(Recipe::Encoded(encodings))
    }

    /// libpmc gives AMD's L3 events to a core's counter, on which their codes mean other things.
    fn model_event(&self, name: &str, scope: Scope) -> Option<Encoding> {
        let encoding = self.system.model_event(name, scope)?;
        let is_of_l3 = name
            .get(..3)
            .is_some_and(|unit| ["l3_", "xi_"].iter().any(|l3| is_same_name(unit, l3)));
        if encoding.class() != Class::AMD || !is_of_l3 {
            return Some(encoding);
        }
        let family = text(self.system, "kern.hwpmc.cpuid")?.split('-').nth(1)?.parse().ok()?;
        Some(encoding.on_amd_l3(family))
    }

    pub fn soft_recipe(&self, soft: &str, spec: &Spec, scope: Scope) -> Result<Recipe> {
        spec.refuse_others()?;
        if spec.shapes_counting() || scope.user != scope.kernel {
            let reason = format!("it is hwpmc's software event {soft}, which takes no qualifier");
            return Err(spec.refuse(reason));
        }
        let encoding =
            self.soft(soft).ok_or_else(|| spec.refuse(format!("this kernel lacks {soft}")));
        Ok(Recipe::Encoded(vec![encoding?]))
    }

    fn fixed_recipe(&self, spec: &Spec) -> Result<Recipe> {
        // libpmc also takes a name after that of its class, as in ibs-op.
        let unprefixed = spec.name.split_once(['-', '_', '.']).map_or("", |(_, rest)| rest);
        let mut events = self.fixed_events().into_iter();
        let event = events
            .find(|event| [&spec.name, unprefixed].iter().any(|name| is_same_name(&event.1, name)));
        let Some((class, _)) = event else {
            let known = COMMON.iter().map(Common::listed).chain(self.own_events());
            return Err(spec.unknown(&Vec::from_iter(known)));
        };
        if class == Class::ARM {
            self.require_counting(spec)?;
        }
        let mut words = vec![spec.name.clone()];
        let flags =
            [(spec.user, "usr"), (spec.kernel, "os"), (spec.edge, "edge"), (spec.invert, "inv")];
        words.extend(flags.iter().filter(|flag| flag.0).map(|flag| flag.1.into()));
        words.extend((spec.counter_mask > 0).then(|| format!("cmask={}", spec.counter_mask)));
        words.extend(spec.others.iter().cloned());
        Ok(Recipe::Named(class, words.join(",")))
    }

    fn require_counting(&self, spec: &Spec) -> Result<()> {
        let certain =
            spec.common().map(|event| event.name).filter(|name| CERTAIN_EVENTS.contains(name));
        if !self.has_counters() {
            Err(spec.refuse(NO_COUNTERS))
        } else if certain.is_some_and(|name| self.try_out(name) == Some(0)) {
            Err(spec
                .refuse("its counter never counts, as happens in virtual machines; cycles does"))
        } else {
            Ok(())
        }
    }

    /// Those of a common or raw event.
    fn core_encodings(&self, spec: &Spec, scope: Scope) -> Result<Vec<Encoding>> {
        let class = self.class.ok_or_else(|| spec.refuse(NO_COUNTERS))?;
        let code = spec.common().map_or(spec.raw, |event| match class {
            Class::INTEL => event.intel,
            Class::AMD => event.amd,
            _ => event.arm,
        });
        let code = code.ok_or_else(|| {
            spec.refuse("hwpmc has no such event on this processor; -L lists its own")
        })?;
        if class == Class::ARM {
            let number = u16::try_from(code).ok().filter(|&number| number < 0x400);
            let number = number.ok_or_else(|| spec.refuse("its number is over 0x3ff"))?;
            return Ok(vec![Encoding::arm(number, scope)]);
        }
        // Intel has fixed counters for two events, which leaves the others free.
        let is_fixed = class == Class::INTEL
            && matches!(code, 0x3c | 0xc0)
            && self.hwpmc.width(Class::INTEL_FIXED).is_some();
        let classes = is_fixed.then_some(Class::INTEL_FIXED).into_iter().chain([class]);
        let older = Encoding::before_zen(code, scope)
            .filter(|_| class == Class::AMD && !spec.shapes_counting());
        Ok(classes.map(|class| Encoding::x86(class, code, scope)).chain(older).collect())
    }
}
