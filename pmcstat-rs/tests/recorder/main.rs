//! Runs `pmcstat-rs` as a user would. Ignored tests are the second tier, which `.ci/run` runs.
//!
//! They read its logs with `pmc-view`, so build the whole workspace.

mod arm64;
mod counting;
mod docs;
mod install;
mod labels;
mod manuals;
mod names;
mod outputs;
mod reports;
mod sampling;
mod stopping;
mod streams;
mod unwinding;
mod usage;

use serde_json::Value;
use testkit::{Counts, Scratch};

const SPLIT: [(&str, f64); 3] = [("hot", 0.6), ("warm", 0.3), ("cool", 0.1)];
/// Runs the rest of a command line as a user without privileges.
const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

fn scratch() -> Scratch {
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

/// The records of `log`.
fn records(scratch: &Scratch) -> Vec<Value> {
    let lines = scratch.sh("pmc-view dump log --format json");
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
