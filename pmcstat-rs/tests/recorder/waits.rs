//! `--off-cpu` against programs that measure their own waits, and against PostgreSQL and perf.

use serde_json::Value;
use testkit::Scratch;

use crate::{AS_NOBODY, AWAIT, scratch, top, view, with_programs};

/// What a thread of `waits.c` has measured, in nanoseconds.
struct Measured {
    role: String,
    wait: f64,
    life: f64,
    tid: String,
}

fn record(scratch: &Scratch, recorder: &str, roles: &str) -> Vec<Measured> {
    let parse = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let [wait, life] = [1, 2].map(|at| words[at].parse().unwrap());
        Measured { role: words[0].into(), wait, life, tid: words[3].into() }
    };
    scratch.sh(&format!("{recorder} ./waits {roles}")).lines().map(parse).collect()
}

fn of<'a>(threads: &'a [Measured], role: &str) -> &'a Measured {
    threads.iter().find(|thread| thread.role == role).unwrap()
}

/// The nanoseconds of the samples that `options` choose.
fn time(scratch: &Scratch, options: &str) -> f64 {
    scratch.run(&format!("pmc-view folded log {options}")).folded().values().sum::<u64>() as f64
}

#[track_caller]
fn assert_near(found: f64, expected: f64, percent: f64) {
    assert!((found / expected - 1.0).abs() < percent / 100.0, "{found} and not {expected}");
}

fn has_frame(stack: &Value, name: &str) -> bool {
    stack.as_array().unwrap().iter().any(|frame| frame == name)
}

/// The first row of `waits` whose stack has this function.
#[track_caller]
fn place(scratch: &Scratch, function: &str) -> Value {
    let table = view(scratch, "waits");
    let row =
        table["rows"].as_array().unwrap().iter().find(|row| has_frame(&row["stack"], function));
    row.unwrap_or_else(|| panic!("no wait in {function}: {table}")).clone()
}

const OURS: &str = "pmcstat-rs -q --off-cpu -O log";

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

#[test]
#[ignore = "needs root, and a disk under the build's folder"]
fn a_disk_and_a_lack_of_cpus_are_told_apart() {
    let scratch = with_programs("waits");
    let threads = record(&scratch, OURS, "100 storer");
    assert_near(time(&scratch, "--event off-cpu --focus ^store$"), threads[0].wait, 5.0);
    assert_eq!(place(&scratch, "store")["kind"], "disk");

    let threads = record(&scratch, &format!("{OURS} taskset -c 0"), &"cruncher ".repeat(4));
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
    for thread in record(&scratch, OURS, "holder contender cruncher") {
        let found = time(&scratch, &format!("--event wall --tid {}", thread.tid));
        assert_near(found, thread.life, 2.0);
    }
}

#[test]
#[ignore = "needs root"]
fn a_storm_of_short_waits_is_thinned_and_keeps_its_total() {
    let scratch = with_programs("waits");
    // On one CPU no interrupt wakes a thread, which would count as running time.
    for thread in record(&scratch, &format!("{OURS} taskset -c 0"), "400000 ping pong") {
        let found = time(&scratch, &format!("--event off-cpu --tid {}", thread.tid));
        assert_near(found, thread.wait, 5.0);
    }
    let table = view(&scratch, "top --event off-cpu");
    assert!(table["samples"].as_u64().unwrap() < 20_000, "{table}");
}

#[test]
#[ignore = "needs root"]
fn a_wait_that_outlasts_the_recording_counts_for_the_part_inside() {
    let scratch = with_programs("waits");
    for scope in ["-t $!", "--all"] {
        scratch.sh(&format!(
            "{AWAIT}; ./waits 9999 holder contender pool & trap 'kill $!' EXIT
            await has_threads $! 4; sleep 0.1; {OURS} {scope} -l 1"
        ));
        let asleep = "--event off-cpu --comm waits --focus ^await_work$";
        assert_near(time(&scratch, asleep), 1e9, 10.0);
        assert_near(time(&scratch, &format!("{asleep} --time 0.25..0.5")), 0.25e9, 0.01);
    }
}

