//! From an event's name to perf_event's numbers. Model-specific names come from sysfs.

use std::fs;

use kmod_shim::perf_event::Source;

use super::host::Host;
use super::pmus::{Pmu, Scope};
use crate::backend::Unit;
use crate::events::{COMMON, Listed, Spec, is_same_name};
use crate::failure::Result;

const RAW: u32 = 4;
/// A generic event names its PMU in the bits of `config` from this one on.
const PMU_SHIFT: u32 = 32;
const IS_X86: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));

/// hwpmc's timers, and the nanoseconds between their ticks on a default FreeBSD.
const TIMERS: [(&str, u64); 3] =
    [("CLOCK.HARD", 1_000_000), ("CLOCK.STAT", 7_874_016), ("CLOCK.PROF", 123_031)];
const ONLY_ON_FREEBSD: [&str; 3] = ["PAGE_FAULT.READ", "PAGE_FAULT.WRITE", "LOCK.FAILED"];

/// An event on one PMU. An event has several parts where a processor has several kinds of core,
/// or a package several like units, such as memory controllers.
#[derive(Clone, Debug, Default)]
pub struct Part {
    /// Empty where the kernel chooses the PMU.
    pub pmu: String,
    pub source: Source,
    pub scope: Scope,
    pub unit: Unit,
    /// Whether the processor's cores count it.
    pub is_core: bool,
    /// For a kernel that takes no PMU in a generic event: the event without it.
    pub plain_source: Option<Source>,
    /// Whether the kernel finds the PMU only by the CPU that a counter is bound to.
    pub needs_cpu: bool,
    pub precision: u8,
}

impl Part {
    pub fn software(source: Source) -> Self {
        Self { source, ..Self::default() }
    }

    fn on(pmu: &Pmu, source: Source) -> Self {
        let scope = pmu.scope.clone();
        Self { pmu: pmu.name.clone(), source, scope, is_core: pmu.is_core, ..Self::default() }
    }
}

pub fn list(pmus: &[Pmu]) -> Vec<Listed> {
    let timers = TIMERS.iter().map(|(name, _)| Listed {
        name: (*name).into(),
        description: "cpu-clock, under the name of one of hwpmc's timers".into(),
    });
    let mut from_sysfs = Vec::new();
    let is_hybrid = pmus.iter().filter(|pmu| pmu.is_core).count() > 1;
    for pmu in pmus {
        for event in pmu.events() {
            let description = pmu.terms(&event);
            if is_hybrid || !pmu.is_core {
                let name = format!("{}/{event}/", pmu.name);
                from_sysfs.push(Listed { name, description: description.clone() });
            }
            if pmu.is_core {
                from_sysfs.push(Listed { name: event, description });
            }
        }
    }
    from_sysfs.sort_by(|a, b| a.name.cmp(&b.name));
    from_sysfs.dedup_by(|a, b| a.name == b.name);
    COMMON.iter().map(|event| event.listed()).chain(timers).chain(from_sysfs).collect()
}

/// The length of a tick, if `spec` is one of hwpmc's timers.
pub fn tick(spec: &Spec) -> Option<u64> {
    TIMERS.iter().find(|timer| is_same_name(timer.0, &spec.name)).map(|timer| timer.1)
}

