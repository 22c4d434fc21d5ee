//! Tells which CPUs share a counter. Started on two of them, it would count twice, and a kernel
//! with INVARIANTS would panic.

use kmod_shim::freebsd::System;
use kmod_shim::hwpmc::Sharing;
use regex::Regex;

use super::{number, text};

/// The first of `cpus` for each counter.
pub fn one_for_each_counter(system: &dyn System, sharing: Sharing, cpus: &[u32]) -> Vec<u32> {
    let caches = if sharing == Sharing::Cache { last_level_caches(system) } else { Vec::new() };
    let counter_of = |cpu: u32| match sharing {
        Sharing::None => Some(cpu.into()),
        Sharing::Cache => caches.iter().position(|cpus| cpus.contains(&cpu)).map(|at| at as u64),
        Sharing::Domain => number(system, &format!("dev.cpu.{cpu}.%domain")),
        Sharing::Machine => None,
    };
    let mut seen = std::collections::BTreeSet::new();
    cpus.iter().copied().filter(|&cpu| seen.insert(counter_of(cpu))).collect()
}

/// The CPUs of each, from the scheduler's description.
fn last_level_caches(system: &dyn System) -> Vec<Vec<u32>> {
    let topology = text(system, "kern.sched.topology_spec").unwrap_or_default();
    let group =
        Regex::new(r#"cache-level="3">\s*<cpu [^>]*>([0-9, ]*)</cpu>"#).expect("it is valid");
    let cpus = |list: &str| list.split(", ").filter_map(|cpu| cpu.parse().ok()).collect();
    group.captures_iter(&topology).map(|found| cpus(&found[1])).collect()
}
