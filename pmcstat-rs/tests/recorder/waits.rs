//! `--off-cpu` as only Linux has it, and against PostgreSQL and perf.

use testkit::{assert_near, has_frame};

use crate::known_waits::{Measured, OURS, of, place, record, time};
use crate::{AS_NOBODY, scratch, top, view, with_programs};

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
    assert!(
        row["count"].as_u64() > Some(20) && has_frame(&row["waker"]["stack"], "hold_lock"),
        "{row}"
    );
}