/// The parts of the event `NAME` or `PMU/NAME/`. There is at least one.
pub fn parts(spec: &Spec, host: &Host) -> Result<Vec<Part>> {
    spec.refuse_others()?;
    if let Some(source) = super::tracepoints::find(spec) {
        return Ok(vec![Part::software(source?)]);
    }
    let unknown = || spec.unknown(&list(&host.pmus));
    let mut pmus: Vec<_> = host.pmus.iter().collect();
    let mut event = spec.clone();
    let named = spec.name.trim_end_matches('/').split_once('/');
    if let Some((wanted, name)) = named {
        pmus.retain(|pmu| is_same_name(&pmu.name, wanted) || is_same_name(pmu.family(), wanted));
        let inner = Spec::parse(name)?;
        event = Spec { name: inner.name, raw: inner.raw, ..event };
    }
    let cores: Vec<_> = pmus.iter().copied().filter(|pmu| pmu.is_core).collect();
    let built_in = match built_in_source(&event)? {
        Some(source) if named.is_some() && (cores.is_empty() || source.is_software()) => None,
        source => source,
    };
    if let Some(source) = built_in {
        if spec.shapes_counting() && !(IS_X86 && source.kind == RAW) {
            return Err(spec.refuse("edge, inv and cmask are for the hardware events of x86"));
        }
        return Ok(if source.is_software() {
            vec![Part::software(source)]
        } else if cores.iter().all(|pmu| pmu.scope == Scope::Everywhere) {
            vec![Part { source, is_core: true, ..Part::default() }]
        } else {
            cores.into_iter().map(|pmu| on_kind_of_core(pmu, source)).collect()
        });
    }
    let parts = from_sysfs(&pmus, &event)?;
    if !parts.is_empty() {
        Ok(parts)
    } else if ONLY_ON_FREEBSD.iter().any(|name| is_same_name(name, &spec.name)) {
        Err(spec.refuse("only FreeBSD has it"))
    } else {
        Err(unknown())
    }
}

/// The numbers of an event that needs no table of the machine's.
fn built_in_source(spec: &Spec) -> Result<Option<Source>> {
    let raw = |code| Source { kind: RAW, config: [code | spec.x86_qualifier_bits(), 0, 0] };
    Ok(if let Some(event) = spec.common() {
        let is_amd =
            || fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains("AuthenticAMD"));
        let (kind, config) = event.linux.ok_or_else(|| spec.refuse("Linux has no such event"))?;
        // The generic events take no qualifiers, so the processor's own code is needed for those.
        let code = (IS_X86 && spec.shapes_counting())
            .then(|| if is_amd() { event.amd } else { event.intel });
        Some(code.flatten().map_or(Source { kind, config: [config, 0, 0] }, raw))
    } else if tick(spec).is_some() {
        Some(Source::CPU_CLOCK)
    } else {
        spec.raw.map(raw)
    })
}

/// Without a PMU's type, the kernel would give a raw or generic event to one kind of core only.
fn on_kind_of_core(pmu: &Pmu, source: Source) -> Part {
    if source.kind == RAW {
        return Part::on(pmu, Source { kind: pmu.kind, ..source });
    }
    let config = [source.config[0] | u64::from(pmu.kind) << PMU_SHIFT, 0, 0];
    Part { plain_source: Some(source), ..Part::on(pmu, Source { config, ..source }) }
}

/// The event on all cores that have it, or else on all units of the first family that has it.
fn from_sysfs(pmus: &[&Pmu], spec: &Spec) -> Result<Vec<Part>> {
    let mut found = Vec::new();
    for &pmu in pmus {
        let event = pmu.events().into_iter().find(|event| is_same_name(event, &spec.name));
        found.extend(event.map(|event| (pmu, event)));
    }
    if found.iter().any(|(pmu, _)| pmu.is_core) {
        found.retain(|(pmu, _)| pmu.is_core);
    } else if let Some(&(first, _)) = found.first() {
        found.retain(|(pmu, _)| pmu.family() == first.family());
    }
    let qualifiers =
        [("edge", spec.edge.into()), ("inv", spec.invert.into()), ("cmask", spec.counter_mask)];
    let mut parts = Vec::new();
    for (pmu, event) in found {
        let mut terms = pmu.terms(&event);
        for (term, value) in qualifiers {
            if value != 0 {
                terms += &format!(",{term}={value}");
            }
        }
        let source = pmu
            .encode(&terms)
            .map_err(|term| spec.refuse(format!("its PMU does not take {term}")))?;
        parts.push(Part { unit: pmu.unit(&event), ..Part::on(pmu, source) });
    }
    Ok(parts)
}
