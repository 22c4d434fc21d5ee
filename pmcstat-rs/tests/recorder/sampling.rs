//! What gets sampled, on this machine's kernel.

use serde_json::json;
use testkit::assert_split;

use crate::{AS_NOBODY, AWAIT, SPLIT, records, scratch, top, view, with_programs};

#[test]
#[ignore = "needs root and perf"]
fn a_known_split_comes_out_as_it_is_and_as_perf_has_it() {
    let scratch = with_programs("split");
    let report = scratch
        .sh("perf record -q -N -o perf.data -e cpu-clock -F 1999 ./split 1500; perf report -i perf.data -q -F sample,sym");
    let of_perf = |name: &str| {
        let line =
            report.lines().find(|line| line.trim_end().ends_with(&format!("] {name}"))).unwrap();
        line.split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    let sum: f64 = SPLIT.iter().map(|part| of_perf(part.0)).sum();
    for flag in ["-S", "-P"] {
        scratch.run(&format!("pmcstat-rs {flag} cycles -O log ./split 1500")).warns(" 0 lost");
        let table = view(&scratch, "top");
        assert_split(&table, &SPLIT);
        assert_split(&table, &SPLIT.map(|(name, _)| (name, of_perf(name) / sum)));
        scratch.run("pmc-view folded log").shows(";main;hot ");
        scratch.sh("pmc-view callgraph log; pmc-view flamegraph log -o out.svg; grep -q '<title>hot ' out.svg");
    }
}

#[test]
#[ignore = "needs root and perf"]
fn the_log_names_what_was_really_sampled() {
    let scratch = with_programs("split");
    let has_counter = !scratch.run("perf stat -e cycles true").ok().err.contains("not supported");
    let outcome = scratch.run("pmcstat-rs -S cycles -O log ./split 100").ok();
    assert_eq!(outcome.err.contains("using the cpu-clock timer"), !has_counter, "{outcome:?}");
    let info = view(&scratch, "info");
    assert_eq!(info["event"], if has_counter { "cycles" } else { "cpu-clock" });
    assert_eq!(info["page_size"].to_string(), scratch.sh("getconf PAGESIZE").trim());
    assert!(outcome.err.contains(&format!("wrote log: {} samples", info["samples"])));
    assert_eq!(scratch.sh("stat -c %a log"), "600\n");
}

#[test]
#[ignore = "needs root"]
fn children_are_present_only_with_d_and_threads_always() {
    let scratch = with_programs("family");
    scratch.sh("pmcstat-rs -d -P cycles -O log ./family");
    assert_split(
        &view(&scratch, "top"),
        &[("child_spin", 0.5), ("parent_spin", 0.25), ("thread_spin", 0.25)],
    );
    assert_eq!(view(&scratch, "top --by process")["rows"].as_array().unwrap().len(), 3);

    scratch.sh("pmcstat-rs -P cycles -O log ./family");
    let functions = top(&scratch, "");
    assert!(!functions.contains_key("child_spin") && functions["thread_spin"] > 50);
    assert!(top(&scratch, "--by thread")["helper"] >= functions["thread_spin"]);
}

#[test]
#[ignore = "needs root"]
fn a_running_process_is_sampled_in_all_its_threads() {
    let scratch = with_programs("threads");
    for flags in ["-P cycles -t $!", "-P cycles -t '^thre.ds$'", "-S cycles"] {
        scratch.sh(&format!(
            "{AWAIT}; ./threads & trap 'kill $!' EXIT; await has_threads $! 4; pmcstat-rs -l 0.3 {flags} -O log"
        ));
        assert!(top(&scratch, "")["forever"] > 200, "{flags}");
        let threads = view(&scratch, "top --by thread");
        assert_eq!(
            threads["rows"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| row["name"] == "threads")
                .count(),
            4
        );
    }
}

#[test]
#[ignore = "needs root"]
fn kernel_stacks_have_their_user_callers_unless_told_not_to() {
    let scratch = with_programs("clock");
    let has_whole_stack = |flags: &str| {
        scratch.sh(&format!("pmcstat-rs {flags} -P cycles -O log ./clock"));
        let stacks = scratch.run("pmc-view folded log --no-inline").folded();
        let mut in_kernel = stacks.keys().filter(|stack| stack.contains("sys_getppid")).peekable();
        assert!(in_kernel.peek().is_some(), "{stacks:#?}");
        in_kernel.all(|stack| stack.contains("syscall;"))
    };
    assert_eq!(["", "-U", "--no-user-callers"].map(has_whole_stack), [true, true, false]);
    scratch.sh("pmcstat-rs -N -P cycles -O log ./clock");
    assert_eq!(view(&scratch, "info")["greatest_depth"], 1);
}

#[test]
#[ignore = "needs root"]
fn each_event_has_its_own_rate() {
    let scratch = with_programs("split");
    scratch.sh("pmcstat-rs --freq 500 -P task-clock -n 250000 -P cpu-clock -n 1 -P page-faults -O log ./split 1000");
    let events = top(&scratch, "--by event");
    let ratio = events["cpu-clock"] as f64 / events["task-clock"] as f64;
    assert!(
        (7.0..9.0).contains(&ratio) && (20..500).contains(&events["page-faults"]),
        "{events:?}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_cpu_list_with_a_hole_and_an_absent_cpu_keeps_true_numbers() {
    let scratch = with_programs("split");
    scratch
        .run("pmcstat-rs -c 1,4000 -S cycles -O log taskset -c 1 ./split 200")
        .warns("leaving out CPU 4000");
    let info = view(&scratch, "info");
    assert_eq!(info["cpus"], json!({"1": info["samples"]}));
    assert!(top(&scratch, "")["hot"] > 20);
    scratch.run("pmcstat-rs -c 4000 -S cycles -O log true").fails(71, "no CPU that is online");
}

#[test]
#[ignore = "needs root"]
fn losses_are_counted_stored_and_shown() {
    let scratch = with_programs("threads");
    // A stopped recorder cannot empty its buffers, however fast the machine is.
    let outcome = scratch.run(&format!(
        "{AWAIT}; ./threads & busy=$!; trap 'kill $busy' EXIT
        pmcstat-rs --buffer-size 4k -n 100000 -S cpu-clock -O log &
        await has_samples 1; kill -STOP $!; await has_run $busy $(($(ticks $busy) + 50))
        kill -CONT $!; kill $!; wait $!"
    ));
    let info = view(&scratch, "info");
    let lost = info["lost"].as_u64().unwrap();
    assert!(lost > 1000, "{info}");
    let to_buffer = &info["losses"]["buffer_full"];
    outcome.warns(&format!("{lost} lost")).warns("raise --buffer-size");
    let stored = records(&scratch)
        .into_iter()
        .filter(|record| record["kind"] == "loss" && record["cause"] != "throttled");
    assert_eq!(stored.map(|record| record["count"].as_u64().unwrap()).sum::<u64>(), lost);
    scratch.run("pmc-view top log").warns(&format!("{to_buffer} records lost"));
}

#[test]
#[ignore = "needs root"]
fn the_stored_and_the_lost_samples_add_up_to_the_events() {
    let scratch = with_programs("storm");
    let counts = scratch.sh(&format!(
        "{AWAIT}; pmcstat-rs -q --buffer-size 4k -n 10 -P page-faults -C -p page-faults -o - -O log ./storm faults 2 &
         await has_samples 1; kill -STOP $!; storm=$(cat /proc/$!/task/$!/children | tr -d ' ')
         await has_run $storm $(($(ticks $storm) + 20)); kill -CONT $!; wait $!"
    ));
    let faults: u64 = counts.split_whitespace().last().unwrap().parse().unwrap();
    let info = view(&scratch, "info");
    let [stored, lost] = ["samples", "lost"].map(|key| info[key].as_u64().unwrap());
    // Each CPU may end with an unfinished period.
    let cpus = std::thread::available_parallelism().unwrap().get() as u64;
    assert!(
        lost > 100 && (stored + lost).abs_diff(faults / 10) <= cpus,
        "{stored} + {lost} of {faults}"
    );
}

#[test]
#[ignore = "needs root"]
fn lost_mappings_are_told_from_lost_samples() {
    let scratch = scratch();
    // So many programs overfill the ring of mappings, and have too few faults for a sample.
    scratch
        .run(
            "pmcstat-rs -d -n 1000000 -P page-faults -O log sh -c \
             'kill -STOP $PPID; for i in $(seq 3000); do /bin/true; done; kill -CONT $PPID'",
        )
        .warns("of mappings and forks lost");
    let info = view(&scratch, "info");
    assert!(info["lost"].as_u64().unwrap() > 100, "{info}");
    assert_eq!(info["losses"]["task_records"], info["lost"]);
}

#[test]
#[ignore = "needs root, and kernel.perf_event_paranoid of 2"]
fn an_ordinary_user_gets_user_space_or_the_cure() {
    let scratch = with_programs("split");
    let run = |line: &str| {
        scratch.run(&format!(
            "cp $(command -v pmcstat-rs) .; ulimit -l 64; {AS_NOBODY} ./pmcstat-rs {line}"
        ))
    };
    run("-P cycles -O log ./split 1000").warns("user space only; kernel.perf_event_paranoid is 2");
    assert_split(&view(&scratch, "top"), &SPLIT);
    run("--buffer-size 64m -P cycles -O log ./split 10").warns("raise `ulimit -l`");
    run("-S cycles -O log true").fails(71, "sysctl kernel.perf_event_paranoid=0");
}

#[test]
#[ignore = "needs root"]
fn every_listed_event_is_accepted_or_refused_with_a_reason() {
    let (scratch, mut accepted) = (scratch(), 0);
    for name in scratch.sh("pmcstat-rs -L").lines().map(str::trim) {
        let outcome = scratch.run(&format!("pmcstat-rs -s '{name}' true"));
        assert!(!outcome.err.contains("no such event"), "{outcome:?}");
        match outcome.status {
            Some(0) => accepted += 1,
            _ => drop(outcome.fails(71, &format!("cannot use the event \"{name}\": "))),
        }
    }
    assert!(accepted >= 10);
}

#[test]
#[ignore = "needs root"]
fn a_log_without_the_kernel_tells_its_share_of_the_cpu_time() {
    let scratch = with_programs("split");
    let share = |command: &str| {
        scratch.sh(&format!("pmcstat-rs -d -P cpu-clock,usr -O log sh -c '{command}; true'"));
        let top = view(&scratch, "top");
        let note = top["notes"][0].as_str().unwrap().strip_prefix("user space only, which took ");
        note.unwrap().split('%').next().unwrap().parse::<f64>().unwrap()
    };
    assert!(share("./split 300") > 85.0);
    assert!(share("dd if=/dev/urandom of=/dev/null bs=1M count=200") < 15.0);
}

#[test]
#[ignore = "needs root"]
fn shares_at_a_set_frequency_are_of_events() {
    let scratch = with_programs("faults");
    scratch.sh("pmcstat-rs -P page-faults -O log ./faults");
    let table = view(&scratch, "top");
    let share = top(&scratch, "")["burst"] as f64 / table["total"].as_f64().unwrap();
    assert!(table["unit"] == "events" && share > 0.8, "{table}");
}
