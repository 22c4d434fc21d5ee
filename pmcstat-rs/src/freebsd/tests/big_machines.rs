//! 256 CPUs, with counters that many of them share.

use super::assert_refused;
use super::driver::{AMD, MESH, UNCORE};
use super::system::{Host, MAJOR_9, MAJOR_10, MESH_EVENT, PID};
use crate::failure::Status;

fn big(version: u32, class: u32) -> Host {
    let host = Host::new(version, &[(class, 48); 2]);
    host.machine().cpus = vec![true; 256];
    host
}

#[test]
fn a_shared_counter_is_started_once_and_has_one_column() {
    let on_a_node = format!("{MESH_EVENT},nodeid=4");
    for (version, class, event, step) in [
        (MAJOR_10, AMD, "l3_request_g1.caching_l3_cache_accesses", 16),
        (MAJOR_10, AMD, "dram_channel_data_controller_0", 256),
        (MAJOR_10, UNCORE, "unc_cbo_cache_lookup.any_es", 16),
        (MAJOR_10, MESH, &on_a_node, 128),
        (MAJOR_9, AMD, "cycles", 1),
    ] {
        let counts = big(version, class).start(&format!("-s {event}")).unwrap().stop();
        let cpus: Vec<_> = counts.iter().map(|count| count.cpu.unwrap()).collect();
        assert_eq!(cpus, Vec::from_iter((0..256).step_by(step)), "{event}");
    }
}

#[test]
fn a_shared_counter_neither_samples_nor_follows_a_process() {
    for flag in ["-O log -S", "-O log -P", "-p"] {
        let line = format!("{flag} l3_request_g1.caching_l3_cache_accesses app");
        assert_refused(&big(MAJOR_10, AMD), &line, Status::System, "only counts, with -s");
    }
}

#[test]
fn the_cpus_are_seldom_flushed_and_none_loses_its_samples() {
    let host = big(MAJOR_10, AMD);
    let mut run = host.start("-P cycles -O log app").unwrap();
    let before = host.machine().flushes;
    (0..256).for_each(|cpu| host.machine().sample(cpu, PID, &[0x1000]));
    let start = std::time::Instant::now();
    (0..15).for_each(|_| run.collect());
    let allowed = start.elapsed().as_millis() / (256 * 10) + 1;
    assert!(((host.machine().flushes - before) as u128) <= allowed);
    assert_eq!(run.finish().events()[0].samples(), 256);
}
