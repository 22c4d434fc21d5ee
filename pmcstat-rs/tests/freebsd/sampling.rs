//! Each form of sampling gives the true shares.

use testkit::{assert_shares, share};

use crate::{SPLIT, assert_whole, check, has_counters, info, scratch, stacks};

const FAMILY: [(&str, f64); 3] = [("parent", 0.2), ("forked", 0.3), ("execed", 0.5)];

#[test]
#[ignore = "needs root"]
fn a_command_is_sampled_at_a_normal_rate_and_its_stacks_are_whole() {
    let scratch = scratch();
    let run = scratch.run("pmcstat-rs -P cycles -O log ./work split 2000").ok();
    assert_eq!(run.err.contains("by DTrace"), !has_counters(&scratch), "{}", run.err);
    check(&scratch, "process", "", &SPLIT);
    let stacks = stacks(&scratch, "");
    assert!(share(&stacks, &["__libc_start1;main;one_round;"]) > 0.8, "{stacks:#?}");
    assert!(share(&stacks, &["[unknown]"]) < 0.01, "{stacks:#?}");
    let seconds = info(&scratch)["seconds"].as_f64().unwrap();
    assert!((1.9..4.0).contains(&seconds), "{seconds}");
}

#[test]
#[ignore = "needs root"]
fn the_whole_machine_is_sampled() {
    let scratch = scratch();
    scratch.sh("pmcstat-rs -S cycles -O log ./work split 1500");
    check(&scratch, "system", "", &SPLIT);
}

#[test]
#[ignore = "needs root"]
fn a_running_process_is_sampled() {
    let scratch = scratch();
    scratch.sh("./work split 60000 & sleep 0.2
                pmcstat-rs -P cycles -t $! -l 2 -O log || status=$?; kill $!; exit $status");
    check(&scratch, "attached", "", &SPLIT);
}

#[test]
#[ignore = "needs root"]
fn children_are_sampled_with_d_and_without_an_event_flag() {
    let scratch = scratch();
    scratch.sh("pmcstat-rs -d -P cycles -O log ./work family 2000");
    check(&scratch, "children", "", &FAMILY);
    scratch.run("pmcstat-rs -O log ./work family 2000").warns("execed");
    check(&scratch, "short-form", "", &FAMILY);
    scratch.sh("pmcstat-rs -P cycles -O log ./work family 500");
    let stacks = stacks(&scratch, "");
    assert!(share(&stacks, &["parent"]) > 0.3 && share(&stacks, &["execed"]) == 0.0, "{stacks:#?}");
}

#[test]
#[ignore = "needs root"]
fn without_hwpmc_dtrace_samples_and_an_ordinary_user_learns_the_cure() {
    let scratch = scratch();
    scratch.run("kldunload hwpmc; pmcstat-rs --all -O log ./work family 1500").warns("by DTrace");
    let as_nobody = "chroot -u nobody / $(command -v pmcstat-rs) -O /dev/null true";
    scratch.run(as_nobody).fails(69, "`kldload hwpmc`, or record as root");
    scratch.sh("kldload hwpmc");
    check(&scratch, "dtrace", "", &FAMILY);
    let cure = if has_counters(&scratch) { "samples of cycles" } else { "run as root" };
    scratch.run(as_nobody).warns(cure);
}

#[test]
#[ignore = "needs root"]
fn a_timer_and_one_of_hwpmc_s_events_share_a_log() {
    let scratch = scratch();
    let event = if has_counters(&scratch) { "cycles" } else { "page-faults" };
    let period = if has_counters(&scratch) { 2_000_003 } else { 1000 };
    scratch.sh(&format!(
        "pmcstat-rs -d -P cpu-clock -n {period} -P {event} -O log \
             sh -c './work faults 5000; ./work split 1500'"
    ));
    check(&scratch, "two-samplers", "--event cpu-clock", &SPLIT);
    assert!(share(&stacks(&scratch, &format!("--event {event}")), &["main"]) > 0.3);
}

#[test]
#[ignore = "needs root"]
fn a_junk_frame_pointer_costs_no_sample_and_a_deep_stack_is_whole() {
    let scratch = scratch();
    for event in ["cycles", "cpu-clock"] {
        scratch.sh(&format!("pmcstat-rs -P {event} -O log ./work awkward 1500"));
        let stacks = stacks(&scratch, "");
        let deep = format!("main;descend_far;{}", "descend;".repeat(99));
        assert_shares(&stacks, &[("with_junk", 0.5), (&deep, 0.5)]);
    }
}

#[test]
#[ignore = "needs root"]
fn labels_have_their_shares() {
    let scratch = scratch();
    let recorder = format!("pmcstat-rs --labels -P cycles -t {} -l 2 -O log", std::process::id());
    let mut recorder = scratch.shell(&recorder).spawn().unwrap();
    while recorder.try_wait().unwrap().is_none() {
        for (tenant, steps) in [("big", 3_000_000), ("small", 1_000_000)] {
            assert!(pmc_labels::set(&[("tenant", tenant)]));
            (0..steps).for_each(|step| _ = std::hint::black_box(step));
        }
    }
    check(&scratch, "labels", "--group-by label:tenant", &[("big;", 0.75), ("small;", 0.25)]);
}

#[test]
#[ignore = "needs root"]
fn the_live_table_has_the_true_shares() {
    for flag in ["-P", "-S"] {
        let frames = scratch().sh(&format!("pmcstat-rs -T -w 2 {flag} cycles ./work split 2500"));
        let percents = ["hot", "warm", "cool"].map(|name| -> f64 {
            let row = frames.lines().find(|line| line.split_whitespace().any(|word| word == name));
            let row = row.unwrap_or_else(|| panic!("no {name} in {frames}"));
            row.split_whitespace().next().unwrap().parse().unwrap()
        });
        for (found, (_, share)) in percents.iter().zip(SPLIT) {
            assert!((found / percents.iter().sum::<f64>() - share).abs() < 0.1, "{frames}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn twenty_short_recordings_each_end_closed() {
    let scratch = scratch();
    for flags in ["-S", "-P"].repeat(10) {
        scratch.sh(&format!("pmcstat-rs {flags} cycles -O log ./work split 50"));
        assert!(share(&stacks(&scratch, ""), &["one_round"]) > 0.0);
        assert_whole(&scratch);
    }
}
