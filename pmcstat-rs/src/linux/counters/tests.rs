//! Multiplexing on made-up machines. Times are in milliseconds here.

use kmod_shim::perf_event::Reading;

use super::counting::Scaled;
use super::multiplexing;
use super::totals::Totals;
use crate::linux::tests::machines::{Planned, alder_lake, xeon};

const MILLISECOND: u64 = 1_000_000;

/// The totals when the target ran for `on_cpus`, and each counter has a value and a running time.
fn totals(planned: &Planned, on_cpus: [u64; 4], counters: &[(u64, u64)]) -> Totals {
    let mut totals = Totals::default();
    for &(part, site) in &planned.counters {
        totals.add(&planned.plan, part, site);
    }
    let whole: u64 = on_cpus.iter().sum();
    let time = |cpu: Option<u32>| MILLISECOND * cpu.map_or(whole, |cpu| on_cpus[cpu as usize]);
    let times = totals.clocks().map(|clock| (clock, time(clock.site.cpu))).collect();
    let reading = |&(value, running): &(u64, u64)| Reading {
        value,
        enabled: whole * MILLISECOND,
        running: running * MILLISECOND,
        lost: 0,
    };
    totals.update(&Vec::from_iter(counters.iter().map(reading)), &times);
    totals
}

#[test]
fn kinds_of_core_are_summed_and_each_is_scaled_by_its_own_time() {
    let planned = alder_lake().plan("-p cycles").unwrap();
    let count = |on_cpus, small, large| {
        let whole = totals(&planned, on_cpus, &[small, large]).whole();
        (whole.total(), whole.coverage())
    };
    assert_eq!(count([10, 10, 30, 50], (800, 80), (1000, 20)), (1800, 1.0));
    assert_eq!(count([0, 0, 30, 70], (800, 100), (0, 0)), (800, 1.0));
    assert_eq!(count([10, 10, 30, 50], (400, 40), (1000, 20)), (1800, 0.6));
    let half_counted = totals(&planned, [25; 4], &[(0, 0), (1000, 50)]).whole();
    assert_eq!((half_counted.estimate(), half_counted.coverage()), (2000, 0.5));
}

#[test]
fn logged_counts_are_scaled_for_multiplexing_but_not_for_other_cpus() {
    let planned = xeon().plan("-E -p cycles").unwrap();
    let total =
        |counters: [(u64, u64); 4]| totals(&planned, [60, 40, 0, 0], &counters).whole().total();
    assert_eq!(total([(600, 60), (400, 40), (0, 0), (0, 0)]), 1000);
    assert_eq!(total([(300, 30), (200, 20), (0, 0), (0, 0)]), 1000);
}

#[test]
fn the_units_of_a_package_add_up_in_its_column() {
    let planned = xeon().plan("-s cas_count_read").unwrap();
    let totals = totals(&planned, [100, 0, 0, 0], &[(1, 100), (20, 100), (300, 100), (2000, 50)]);
    let columns = totals.by_cpu().into_iter().map(|(cpu, sum)| (cpu, sum.total()));
    assert_eq!(Vec::from_iter(columns), [(Some(0), 301), (Some(2), 4020)]);
}

#[test]
fn a_sampler_s_time_without_a_counter_is_told_and_logged() {
    let planned = alder_lake().plan("-P cycles").unwrap();
    let report = |running| {
        let whole = totals(&planned, [25; 4], &[(9, running); 4]).whole();
        multiplexing::report(&planned.plan, &whole, &Scaled::default())
    };
    assert_eq!(report(25), (0, None));
    let warning =
        "cycles had a hardware counter for 40.0% of the time; it has no samples of the rest";
    assert_eq!(report(10), (60, Some(warning.into())));
    assert!(report(0).1.unwrap().contains("never got a hardware counter"));
}

#[test]
fn counts_at_context_switches_are_said_to_be_low() {
    let planned = xeon().plan("-W -p cycles").unwrap();
    let half = totals(&planned, [20; 4], &[(9, 10); 4]).whole();
    let (missed, warning) = multiplexing::report(&planned.plan, &half, &half);
    assert!(missed == 40 && warning.unwrap().ends_with("too low"));
    let (missed, warning) = multiplexing::report(&planned.plan, &half, &Scaled::default());
    assert!(missed == 0 && warning.unwrap().ends_with("scaled up"));
}
