//! perf.data files as inputs, against what perf reads in them.

use std::collections::BTreeMap;

use serde_json::Value;
use testkit::{Scratch, counts, in_repository, in_shared, read_text};

use crate::{own_samples, scratch};

const KEPT: &str = "cd $REPO/tests/logs/perf; export SYSROOT=sysroot";

/// The samples and the summed periods, by `key` of each sample.
fn sums(scratch: &Scratch, command: &str, key: fn(&Value) -> String) -> BTreeMap<String, [u64; 2]> {
    let mut sums = BTreeMap::<_, [u64; 2]>::new();
    for line in scratch.sh(&format!("{command} --format json")).lines() {
        let sample: Value = serde_json::from_str(line).unwrap();
        let [samples, periods] = sums.entry(key(&sample)).or_default();
        *samples += 1;
        *periods += sample["period"].as_u64().unwrap();
    }
    sums
}

fn event(sample: &Value) -> String {
    sample["event"].as_str().unwrap().into()
}

fn event_and_leaf(sample: &Value) -> String {
    let leaf = sample["stack"].as_array().unwrap().last().unwrap().as_str().unwrap();
    format!("{} {}", event(sample), if leaf.starts_with("[kernel]") { "kernel" } else { leaf })
}

#[test]
fn every_kept_file_has_the_samples_and_periods_of_perf_script() {
    let scratch = scratch();
    for name in
        ["plain", "piped", "compressed", "threads", "timeless", "copies", "group", "big-endian"]
    {
        let mut expected = BTreeMap::<_, [u64; 2]>::new();
        for line in read_text(&in_repository(&format!("tests/logs/perf/{name}.txt"))).lines() {
            let [event, leaf, samples, periods] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!()
            };
            let leaf = if ["hot", "cool", "ask"].contains(&leaf) { leaf } else { "kernel" };
            let sum = expected.entry(format!("{event} {leaf}")).or_default();
            *sum = [
                sum[0] + samples.parse::<u64>().unwrap(),
                sum[1] + periods.parse::<u64>().unwrap(),
            ];
        }
        let direct = format!("{KEPT}; pmc-view samples {name}.data");
        assert_eq!(sums(&scratch, &direct, event_and_leaf), expected, "{name}");
        let as_log = format!("{KEPT}; pmc-view filter {name}.data | pmc-view samples -");
        assert_eq!(sums(&scratch, &as_log, event_and_leaf), expected, "{name}");
    }
}

#[test]
fn copied_and_deferred_stacks_have_their_callers() {
    let folded =
        |options: &str| scratch().run(&format!("{KEPT}; pmc-view folded {options}")).folded();
    let stacks = |[ask, cool, hot]: [u64; 3]| {
        counts([
            ("_start;main;ask", ask),
            ("_start;main;cool", cool),
            ("_start;main;middle;hot", hot),
        ])
    };
    assert_eq!(folded("copies.data"), stacks([9, 3, 7]));
    assert_eq!(folded("deferred.data --user"), stacks([4, 2, 7]));
    let in_kernel = counts([("_start;main;ask", 8), ("_start;main;touch", 1)]);
    assert_eq!(folded("deferred.data --kernel --frames user"), in_kernel);
}

