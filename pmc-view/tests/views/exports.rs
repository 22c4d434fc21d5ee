//! Each export, read by its real consumer.

use crate::{Fixture, SPLIT, scratch};

#[test]
#[ignore = "needs go"]
fn pprof_has_lines_mappings_build_ids_and_labels() {
    let scratch = scratch();
    let pprof =
        |options: &str| scratch.run(&format!("go tool pprof -symbolize=none {options} out"));
    scratch.sh(&format!("pmc-view export --to pprof {SPLIT} -o out"));
    pprof("-top")
        .shows("2709 total")
        .shows("1622 59.87% 59.87% 1622 59.87% hot_sixty")
        .shows("inline_inner (inline)");
    pprof("-top -lines").shows("inline_inner src/split.c:7");

    scratch.sh("pmc-view export --to pprof $REPO/tests/logs/pmcstat-rs/linux-v1.tar.gz -o out");
    pprof("-raw")
        .shows("/opt/w/split fcda18fd8799a518454d48fd4c662a3a507c0a1c [FN][FL][LN][IN]")
        .shows("cpu-clock/nanoseconds");
    let fixture = Fixture::busy();
    fixture.view("export --to pprof -o out").ok();
    fixture
        .scratch
        .run("go tool pprof -symbolize=none -top -tagfocus tenant=beta out")
        .shows("accounting for 30, 30.00% of 100 total");
}

#[test]
#[ignore = "needs callgrind_annotate"]
fn callgrind_annotate_has_self_and_total() {
    let mut fixture = Fixture::new();
    fixture
        .samples(60, "main;a;b;a;b")
        .samples(40, "main;c")
        .view("export --to callgrind -o out")
        .ok();
    fixture
        .scratch
        .run("callgrind_annotate --auto=no out")
        .shows("60 (60.00%) ???:b")
        .shows("40 (40.00%) ???:c");
    fixture
        .scratch
        .run("callgrind_annotate --auto=no --inclusive=yes out")
        .shows("100 (100.0%) ???:main")
        .shows("60 (60.00%) ???:a");
}

#[test]
#[ignore = "needs the Firefox Profiler's command line"]
fn the_firefox_profiler_has_threads_and_times() {
    let fixture = Fixture::busy();
    fixture.view("export --to firefox -o out.json").ok();
    let script = "export HOME=$PWD; trap 'profiler-cli stop --all' EXIT; profiler-cli load out.json
        profiler-cli thread list; profiler-cli thread select t-0; profiler-cli thread samples";
    fixture
        .scratch
        .run(script)
        .shows("3 threads across 2 processes")
        .shows("blue")
        .shows("b - self: 40");
}

#[test]
#[ignore = "needs Chromium, Playwright and speedscope"]
fn speedscope_has_each_function() {
    let fixture = Fixture::busy();
    fixture.view("export --to speedscope -o out.json").ok();
    fixture
        .scratch
        .run("node $REPO/tests/browser/speedscope.cjs out.json")
        .shows("90 (90%) 0 (<0.01%) main")
        .shows("60 (60%) 40 (40%) b");
}

#[test]
#[ignore = "needs DuckDB"]
fn duckdb_queries_many_hosts_as_one() {
    let fixture = Fixture::busy();
    fixture.view("export --to parquet -o one.parquet").ok();
    fixture.scratch.sh(&format!("pmc-view export --to parquet {SPLIT} -o two.parquet"));
    let query = |sql: &str| {
        let sql = sql.replace("all_hosts", "read_parquet('*.parquet', union_by_name = true)");
        fixture
            .scratch
            .write("query.py", format!("import duckdb\nprint(duckdb.sql(\"{sql}\").fetchall())"));
        fixture.scratch.run("$REPO/target/tools/python/bin/python query.py")
    };
    query("select count(*), count(distinct host), count(*) filter (function = 'hot_sixty') from all_hosts").shows("[(2809, 2, 1622)]");
    query("select label_tenant, stack, thread, sum(period), min(seconds) from all_hosts where tid = 2 group by all").shows("[('beta', ['main', 'a'], 'blue', 30000, 2.0)]");
}
