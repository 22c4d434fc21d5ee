//! The text of `perf script` as an input.

use testkit::counts;

use crate::{own_samples, scratch};

const TEXT: &str = "# captured on: Thu Aug 17 14:14:43 2017
#
GC Thread 2     7/8     [001]   100.000000:        300 cpu_atom/cycles/:
\tffffffff81000010 clear_page+0x10 ([kernel.kallsyms])
\t            1130 grow+0x5 (inlined)
\t            1130 main+0x30 (/bin/dd)

dd     7/7     [000]   100.500000:        100 cpu_core/cycles/:
\t            2200 [unknown] (/lib/libc.so.6)
\t            1120 main+0x20 (/bin/dd)

";

#[test]
fn a_script_keeps_what_each_sample_tells() {
    let scratch = scratch();
    let samples = "0.000000000 [001] GC Thread 2 7/8 core=cpu_atom cycles 300 main;grow;clear_page
0.500000000 [000] dd 7/7 core=cpu_core cycles 100 main;libc.so.6+0x2200
";
    let flat: String = TEXT.lines().map(|line| format!("{}\r\n", line.trim_start())).collect();
    for text in [TEXT.replace('\t', "        "), TEXT.replace('\n', "\n\n"), flat, TEXT.into()] {
        scratch.write("text", &text);
        assert_eq!(scratch.run("pmc-view samples text").quiet().out, samples, "{text}");
    }
    let folded = |options: &str| scratch.run(&format!("pmc-view folded text {options}")).folded();
    assert_eq!(folded("--time 0.2.."), counts([("main;libc.so.6+0x2200", 1)]));
    assert_eq!(
        folded("--kernel --no-inline --group-by process"),
        counts([("dd (7);main;clear_page", 1)])
    );
    assert_eq!(folded("--hide '[+_]'"), counts([("main", 100), ("main;grow", 300)]));
    for view in ["timeline", "html", "export --to firefox", "export --to pprof", "info", "summary"]
    {
        assert!(scratch.run(&format!("pmc-view {view} text")).ok().out.len() > 30, "{view}");
    }
    scratch.run("pmc-view top text --by line").fails(1, "-F +srcline");
    scratch.run("pmc-view dump text").fails(1, "give the perf.data file itself");
}

#[test]
fn stray_lines_and_a_cut_add_nothing() {
    let scratch = scratch();
    let both = counts([("main;grow;clear_page", 2), ("main;libc.so.6+0x2200", 2)]);
    for (text, warning) in [
        (format!("Hi all:\n{TEXT}Warning:\n{TEXT}"), "2 line(s)"),
        (format!("{TEXT}{TEXT}{}", &TEXT[..TEXT.find("ow+0x5").unwrap()]), "cut short"),
    ] {
        scratch.write("text", text);
        let outcome = scratch.run("pmc-view folded text --weight samples").warns(warning);
        assert_eq!(outcome.folded(), both);
    }
    scratch.write("text", "  7f7614b30a0c read (/lib/libc.so.6)\n".repeat(3));
    scratch.run("pmc-view top text").fails(1, "again with `-F +time`");
    scratch.write("text", "      dd 21455 cpu-clock:      55e64650f276 spin\n".repeat(3));
    assert_eq!(scratch.run("pmc-view folded text").quiet().folded(), counts([("spin", 3)]));
    scratch.write("text", "w 2  4406.316646: cpu-clock:  4011a0 main\n");
    scratch.run("pmc-view top text --by process").shows("-  w 2");
}

#[test]
#[ignore = "needs root and perf"]
fn each_usual_set_of_fields_gives_the_counts_of_the_file_itself() {
    let scratch = scratch();
    scratch.sh("cc -g -pthread $REPO/tests/programs/family.c -o dd; perf record -q -N -F 199 -e cpu-clock --sample-cpu -g -o data ./dd");
    let top = |input: &str| {
        scratch.run(&format!("pmc-view top {input} --no-inline --format json")).ok().json()
    };
    let whole = top("data");
    for options in [
        "",
        "--header --show-mmap-events --show-task-events --ns",
        "-G",
        "-F +pid,+srcline",
        "-F comm,pid,tid,cpu,time,event,ip,sym,dso,trace",
        "-F comm,tid,ip,sym",
        "-F comm,period,event,ip,sym,symoff",
        "-F ip,sym",
        "-F comm,ip,sym",
        "-F comm,tid,period,ip,sym",
        "-G -F comm,tid,event,ip,sym",
        "-G -F time,ip,sym,dso",
    ] {
        scratch.sh(&format!("perf script -i data {options} > text"));
        let ours = top("text --strict");
        assert_eq!(ours["samples"], whole["samples"], "{options}");
        for name in ["child_spin", "parent_spin", "thread_spin"] {
            assert_eq!(own_samples(&ours)[name], own_samples(&whole)[name], "{options}");
        }
    }
    scratch.sh("perf script -i data -F +pid > text");
    for by in ["thread", "process", "cpu"] {
        assert_eq!(
            top(&format!("text --by {by}"))["rows"],
            top(&format!("data --by {by}"))["rows"]
        );
    }
}
