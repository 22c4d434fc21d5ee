//! Every way in which a run ends.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{AWAIT, records, scratch, view, with_programs};

#[test]
#[ignore = "needs root"]
fn a_signal_at_any_moment_leaves_a_whole_log() {
    let scratch = with_programs("split");
    for (round, signal) in (0..55u64).zip(["INT"; 50].into_iter().chain(["TERM"; 5])) {
        let mut command =
            scratch.shell("rm -f log; exec env --default-signal=INT pmcstat-rs -U -S cycles -O log ./split 1000000");
        _ = std::fs::remove_file(scratch.path("log"));
        let mut recorder = command.stderr(Stdio::null()).spawn().unwrap();
        while !scratch.path("log").exists() {
            assert!(recorder.try_wait().unwrap().is_none());
            std::thread::yield_now();
        }
        // This waits for nothing: it chooses the moment.
        sleep(Duration::from_micros(round * round * 7919 % 250_000));
        scratch.sh(&format!("kill -{signal} {}", recorder.id()));
        let sent = Instant::now();
        while recorder.try_wait().unwrap().is_none() {
            assert!(sent.elapsed() < Duration::from_secs(20), "round {round} hangs");
            sleep(Duration::from_millis(5));
        }
        assert!(recorder.wait().unwrap().success());
        let info = view(&scratch, "info");
        assert!(info["closed"] == true && info["warnings"] == serde_json::json!([]), "{info}");
    }
    let is_gone = "is_gone() { ! ls -l /proc/[0-9]*/exe 2>&1 | grep $PWD/split; }";
    scratch.sh(&format!("{AWAIT}; {is_gone}; await is_gone"));
}

#[test]
#[ignore = "needs root"]
fn a_time_limit_leaves_the_command_running() {
    let scratch = scratch();
    scratch.sh("mkfifo go; pmcstat-rs -l 0.2 -P cycles -O log sh -c 'read line < go; : > ended' >/dev/null 2>&1");
    assert_eq!(records(&scratch).pop().unwrap()["type"], "CLOSELOG");
    scratch.sh(&format!(
        "{AWAIT}; test ! -e ended; timeout 20 sh -c 'echo > go'; await test -e ended"
    ));
}

#[test]
#[ignore = "needs root"]
fn a_killed_recorder_leaves_its_samples_with_their_names() {
    let scratch = with_programs("split");
    scratch.sh(&format!(
        "{AWAIT}; pmcstat-rs -P cycles -O log sh -c 'echo $$ > pid; exec ./split 1000000' &
        await has_samples 1000; kill -KILL $! $(cat pid); rm split"
    ));
    assert_eq!(view(&scratch, "info")["closed"], false);
    assert!(crate::top(&scratch, "")["hot"] > 100);
}

#[test]
#[ignore = "needs root"]
fn a_command_that_cannot_start_is_an_error_and_its_own_status_is_not() {
    let scratch = scratch();
    scratch
        .run("pmcstat-rs -P cycles -O log true; cp log old; pmcstat-rs -P cycles -O log ./absent")
        .fails(71, "cannot run ./absent");
    scratch.run("pmcstat-rs -P nonsense -O log true").fails(71, "no such event");
    assert_eq!(scratch.read("log"), scratch.read("old"));
    scratch.run("pmcstat-rs -q -P cycles -O log false").quiet();
    scratch.run("pmcstat-rs -P cycles -O /dev/full true").fails(71, "No space left");
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_leaves_a_private_log_that_reads_and_a_running_child() {
    let scratch = with_programs("split");
    let record = "pmcstat-rs -d --freq 10000 -P cpu-clock -O small/log timeout 4 ./split 1000000";
    scratch
        .run(&format!(
            "mkdir small; unshare -m sh -c 'mount -t tmpfs -o size=600k none small; {record} || cp -p small/log .'"
        ))
        .warns("No space left");
    assert_eq!(scratch.sh("stat -c %a log"), "600\n");
    assert!(crate::top(&scratch, "")["hot"] > 100);
    assert!(!scratch.sh("cat /proc/[0-9]*/stat 2> /dev/null || true").contains("(split) T"));
}
