//! Runs `pmcstat-rs` as a user would. Ignored tests are the second tier, which `.ci/run` runs.
//!
//! They read its logs with `pmc-view`, so build the whole workspace.

mod arm64;
mod counting;
mod docs;
mod guided;
mod harmless;
#[path = "../known_waits/mod.rs"]
mod known_waits;
mod labels;
mod manuals;
mod names;
mod odd_code;
mod outputs;
mod reports;
mod sampling;
#[path = "../segments/mod.rs"]
mod segments;
mod short_forms;
mod stopping;
mod streams;
mod unwinding;
mod usage;
mod verdicts;
mod waits;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use testkit::{Counts, Scratch, share};

const SPLIT: [(&str, f64); 3] = [("hot", 0.6), ("warm", 0.3), ("cool", 0.1)];
/// Runs the rest of a command line as a user without privileges.
const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
/// Defines `await COMMAND...`, which repeats the command until it succeeds, for at most 20 seconds,
/// and some conditions: `has_threads PID N`, `has_run PID TICKS` of CPU time, and `has_samples N`.
const AWAIT: &str = r#"await() { for try in $(seq 1000); do "$@" && return; sleep 0.02; done; false; }
    has_threads() { [ $(ls /proc/$1/task | wc -l) -ge $2 ]; }
    ticks() { echo $(($(cut -d ' ' -f 14,15 /proc/$1/stat | tr ' ' +))); }
    has_run() { [ $(ticks $1) -ge $2 ]; }
    has_samples() { [ $(pmc-view dump log 2> /dev/null | grep -c CALLCHAIN) -ge $1 ]; }"#;

/// Some tests record the whole machine or judge shares of time, so they run one at a time: a test's
/// thread takes its turn with its first folder, and keeps it until it ends.
fn scratch() -> Scratch {
    static TURNS: Mutex<()> = Mutex::new(());
    thread_local! {
        static TURN: MutexGuard<'static, ()> = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
    }
    TURN.with(|_| {});
    Scratch::beside(env!("CARGO_BIN_EXE_pmcstat-rs"))
}

/// A folder that has these programs of `tests/programs`.
fn with_programs(names: &str) -> Scratch {
    let scratch = scratch();
    scratch.sh(&format!(
        "for name in {names}; do cc -g -pthread $REPO/tests/programs/$name.c -o $name; done"
    ));
    scratch
}

/// The JSON of a view of `log`.
#[track_caller]
fn view(scratch: &Scratch, arguments: &str) -> Value {
    scratch.run(&format!("pmc-view {arguments} log --format json")).json()
}

/// The self samples of each row of `top` that has any.
#[track_caller]
fn top(scratch: &Scratch, options: &str) -> Counts {
    let (table, mut counts) = (view(scratch, &format!("top {options}")), Counts::new());
    for row in table["rows"].as_array().unwrap().iter().filter(|row| row["self"] != 0) {
        *counts.entry(row["name"].as_str().unwrap().into()).or_default() +=
            row["self"].as_u64().unwrap();
    }
    counts
}

/// The stacks of `log`, without inlined frames.
#[track_caller]
fn stacks(scratch: &Scratch, options: &str) -> Counts {
    scratch.run(&format!("pmc-view folded log --no-inline {options}")).folded()
}

/// The records of `log`.
fn records(scratch: &Scratch) -> Vec<Value> {
    let lines = scratch.sh("pmc-view dump log --format json");
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
