//! The formats of other tools as inputs.

use testkit::{counts, in_shared, parse_folded, read_text};

use crate::{own_samples, scratch};

pub const GRAPH: &str = "@ cycles [10 samples]

70.00%  [7]        _Z4hashv @ /bin/app
 57.14%  [4]         parse
  25.00%  [1]          main
 28.57%  [2]         main

30.00%  [3]        0x12f0 @ /boot/kernel/kernel
 100.0%  [3]         main @ /bin/app

";
pub const FOLDED: &str =
    "hash() 1\nmain;hash() 2\nmain;kernel+0x12f0 3\nmain;parse;hash() 1\nparse;hash() 3\n";

#[test]
fn text_gives_the_same_stacks_however_it_was_saved() {
    let scratch = scratch();
    for text in [GRAPH, FOLDED] {
        let windows = text.replace('\n', "\r\n");
        let wide = |order: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{windows}").encode_utf16().flat_map(order).collect::<Vec<_>>()
        };
        let around = format!(
            "root@fw:~ # pmcstat -R out -G - -z 16\n{text}CONVERSION STATISTICS:\n #samples/total   10\n[me@fw /tmp]$ exit 0\n$ "
        );
        let forms = [
            text,
            &windows,
            &format!("\u{feff}{text}"),
            &text.replace('\n', " \n\n"),
            text.trim_end(),
            &around,
        ];
        for form in
            forms.map(Vec::from).into_iter().chain([wide(u16::to_le_bytes), wide(u16::to_be_bytes)])
        {
            scratch.write("text", &form);
            assert_eq!(
                scratch.run("pmc-view folded --strict text").quiet().out,
                FOLDED,
                "{}",
                form.escape_ascii()
            );
            assert_eq!(scratch.sh("cat text | pmc-view folded -"), FOLDED);
        }
    }
}

#[test]
fn text_works_in_the_views_that_its_data_allows() {
    let scratch = scratch();
    scratch.write("graph", GRAPH);
    let top = |options: &str| {
        own_samples(&scratch.run(&format!("pmc-view top graph --format json {options}")).json())
    };
    assert_eq!(top("--by image"), counts([("/bin/app", 7), ("/boot/kernel/kernel", 3)]));
    assert_eq!(top("--user --focus main --no-demangle"), counts([("_Z4hashv", 3)]));
    for view in [
        "info",
        "callgraph",
        "flamegraph",
        "html",
        "diff graph",
        "export --to pprof",
        "export --to speedscope",
        "export --to callgrind",
    ] {
        assert!(scratch.run(&format!("pmc-view {view} graph")).ok().out.len() > 100, "{view}");
    }
    for view in [
        "timeline",
        "dump",
        "top --by cpu",
        "top --pid 1",
        "top --by line",
        "filter",
        "export --to firefox",
    ] {
        scratch.run(&format!("pmc-view {view} graph")).fails(1, "has only sums of stacks");
    }
}

#[test]
fn a_cut_graph_gives_what_is_whole() {
    let scratch = scratch();
    scratch.write("graph", &GRAPH[..GRAPH.find("0x12f0").unwrap() + 3]);
    assert_eq!(
        scratch
            .run("pmc-view folded graph")
            .warns("cut short at line 8")
            .folded()
            .values()
            .sum::<u64>(),
        7
    );
    scratch.run("pmc-view folded graph --strict").fails(1, "damaged");
}

#[test]
#[ignore = "needs ../shared"]
fn every_public_graph_is_exact() {
    let scratch = scratch();
    let graphs =
        scratch.sh("cd $SHARED/logs/public; ls */*.graph* */*/*.graph | grep -v cut-short");
    assert_eq!(graphs.lines().count(), 17);
    for graph in graphs.lines() {
        let path = format!("$SHARED/logs/public/{graph}");
        let stated = scratch.sh(&format!(r"zcat -f {path} | sed -n 's/^@ .*\[\([0-9]*\) samples\]$/\1/p' | awk '{{ sum += $1 }} END {{ print sum }}'"));
        let events = own_samples(
            &scratch.run(&format!("pmc-view top --by event --format json --strict {path}")).json(),
        );
        assert_eq!(events.values().sum::<u64>().to_string(), stated.trim(), "{graph}");

        // stackcollapse-pmc.pl has only the chains that end at a tip of a tree.
        let collapsed = in_shared(&format!("logs/public/{}", graph.replace(".graph", ".folded")));
        if collapsed.exists() && events.len() == 1 {
            let ours = scratch.run(&format!("pmc-view folded --no-demangle {path}")).folded();
            let theirs = parse_folded(&read_text(&collapsed));
            assert!(
                theirs
                    .iter()
                    .filter(|(stack, _)| !stack.contains("0x"))
                    .all(|(stack, samples)| ours[stack] >= *samples),
                "{graph}"
            );
        }
    }
}

#[test]
#[ignore = "needs root and perf"]
fn perf_data_has_the_counts_of_perf_report() {
    let scratch = scratch();
    scratch.sh("cc -g -pthread $REPO/tests/programs/family.c -o family; cc $REPO/tests/programs/clock.c -o clock; cat /proc/kallsyms > kallsyms");
    for options in [
        "-g -o data",
        "-a -g -c 200000 -o data",
        "--buildid-mmap -e task-clock -o data",
        "-g -o - > data",
    ] {
        scratch.sh(&format!("perf record -q -N -e cpu-clock {options} sh -c './family; ./clock'"));
        let report =
            scratch.sh("perf report -i data -q --no-children -g none -F sample,sym 2>/dev/null");
        // A piped file has no build ids, so the running kernel cannot be known to be its own.
        let kernel = if options.contains("> data") { "--kernel-dir ." } else { "" };
        let ours = own_samples(
            &scratch
                .run(&format!(
                    "pmc-view top data --no-inline --format json --event cpu-clock {kernel}"
                ))
                .json(),
        );
        for name in ["child_spin", "parent_spin", "thread_spin", "syscall", "do_syscall_64"] {
            let line = report
                .lines()
                .find(|line| line.trim_end().ends_with(&format!("] {name}")))
                .unwrap();
            assert_eq!(
                ours[name].to_string(),
                line.split_whitespace().next().unwrap(),
                "{options}: {name}"
            );
        }
        let total = scratch.sh("perf script -i data -G -F event 2>/dev/null | grep -c cpu-clock");
        assert_eq!(ours.values().sum::<u64>().to_string(), total.trim(), "{options}");
    }
    scratch.run("pmc-view folded data").shows("main;parent_spin");
    scratch.run("perf record -q -N --call-graph dwarf -e cpu-clock -F 99 -o copies ./clock; pmc-view top copies").warns("are not unwound");
    scratch.run("head -c 30001 data | pmc-view top -").warns("cut short");
    scratch
        .run("perf record -q -N -z -o data ./clock; pmc-view top data")
        .fails(1, "record without -z");
}
