//! `--off-cpu` by DTrace. `known_waits` has the tests that Linux shares.

use crate::known_waits::{OURS, place};
use crate::{info, with_programs};

#[test]
#[ignore = "needs root"]
fn stock_pmcstat_reads_the_samples_beside_the_waits() {
    let scratch = with_programs("waits");
    scratch.sh(&format!("{OURS} ./waits 10 holder contender cruncher pool pool > answer"));
    if let Ok(folder) = std::env::var("KEEP_LOGS") {
        scratch.sh(&format!("cp log {folder}/waits.pmclog; cp answer {folder}/waits.txt"));
    }
    let (info, dump) = (info(&scratch), scratch.sh("pmcstat -R log"));
    let read = dump.lines().filter(|line| line.starts_with("callchain")).count();
    let clock = info["events"].as_array().unwrap().iter().find(|own| own["name"] == "cpu-clock");
    assert_eq!(clock.unwrap()["samples"], read);
    assert_eq!(place(&scratch, "want_lock")["waker"]["thread"], "holder");
}

#[test]
#[ignore = "needs root"]
fn many_sleepers_all_have_their_stacks() {
    let scratch = with_programs("waits");
    scratch.sh(&format!(
        "mkfifo started; ./waits 9999 {} holder contender herald &
        trap 'kill $!' EXIT; cat started; sleep 1; {OURS} --buffer-size 512k -t $! -l 0.5",
        "pool ".repeat(1000)
    ));
    assert_eq!(place(&scratch, "await_work")["threads"], 1000);
}

#[test]
#[ignore = "needs root"]
fn waits_that_dtrace_drops_are_losses() {
    let scratch = with_programs("waits");
    scratch.sh(&format!("{OURS} --buffer-size 16k ./waits 2000 ping pong"));
    scratch.run("pmc-view waits log").warns("DTrace");
}
