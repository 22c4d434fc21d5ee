//! Waits in every view, from kept logs of a program that measured them itself.

use testkit::{Scratch, assert_near, has_frame};

use crate::scratch;

const LOGS: [&str; 2] = ["pmcstat-rs/waits", "pmcstat-rs/freebsd-15-waits"];

/// A folder with that log as `log`, and the nanoseconds for which its contender waited and lived,
/// and its id.
fn kept(name: &str) -> (Scratch, [f64; 3]) {
    let scratch = scratch();
    let path = format!("$REPO/tests/logs/{name}");
    let line = scratch.sh(&format!("cp {path}.pmclog log; grep ^contender {path}.txt"));
    (scratch, [1, 2, 3].map(|at| line.split_whitespace().nth(at).unwrap().parse().unwrap()))
}

#[track_caller]
fn time(scratch: &Scratch, arguments: &str) -> f64 {
    scratch.run(&format!("pmc-view folded {arguments}")).folded().values().sum::<u64>() as f64
}

#[test]
fn the_lock_is_ranked_with_its_waker_and_the_pool_is_apart() {
    for (scratch, [wait, life, tid]) in LOGS.map(kept) {
        assert_near(time(&scratch, "log --event off-cpu --focus ^want_lock$"), wait, 5.0);
        assert_near(time(&scratch, &format!("log --event wall --tid {tid}")), life, 2.0);
        let table = scratch.run("pmc-view waits log --format json").json();
        let rows = table["rows"].as_array().unwrap();
        let place = |name| rows.iter().position(|row| has_frame(&row["stack"], name)).unwrap();
        let (lock, pool) = (&rows[place("want_lock")], &rows[place("await_work")]);
        assert!(lock["kind"] == "lock" && lock["count"] == 10 && lock["idle"] == false, "{lock}");
        assert!(lock["waker"]["thread"] == "holder", "{lock}");
        assert!(has_frame(&lock["waker"]["stack"], "hold_lock"), "{lock}");
        assert_eq!(rows[place("usleep")]["waker"]["thread"], "[interrupt]");
        assert!(pool["idle"] == true && pool["total"].as_u64() > lock["total"].as_u64(), "{pool}");
        assert!(place("want_lock") < place("await_work"));
    }
}

#[test]
fn a_range_cuts_a_wait_at_its_edges() {
    let (scratch, _) = kept(LOGS[0]);
    let pool = "--event off-cpu --focus ^await_work$";
    assert_near(time(&scratch, &format!("log {pool} --time 0.05..0.15")), 0.2e9, 0.001);
    scratch.sh("pmc-view filter log --time 0.05..0.15 -o part");
    assert_near(time(&scratch, &format!("part {pool}")), 0.2e9, 0.001);
    let outside = time(&scratch, &format!("log {pool} --time 0.05..0.15 --invert"));
    assert_near(outside + 0.2e9, time(&scratch, &format!("log {pool}")), 0.001);
}

#[test]
fn wall_is_the_sum_of_the_states_in_tables_and_exports() {
    for (scratch, _) in LOGS.map(kept) {
        let [running, runnable, blocked] = ["running", "runnable", "blocked"]
            .map(|state| time(&scratch, &format!("log --event wall --state {state}")));
        assert_eq!(time(&scratch, "log --event off-cpu"), runnable + blocked);
        let wall = time(&scratch, "log --event wall");
        assert_eq!(wall, running + runnable + blocked);

        scratch.sh("pmc-view export log --event wall --to pprof -o back.pb.gz");
        assert_eq!(time(&scratch, "back.pb.gz"), wall);
        scratch.sh("pmc-view archive log -o packed.tar.gz");
        assert_eq!(time(&scratch, "packed.tar.gz --event wall"), wall);
        let callgrind = scratch.sh("pmc-view export log --event wall --to callgrind");
        assert!(callgrind.contains(&format!(": {wall}\n")), "{callgrind}");
    }
}

#[test]
fn the_timeline_has_one_track_for_each_thread_with_its_states() {
    let (scratch, _) = kept(LOGS[0]);
    let drawing = scratch.sh("pmc-view timeline log --event wall");
    let tracks: Vec<_> = drawing.lines().filter(|line| line.contains(" (")).collect();
    assert_eq!(tracks.len(), 5, "{drawing}");
    let is_asleep = |track: &&&str| track.starts_with("pool") && track.contains(&"─".repeat(30));
    assert_eq!(tracks.iter().filter(is_asleep).count(), 2, "{drawing}");
}

#[test]
fn a_flame_graph_colours_the_states_apart() {
    let (scratch, _) = kept(LOGS[1]);
    let colour_of_state = |state: &str| {
        let svg = scratch.sh(&format!("pmc-view flamegraph log --event wall --state {state}"));
        let frame = svg.split("<title>play ").nth(1).unwrap();
        frame.split("fill=\"").nth(1).unwrap().split('"').next().unwrap().to_string()
    };
    let [running, runnable, blocked] = ["running", "runnable", "blocked"].map(colour_of_state);
    assert!(running != runnable && runnable != blocked && blocked != running);
}
