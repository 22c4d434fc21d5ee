//! `--off-cpu` against a program that measures its own waits, on Linux and on FreeBSD.

use serde_json::Value;
use testkit::{Scratch, assert_near, has_frame};

use crate::{view, with_programs};

/// What a thread of `waits.c` has measured, in nanoseconds.
pub struct Measured {
    role: String,
    pub wait: f64,
    life: f64,
    pub tid: String,
}

pub fn record(scratch: &Scratch, recorder: &str, roles: &str) -> Vec<Measured> {
    let parse = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let [wait, life] = [1, 2].map(|at| words[at].parse().unwrap());
        Measured { role: words[0].into(), wait, life, tid: words[3].into() }
    };
    scratch.sh(&format!("{recorder} ./waits {roles}")).lines().map(parse).collect()
}

pub fn of<'a>(threads: &'a [Measured], role: &str) -> &'a Measured {
    threads.iter().find(|thread| thread.role == role).unwrap()
}

/// The nanoseconds of the samples that `options` choose.
pub fn time(scratch: &Scratch, options: &str) -> f64 {
    scratch.run(&format!("pmc-view folded log {options}")).folded().values().sum::<u64>() as f64
}

/// The first row of `waits` whose stack has this function.
#[track_caller]
pub fn place(scratch: &Scratch, function: &str) -> Value {
    let table = view(scratch, "waits");
    let row =
        table["rows"].as_array().unwrap().iter().find(|row| has_frame(&row["stack"], function));
    row.unwrap_or_else(|| panic!("no wait in {function}: {table}")).clone()
}

pub const OURS: &str = "pmcstat-rs -q --off-cpu -O log";
const ON_ONE_CPU: &str = if cfg!(target_os = "linux") { "taskset -c 0" } else { "cpuset -l 0" };

#[test]
#[ignore = "needs root"]
fn a_lock_and_a_pipe_have_their_lengths_and_their_wakers() {
    let scratch = with_programs("waits");
    for (roles, waiter, kind, waker) in [
        (["contender", "holder"], "want_lock", "lock", "hold_lock"),
        (["consumer", "producer"], "consume", "stream", "produce"),
    ] {
        let threads = record(&scratch, OURS, &format!("{} pool pool pool", roles.join(" ")));
        let found = time(&scratch, &format!("--event off-cpu --focus ^{waiter}$"));
        assert_near(found, of(&threads, roles[0]).wait, 5.0);
        let row = place(&scratch, waiter);
        assert!(row["kind"] == kind && row["idle"] == false, "{row}");
        assert!(row["waker"]["thread"] == roles[1] && has_frame(&row["waker"]["stack"], waker));
        assert!((20_000_000..30_000_000).contains(&row["median"].as_u64().unwrap()), "{row}");
        assert_eq!(place(&scratch, "usleep")["waker"]["thread"], "[interrupt]");
        let pool = place(&scratch, "await_work");
        assert!(pool["idle"] == true && pool["threads"] == 3, "{pool}");
    }
}

/// Returns its id, and the nanoseconds that it waited.
fn record_storer(scratch: &Scratch) -> (String, f64) {
    if cfg!(target_os = "freebsd") {
        let storer = record(scratch, OURS, "5 storer").remove(0);
        return (storer.tid, storer.wait);
    }
    // Linux's CPU clocks are too rough for such short waits, so perf watches the same run.
    let perf = "perf record -q -N -B -e dummy --switch-events -o switches";
    let tid = record(scratch, &format!("{OURS} {perf}"), "20 storer").remove(0).tid;
    let switches = scratch
        .sh(&format!("perf script -i switches --show-switch-events --ns -F tid,time --tid {tid}"));
    let (mut waited, mut left_at) = (0.0, None);
    for line in switches.lines().filter(|line| line.split_whitespace().next() == Some(&tid)) {
        let seconds: f64 =
            line.split_whitespace().nth(1).unwrap().trim_end_matches(':').parse().unwrap();
        waited += left_at.take().map_or(0.0, |since| seconds - since);
        left_at = line.contains("SWITCH OUT").then_some(seconds);
    }
    (tid, waited * 1e9)
}

#[test]
#[ignore = "needs root, perf on Linux, and a disk under the build's folder"]
fn a_disk_and_a_lack_of_cpus_are_told_apart() {
    let scratch = with_programs("waits");
    let (tid, expected) = record_storer(&scratch);
    assert_near(time(&scratch, &format!("--event off-cpu --tid {tid}")), expected, 5.0);
    assert_eq!(place(&scratch, "store")["kind"], "disk");

    let threads = record(&scratch, &format!("{OURS} {ON_ONE_CPU}"), &"cruncher ".repeat(4));
    let expected = threads.iter().map(|thread| thread.wait).sum();
    assert_near(
        time(&scratch, "--event off-cpu --state runnable --focus ^compute$"),
        expected,
        5.0,
    );
    assert_eq!(view(&scratch, "waits")["rows"][0]["kind"], "cpu");
}

#[test]
#[ignore = "needs root"]
fn each_threads_times_add_up_to_its_life() {
    let scratch = with_programs("waits");
    for thread in record(&scratch, OURS, "200 holder contender cruncher") {
        let found = time(&scratch, &format!("--event wall --tid {}", thread.tid));
        // FreeBSD wakes a sleeper in the profile timer's own interrupt, so its next run is seldom
        // sampled. Under emulation such runs are long enough to matter.
        assert_near(found, thread.life, if cfg!(target_os = "linux") { 2.0 } else { 3.0 });
    }
}

#[test]
#[ignore = "needs root"]
fn a_storm_of_short_waits_is_thinned_and_keeps_its_total() {
    let scratch = with_programs("waits");
    // On one CPU no interrupt wakes a thread, which would count as running time.
    for thread in record(&scratch, &format!("{OURS} {ON_ONE_CPU}"), "200000 ping pong") {
        let found = time(&scratch, &format!("--event off-cpu --tid {}", thread.tid));
        assert_near(found, thread.wait, 5.0);
    }
    // There were 800,000 times blocked or runnable.
    let table = view(&scratch, "top --event off-cpu");
    assert!(table["samples"].as_u64().unwrap() < 60_000, "{table}");
}

#[test]
#[ignore = "needs root"]
fn a_wait_that_outlasts_the_recording_counts_for_the_part_inside() {
    let scratch = with_programs("waits");
    for scope in ["-t $!", "--all"] {
        scratch.sh(&format!(
            "rm -f started; mkfifo started; ./waits 9999 holder contender pool herald &
            trap 'kill $!' EXIT; cat started; sleep 0.1; {OURS} {scope} -l 2"
        ));
        let asleep = "--event off-cpu --comm waits --focus ^await_work$";
        assert_near(time(&scratch, asleep), 2e9, 10.0);
        assert_near(time(&scratch, &format!("{asleep} --time 1.5..1.75")), 0.25e9, 0.01);
    }
}