#[test]
fn what_a_file_lacks_stays_unknown() {
    let run = |command: &str| scratch().run(&format!("{KEPT}; {command}"));
    for start in ["cat timeless.data", "pmc-view filter timeless.data"] {
        run(&format!("{start} | pmc-view top - --by cpu")).fails(1, "--sample-cpu");
        run(&format!("{start} | pmc-view timeline -")).fails(1, "--timestamp");
        let info = run(&format!("{start} | pmc-view info - --format json")).json();
        assert!(info["seconds"].is_null() && info["cpus"].as_object().unwrap().is_empty());
    }
    run("pmc-view top - < threads.data/data").fails(1, "give the whole folder");
    run("pmc-view top threads.data/data").shows("19 samples");
    run("head -c 90 plain.data | pmc-view top -").fails(1, "cut or damaged");
    run("head -c -100 plain.data | pmc-view top -").warns("cut short after its samples");
    run("cp -r threads.data $OLDPWD; cd $OLDPWD; mv threads.data/data.0 threads.data/data.9
        pmc-view top threads.data")
    .warns("lacks data.0");
}

#[test]
fn the_file_of_a_killed_perf_has_its_samples_and_standard_names() {
    let scratch = scratch();
    let mut bytes = std::fs::read(in_repository("tests/logs/perf/plain.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    bytes.truncate(word(40) + word(48));
    bytes[48..56].fill(0);
    scratch.write("killed", bytes);
    scratch.run("pmc-view top killed").shows("cpu-clock:u: 28 samples").shows("was killed");
}

#[test]
fn the_kinds_of_core_are_one_event_with_a_label() {
    let scratch = scratch();
    // Each name has 64 bytes of room.
    let mut bytes = std::fs::read(in_repository("tests/logs/perf/group.data")).unwrap();
    for (old, new) in [("cpu-clock\0", "cpu_core/cycles/P"), ("page-faults\0", "cpu_atom/cycles/P")]
    {
        let at = bytes.windows(old.len()).rposition(|word| word == old.as_bytes()).unwrap();
        bytes[at..at + new.len()].copy_from_slice(new.as_bytes());
    }
    scratch.write("hybrid", bytes);
    for start in ["cat hybrid", "pmc-view filter hybrid"] {
        let top = scratch
            .run(&format!(
                "{start} | pmc-view top - --by label:core --weight samples --format json"
            ))
            .json();
        assert_eq!(top["event"], "cycles:P");
        assert_eq!(own_samples(&top), counts([("cpu_atom", 2), ("cpu_core", 17)]));
    }
    scratch.run("pmc-view top hybrid --event cpu_atom/cycles/P").shows("65 events in 2 samples");
    scratch.run("pmc-view top hybrid --ratio cpu_atom/cycles/P/cpu_core/cycles/P").ok();
}

#[test]
fn files_come_from_the_cache_of_perf() {
    let scratch = scratch();
    let info = scratch.run(&format!("{KEPT}; pmc-view info plain.data --format json")).json();
    let (head, rest) = info["images"][0]["build_id"].as_str().unwrap().split_at(2);
    let top = "pmc-view top $REPO/tests/logs/perf/plain.data";
    scratch.sh(&format!("mkdir -p .debug/.build-id/{head}/{rest}; cp $REPO/tests/logs/perf/sysroot/opt/w/fp .debug/.build-id/{head}/{rest}/elf"));
    scratch.run(&format!("HOME=$PWD {top}")).shows("46.4% 13 46.4% fp hot");
    scratch.run(&format!("{top} --debug-dir .debug")).shows("46.4% 13 46.4% fp hot");
}

#[test]
#[ignore = "needs ../shared"]
fn every_public_file_has_the_facts_of_perf_report() {
    let scratch = scratch();
    let all: Value =
        serde_json::from_str(&read_text(&in_shared("logs/public/perf/expected.json"))).unwrap();
    for (file, facts) in all.as_object().unwrap() {
        let path = format!("$SHARED/logs/public/perf/{file}");
        for expected in facts["events"].as_array().unwrap() {
            let name = expected["name"].as_str().unwrap();
            let ours = sums(&scratch, &format!("pmc-view samples {path} --event '{name}'"), event);
            assert_eq!(
                ours[name],
                ["samples", "events"].map(|key| expected[key].as_u64().unwrap()),
                "{file}"
            );
        }
        let info = scratch.run(&format!("pmc-view info {path} --format json")).json();
        assert_eq!(
            (&info["lost"], &info["events"][0]["system_wide"]),
            (&facts["lost"], &facts["system_wide"]),
            "{file}"
        );
    }
    for name in ["sleep.compressed2.data", "sleep.compressed2.pipe.data"] {
        let info = scratch
            .run(&format!(
                "pmc-view info $SHARED/logs/public/perf/linux-perf-data/{name} --format json"
            ))
            .json();
        assert!(info["samples"] == 7 && info["warnings"].as_array().unwrap().is_empty(), "{info}");
    }
}

#[test]
#[ignore = "needs root and perf"]
fn names_follow_the_rules_of_our_own_logs() {
    let scratch = scratch();
    let spin = "volatile long k = 100000000; while (k--);";
    scratch.write("threads.c", format!("#include <pthread.h>\n#include <sys/prctl.h>
        void *inner(void *p) {{ {spin} return p; }}
        void *outer(void *p) {{ pthread_t t; prctl(PR_SET_NAME, \"worker\"); pthread_create(&t, 0, inner, 0); pthread_join(t, 0); return p; }}
        int main() {{ pthread_t t; pthread_create(&t, 0, outer, 0); pthread_join(t, 0); }}"));
    let record = "perf record -q -N -e cpu-clock:u -o data";
    scratch.sh(&format!(
        "cc -pthread threads.c -o threads -Wl,--build-id=fast -fuse-ld=lld; {record} ./threads"
    ));
    scratch.run("pmc-view folded data --comm worker").shows("inner ");

    // perf notes only the last build of a path.
    for name in ["first", "second"] {
        scratch.write(
            &format!("{name}.c"),
            format!("void {name}() {{ {spin} }} int main() {{ {name}(); }}"),
        );
        scratch.sh(&format!("cc {name}.c -o {name}"));
    }
    scratch.sh(&format!("{record} sh -c 'mv first p; ./p; mv second p; ./p'"));
    let top = own_samples(&scratch.run("pmc-view top data --format json").json());
    let unnamed: u64 = top.iter().filter(|row| row.0.starts_with("p+0x")).map(|row| row.1).sum();
    assert!(unnamed > top["second"] / 4 && !top.contains_key("first"), "{top:?}");

    scratch
        .sh(&format!("cc second.c -o p; {record} ./p; objcopy --only-keep-debug p p.debug; rm p"));
    scratch.run("pmc-view folded data --debug-dir .").shows("second ");
}

#[test]
#[ignore = "needs root and perf"]
fn what_perf_was_told_to_leave_out_is_not_made_up_or_blamed() {
    let scratch = scratch();
    scratch.sh("cc $REPO/tests/programs/split.c -o split
        perf record -q -N -e cpu-clock -g --kernel-callchains --no-period -F 999 -o data ./split 200");
    let outcome =
        scratch.run("pmc-view samples data --user --format json").shows(r#""period":null"#);
    assert!(
        !outcome.err.contains("frame pointers") && !outcome.out.contains("[cut]"),
        "{outcome:?}"
    );
}

#[test]
#[ignore = "needs root and perf"]
fn perf_data_has_the_counts_of_perf_report() {
    let scratch = scratch();
    scratch.sh("cc -g -pthread $REPO/tests/programs/family.c -o family; cc $REPO/tests/programs/clock.c -o clock");
    for options in [
        "-g -o data",
        "-a -g -c 200000 -o data",
        "--buildid-mmap -e task-clock -o data",
        "-z -g -o data",
        "--call-graph dwarf,1024 -m 32M -o data",
        "-g -o - > data",
    ] {
        scratch.sh(&format!("perf record -q -N -e cpu-clock {options} sh -c './family; ./clock'"));
        let report = scratch
            .sh("perf report -i data --no-children -g none -F sample,sym 2>/dev/null |
                awk '/^# Samples/ { is_ours = /cpu-clock/ } is_ours'");
        let ours = own_samples(
            &scratch.run("pmc-view top data --no-inline --format json --event cpu-clock").json(),
        );
        for name in ["child_spin", "parent_spin", "thread_spin", "syscall", "do_syscall_64"] {
            let lines =
                report.lines().filter(|line| line.trim_end().ends_with(&format!("] {name}")));
            let counts = lines.map(|line| line.split_whitespace().next().unwrap().parse::<u64>());
            let own = ours.get(name).copied().unwrap_or(0);
            assert_eq!(own, counts.map(Result::unwrap).sum::<u64>(), "{options}: {name}");
        }
        assert!(ours["child_spin"] > 0);
        let total = scratch.sh("perf script -i data -G -F event 2>/dev/null | grep -c cpu-clock");
        assert_eq!(ours.values().sum::<u64>().to_string(), total.trim(), "{options}");
    }
    scratch.run("pmc-view folded data").shows("main;parent_spin");
    scratch.run("head -c 30001 data | pmc-view top -").warns("cut short");
}
