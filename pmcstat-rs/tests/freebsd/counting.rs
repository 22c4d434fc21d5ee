//! Counts are true, also when a counter has been used before.

use testkit::Scratch;

use crate::{has_counters, scratch};

const FAULTS: u64 = 20_000;

/// The sum of the last row.
fn count(scratch: &Scratch, flags: &str, work: &str) -> u64 {
    let rows = scratch.sh(&format!("pmcstat-rs -C {flags} -w 100 -o - ./work {work}"));
    rows.lines().last().unwrap().split_whitespace().map(|count| count.parse::<u64>().unwrap()).sum()
}

fn is_listed(scratch: &Scratch, event: &str) -> bool {
    scratch.sh("pmcstat-rs -L").split_whitespace().any(|name| name == event)
}

#[test]
#[ignore = "needs root"]
fn counting_twice_in_a_row_gives_the_true_count_each_time() {
    let scratch = scratch();
    let (has_faults, has_cycles) = (is_listed(&scratch, "page-faults"), has_counters(&scratch));
    assert!(has_faults || has_cycles);
    for flag in ["-s", "-s", "-p", "-p"].into_iter().filter(|_| has_faults) {
        let faults = count(&scratch, &format!("{flag} page-faults"), &format!("faults {FAULTS}"));
        assert!((FAULTS..FAULTS + 2000).contains(&faults), "{flag}: {faults}");
    }
    for flag in ["-s", "-p"].into_iter().filter(|_| has_cycles) {
        // The first passes 32 bits.
        let [long, short] = [5000, 500]
            .map(|time| count(&scratch, &format!("{flag} cycles"), &format!("split {time}")));
        assert!((7.0..12.0).contains(&(long as f64 / short as f64)), "{flag}: {long}, {short}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_child_that_never_sleeps_is_counted() {
    let scratch = scratch();
    let event = if has_counters(&scratch) { "cycles" } else { "page-faults" };
    let [alone, forked] = ["faults", "forked-faults"]
        .map(|mode| count(&scratch, &format!("-d -p {event}"), &format!("{mode} {FAULTS}")));
    assert!(forked > alone * 3 / 4, "{alone}, {forked}");
}

#[test]
#[ignore = "needs root"]
fn stat_has_the_true_count() {
    let scratch = scratch();
    let (event, work) = match is_listed(&scratch, "page-faults") {
        true => ("page-faults", format!("faults {FAULTS}")),
        false => ("cycles", "split 3000".into()),
    };
    let report = scratch.run(&format!("pmcstat-rs --stat --json -o - ./work {work}")).json();
    let mut events = report["events"].as_array().unwrap().iter();
    let ours = events.find(|own| own["name"] == event).unwrap()["count"].as_f64().unwrap();
    let rows = scratch.sh(&format!(
        "pmcstat -C -w 100 -p {} -o rows ./work {work}; cat rows",
        match event {
            "cycles" => "unhalted-cycles",
            _ => "PAGE_FAULT.ALL",
        }
    ));
    let stock: f64 = rows.split_whitespace().last().unwrap().parse().unwrap();
    assert!((ours / stock - 1.0).abs() < 0.1, "{ours}, {stock}");
}

#[test]
#[ignore = "needs root"]
fn listed_events_are_taken() {
    let scratch = scratch();
    let list = scratch.sh("pmcstat-rs -L");
    let events: Vec<_> = list.split_whitespace().collect();
    let (common, rest) = events.split_at(events.len().min(10));
    for event in common.iter().chain(rest.iter().step_by(rest.len() / 15 + 1)) {
        scratch.sh(&format!("pmcstat-rs -s {event} true || pmcstat-rs -S {event} -O log true"));
    }
}
