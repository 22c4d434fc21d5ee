//! Folded stacks and the graphs of `pmcstat -G` as inputs.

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
        let forms = [
            text,
            &windows,
            &format!("\u{feff}{text}"),
            &text.replace('\n', " \n\n"),
            text.trim_end(),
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
fn no_line_is_dropped_in_silence() {
    let scratch = scratch();
    let run = |text: &str| {
        scratch.write("text", text);
        scratch.run("pmc-view folded text")
    };
    let like_prompts = "Main$ 11\nmain;foo 5\noperator% 7\n";
    assert_eq!(run(like_prompts).quiet().out, like_prompts);
    let prompted = format!("$ cat stacks\n# by hand\n{FOLDED}[me@fw /tmp]$ ");
    assert_eq!(
        run(&prompted).warns("2 line(s) that hold no stack, the first at line 1").out,
        FOLDED
    );
    run(&format!("fw:~ # collapse -z 16\n{FOLDED}")).warns("end in a count").shows("-z 16\n");

    let around = format!(
        "fw:~ # pmcstat -R out -G - -z 16\n{GRAPH}CONVERSION STATISTICS:\n #samples/total   10\n$ "
    );
    assert_eq!(run(&around).quiet().out, FOLDED);
    run(&GRAPH.replace("25.00%  [1]", "25.00  1"))
        .warns("1 line(s) that hold no stack, the first at line 5");
}

#[test]
fn folded_counts_may_have_fractions_or_come_in_pairs() {
    let scratch = scratch();
    let fractions = "main;a 0.25\nmain;b 1.5\nmain;c 3\n";
    scratch.write("fractions", fractions);
    scratch.write("whole", "main;a 2.0\n");
    assert_eq!(scratch.run("pmc-view folded fractions").quiet().out, fractions);
    scratch.run("pmc-view top fractions").shows("4.75 in all").shows("31.6% 1.5 31.6% b");
    scratch.run("pmc-view folded whole fractions").shows("main;a 2.25\n");
    assert_eq!(scratch.run("pmc-view top whole --format json").json()["unit"], "samples");

    scratch.write("pair", "main;a 10 30\nmain;b 30 10\nmain;new 0 1\n");
    assert_eq!(scratch.run("pmc-view folded pair").out, "main;a 10\nmain;b 30\n");
    assert_eq!(scratch.run("pmc-view folded pair --event after").folded()["main;new"], 1);
    scratch.run("pmc-view diff pair").quiet().shows("25.0% 73.2%");
    scratch.run("pmc-view diff whole").fails(2, "two inputs");
}

#[test]
fn a_graph_without_its_indentation_is_refused() {
    let scratch = scratch();
    let flat: String = GRAPH.lines().map(|line| format!("{}\n", line.trim_start())).collect();
    for text in [flat, GRAPH.replace("\n  ", "\n ").replace("[1]", "[4]")] {
        scratch.write("graph", text);
        scratch.run("pmc-view top graph").fails(1, "has lost its indentation");
    }
}

#[test]
fn stacks_at_the_limit_of_a_graph_are_marked() {
    let scratch = scratch();
    let tree = |samples, root: &str| {
        let names = (0..15).map(|depth| format!("f{depth}")).chain([root.into()]);
        let line = |(depth, name)| {
            format!("{:depth$}100.0%  [{samples}]  {name} @ /boot/kernel/kernel\n", "")
        };
        names.enumerate().map(line).collect::<String>()
    };
    scratch.write(
        "graph",
        format!("@ cycles [10 samples]\n\n{}\n{}", tree(3, "fork_exit"), tree(7, "f15")),
    );
    let top = scratch.run("pmc-view top graph --sort total --limit 0 --strict");
    top.warns("7 sample(s) have stacks that end at the graph's limit of 16").shows("70.0% [cut]");
}

#[test]
#[ignore = "needs ../shared"]
fn a_public_graph_has_as_many_cut_stacks_as_its_log_has_deep_ones() {
    for (name, deep) in [("fbsd15-ipf-inet6-8cpu", 8600), ("fbsd12-atom-r311848", 999)] {
        let info =
            format!("pmc-view info $SHARED/logs/public/netbenches/logs/{name}.graph --format json");
        assert_eq!(scratch().run(&info).json()["probably_cut"], deep);
    }
}

#[test]
#[ignore = "needs tar, bzip2 and zip"]
fn a_packed_input_is_read_or_its_packing_is_named() {
    let scratch = scratch();
    scratch.sh("mkdir in; cp $REPO/tests/logs/pmcstat-rs/linux-v1.pmclog in/log; gzip -k in/log; zip -q zipped in/log");
    let plain = scratch.sh("pmc-view folded in/log");
    for pack in
        ["bzip2 < in/log", "tar -c in/log", "tar -cj in/log.gz", "tar -cz --exclude '*.gz' in"]
    {
        assert_eq!(
            scratch.sh(&format!("{pack} > packed; pmc-view folded packed")),
            plain,
            "{pack}"
        );
        assert_eq!(scratch.sh("cat packed | pmc-view folded -"), plain, "{pack}");
    }
    scratch
        .run("tar -c in/log in/log.gz | pmc-view top -")
        .fails(1, "a tar file that holds in/log, in/log.gz");
    scratch.run("pmc-view top zipped.zip").fails(1, "packed with zip; unpack it with `unzip`");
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
            let folded = format!(r"pmc-view folded --no-demangle --hide '^\[cut' {path}");
            let ours = scratch.run(&folded).folded();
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
