//! pprof files as inputs.

use testkit::Scratch;

use crate::{own_samples, scratch};

fn assert_round_trip(scratch: &Scratch, input: &str, views: &[&str]) {
    scratch.sh(&format!("pmc-view export --to pprof {input} -o back.pb.gz"));
    for view in views {
        let rows = |input: &str| {
            let lines = scratch.sh(&format!("pmc-view {view} {input}"));
            lines
                .lines()
                .filter(|line| !line.starts_with("user space"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        assert_eq!(rows("back.pb.gz"), rows(input), "{view} {input}");
    }
}

#[test]
fn our_export_read_back_gives_the_same_tables() {
    let scratch = scratch();
    let views = [
        "top --limit 0",
        "callgraph",
        "top --by thread",
        "top --by image --kernel",
        "folded --no-inline",
    ];
    for input in [
        "$REPO/tests/logs/pmcstat-rs/linux-v1.tar.gz",
        "$REPO/tests/logs/pmcstat-rs/freebsd-15.pmclog",
        "$REPO/tests/logs/perf/group.data --sysroot $REPO/tests/logs/perf/sysroot",
    ] {
        assert_round_trip(&scratch, input, &views);
    }
    scratch.run("pmc-view top back.pb.gz --event page-faults").shows("65 events in 2 samples");
    for folded in ["main;a 2\nmain;b 3\n", "main;a 0.5\nmain;b 3\n"] {
        scratch.write("folded", folded);
        assert_round_trip(&scratch, "folded", &["top", "folded"]);
    }
    scratch.run("zcat back.pb.gz | head -c -20 | pmc-view top -").fails(1, "cut or damaged");
}

#[test]
fn functions_that_share_a_name_stay_apart() {
    let scratch = scratch();
    scratch.write("other.c", "static void helper(void) {} void (*other)(void) = helper;");
    let source = "static void helper(void) {} void (*own)(void) = helper; void _start(void) {}";
    scratch.link("app", "-g -static other.c", source);
    let starts = scratch.sh("nm app | awk '/ helper/ { print $1 }'");
    let mut log = testkit::LogBuilder::default();
    log.exec(&scratch.path("app").to_string_lossy(), 0);
    for (start, samples) in starts.lines().zip([1, 3]) {
        log.samples(samples, &[u64::from_str_radix(start, 16).unwrap()]);
    }
    log.save(&scratch);
    scratch.run("pmc-view top log").shows("helper @ other.c").shows("helper @ source.c");
    assert_round_trip(&scratch, "log", &["top", "top --by line"]);
}

#[test]
#[ignore = "needs Go"]
fn each_sample_type_of_go_has_the_figures_of_its_own_tool() {
    let scratch = scratch();
    scratch.sh("export GOCACHE=$PWD/cache; go build -o profiled $REPO/tests/programs/profiled.go; ./profiled");
    for (file, kind, unit) in [
        ("cpu", "cpu", "ns"),
        ("heap", "alloc_space", "B"),
        ("heap", "alloc_objects", ""),
        ("heap", "inuse_space", "B"),
        ("block", "delay", "ns"),
        ("block", "contentions", ""),
    ] {
        let theirs = scratch.sh(&format!(
            "go tool pprof -top -nodefraction 0 -sample_index {kind} -unit '{unit}' {file}.pb.gz"
        ));
        let rows = theirs.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            (words[5].to_owned(), words[0].trim_end_matches(unit).parse::<u64>().unwrap())
        });
        let expected: testkit::Counts = rows.filter(|row| row.1 > 0).collect();
        let top = format!("pmc-view top {file}.pb.gz --event {kind} --weight period --format json");
        assert_eq!(own_samples(&scratch.run(&top).quiet().json()), expected, "{kind}");
        assert!(!expected.is_empty(), "{kind}");
    }
    scratch.run("pmc-view top heap.pb.gz").shows("inuse_space: ").shows("Bytes");
    scratch.run("pmc-view top cpu.pb.gz --by label:tenant").shows("acme");
    scratch.run("pmc-view top cpu.pb.gz --by line").shows("profiled.go:");
}