#[test]
#[ignore = "needs root"]
fn waits_have_the_labels_of_their_request() {
    let scratch = scratch();
    scratch.write(
        "served.c",
        r#"#include <unistd.h>
        __thread volatile int request;
        int main(void) {
            usleep(500000);
            for (int i = 0; i < 10; i++)
                request = 1, usleep(10000), request = 2, usleep(40000);
        }"#,
    );
    scratch.sh(&format!("cc -g served.c -o served; {OURS} --tls request ./served"));
    for (request, expected) in [(1, 0.1e9), (2, 0.4e9)] {
        let table = view(&scratch, &format!("waits --label request={request}"));
        assert_near(table["blocked"].as_f64().unwrap(), expected, 10.0);
    }
}

#[test]
#[ignore = "needs root"]
fn without_privilege_it_gives_lengths_and_says_what_is_missing() {
    let scratch = with_programs("waits");
    scratch.sh("cp $(command -v pmcstat-rs) .");
    let recorder = format!("{AS_NOBODY} ./pmcstat-rs --off-cpu -O log");
    scratch.run(&format!("{recorder} true")).warns("recording no wakers").warns("no stacks");
    let threads = record(&scratch, &recorder, "holder contender");
    let Measured { wait, tid, .. } = of(&threads, "contender");
    assert_near(time(&scratch, &format!("--event off-cpu --tid {tid}")), *wait, 5.0);
    scratch.run("pmc-view waits log").shows("the waits have no stacks or wakers");
}

#[test]
#[ignore = "needs root"]
fn tracepoints_are_ordinary_events() {
    let scratch = with_programs("waits");
    for flag in ["-P", "-S"] {
        scratch.sh(&format!(
            "pmcstat-rs {flag} syscalls:sys_enter_write -O log ./waits 7 producer consumer"
        ));
        assert_eq!(top(&scratch, "--comm waits --focus ^produce$").values().sum::<u64>(), 7);
    }
    let counted = scratch.run("pmcstat-rs -p syscalls:sys_enter_fsync ./waits 3 storer").ok();
    assert_eq!(counted.err.split_whitespace().last(), Some("30"), "{counted:?}");
    scratch.run("pmcstat-rs -s sched:sched_switch sleep 0.1").warns("s/00/sched:sched_switch");
    scratch.run("pmcstat-rs -P sched:sched_swatch true").fails(71, "mean sched:sched_switch");
}

#[test]
#[ignore = "needs root and perf"]
fn the_switches_that_perf_records_are_waits() {
    let scratch = with_programs("waits");
    let perf = "perf record -q -N -o log -e sched:sched_switch --switch-events --call-graph dwarf";
    let mounted =
        format!("unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing; $0 $@' {perf}");
    let threads = record(&scratch, &mounted, "holder contender");
    let found = time(&scratch, "--event off-cpu --focus ^want_lock$");
    assert_near(found, of(&threads, "contender").wait, 5.0);
    assert_eq!(place(&scratch, "want_lock")["kind"], "lock");
}

#[test]
#[ignore = "needs root and PostgreSQL"]
fn a_row_lock_in_postgresql_is_found() {
    let scratch = scratch();
    scratch.sh(&format!("{OURS} $REPO/tests/programs/real/pgbench -c 8 -T 3"));
    let table = view(&scratch, "waits --state blocked --comm postgres");
    let first = &table["rows"][0];
    assert!(
        first["kind"] == "lock" && has_frame(&first["stack"], "LockAcquireExtended"),
        "{first}"
    );
    let row = place(&scratch, "XactLockTableWait");
    assert!(has_frame(&row["waker"]["stack"], "CommitTransactionCommand"), "{row}");
    assert_eq!(place(&scratch, "CheckpointerMain")["idle"], true);
}

#[test]
#[ignore = "needs QEMU, zig and the files that .ci/install fetches"]
fn an_older_kernel_on_arm64_gives_wakers_too() {
    let scratch = scratch();
    scratch.sh("mkdir root; zig cc -target aarch64-linux-musl -O1 -g -fno-omit-frame-pointer \
            $REPO/tests/programs/waits.c -o root/waits
        $REPO/tests/programs/arm64/boot --off-cpu /waits holder contender");
    let row = place(&scratch, "want_lock");
    assert!(row["count"] == 30 && has_frame(&row["waker"]["stack"], "hold_lock"), "{row}");
}
