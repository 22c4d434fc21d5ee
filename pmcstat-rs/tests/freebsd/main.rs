//! Records on a real FreeBSD, as root. They load hwpmc and DTrace, and change no setting.
//!
//! They read the logs with `pmc-view`, so build the whole workspace. With `KEEP_LOGS=FOLDER` they
//! leave there each log whose shares they check, and those shares.

#![cfg(target_os = "freebsd")]

mod counting;
mod installing;
#[path = "../known_waits/mod.rs"]
mod known_waits;
mod names;
mod sampling;
#[path = "../segments/mod.rs"]
mod segments;
mod user_callers;
mod waits;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use testkit::{Counts, Scratch, assert_shares};

const CC: &str = "cc -O2 -fno-omit-frame-pointer -momit-leaf-frame-pointer";
const SPLIT: [(&str, f64); 3] =
    [("one_round;hot", 0.6), ("one_round;warm", 0.3), ("one_round;cool", 0.1)];

/// A folder with the program `work`. The tests run one at a time, as they judge shares of time.
fn scratch() -> Scratch {
    static TURNS: Mutex<()> = Mutex::new(());
    thread_local! {
        static TURN: MutexGuard<'static, ()> = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
    }
    TURN.with(|_| {});
    let scratch = Scratch::beside(env!("CARGO_BIN_EXE_pmcstat-rs"));
    scratch.sh(&format!("kldload -n hwpmc; {CC} $REPO/tests/programs/freebsd/work.c -o work"));
    scratch
}

fn with_programs(name: &str) -> Scratch {
    let scratch = scratch();
    scratch.sh(&format!("cc -g -pthread $REPO/tests/programs/{name}.c -o {name}"));
    scratch
}

/// Whether hwpmc can count cycles here.
fn has_counters(scratch: &Scratch) -> bool {
    let report = scratch.run("pmcstat-rs --stat --json -o - ./work split 10").json();
    let mut events = report["events"].as_array().unwrap().iter();
    events.any(|event| event["name"] == "cycles" && event["count"].as_u64() > Some(0))
}

#[track_caller]
fn stacks(scratch: &Scratch, options: &str) -> Counts {
    scratch.run(&format!("pmc-view folded log --no-inline {options}")).folded()
}

#[track_caller]
fn view(scratch: &Scratch, arguments: &str) -> Value {
    scratch.run(&format!("pmc-view {arguments} log --format json")).json()
}

#[track_caller]
fn info(scratch: &Scratch) -> Value {
    view(scratch, "info")
}

/// Asserts the shares of the stacks of `log` that hold each text, and that pmcstat agrees on the
/// total.
#[track_caller]
fn check(scratch: &Scratch, name: &str, options: &str, shares: &[(&str, f64)]) {
    if let Ok(folder) = std::env::var("KEEP_LOGS") {
        let lines = shares.iter().map(|(text, share)| format!("{share:.3} {text}\n"));
        scratch.write("answer", format!("{options}\n{}", String::from_iter(lines)));
        scratch.sh(&format!("cp log {folder}/{name}.pmclog; cp answer {folder}/{name}.txt"));
    }
    assert_shares(&stacks(scratch, options), shares);
    assert_whole(scratch);
}

#[track_caller]
fn assert_whole(scratch: &Scratch) {
    let (info, dump) = (info(scratch), scratch.sh("pmcstat -R log"));
    let events = info["events"].as_array().unwrap();
    let samples: u64 = events.iter().map(|event| event["samples"].as_u64().unwrap()).sum();
    let read = dump.lines().filter(|line| line.starts_with("callchain")).count();
    assert_eq!((read as u64, &info["closed"]), (samples, &true.into()));
}
