//! Logs in every wrapping, damaged logs, and files that are none.

use testkit::{LogBuilder, counts};

use crate::{Fixture, scratch};

const SPLIT: &str = "$REPO/tests/logs/freebsd-12.1/split.pmclog";

#[test]
fn a_log_cut_short_gives_its_whole_records_and_the_offset() {
    let mut app = Fixture::new();
    let whole = app.samples(9, "a").log.bytes.len();
    app.samples(1, "a").log.bytes.pop();
    assert_eq!(
        app.view("folded").warns(&format!("cut short in the record at offset {whole} ")).folded(),
        counts([("a", 9)])
    );
    app.view("folded --strict").fails(1, "log is damaged");
}

#[test]
fn reading_goes_on_after_a_damaged_stretch() {
    let mut app = Fixture::new();
    let start = app.samples(5, "a").log.bytes.len();
    app.log.bytes.extend([0; 300_000]);
    let outcome = app
        .samples(5, "b")
        .view("folded")
        .warns(&format!("skipped 300000 damaged bytes at offset {start} "));
    assert_eq!(outcome.folded(), counts([("a", 5), ("b", 5)]));
}

#[test]
fn what_is_no_log_is_told_apart() {
    let scratch = scratch();
    scratch.run(": > empty; pmc-view info empty").fails(1, "empty: the file is empty");
    scratch.run("echo some text > text; pmc-view info text").fails(1, "text: not a pmclog");
    scratch.run("pmc-view info absent").fails(1, "absent: No such file");
    scratch.run("yes | pmc-view info -").fails(1, "standard input: not a pmclog");
    scratch.run("pmc-view top").fails(2, "Usage");
    scratch.run("pmc-view top empty --page-size 5000").fails(2, "power of two");
}

#[test]
fn a_failed_view_leaves_the_old_output() {
    let scratch = scratch();
    scratch.run("echo old > out; : > empty; pmc-view folded empty -o out").fails(1, "empty");
    assert_eq!(scratch.sh("cat out; ls -A"), "old\nempty\nout\n");
}

#[test]
fn pipes_and_several_logs_give_the_same_stacks() {
    let scratch = scratch();
    let once = scratch.run(&format!("pmc-view folded {SPLIT}")).folded();
    assert_eq!(scratch.run(&format!("cat {SPLIT} | pmc-view folded -")).folded(), once);
    let twice = scratch.run(&format!("pmc-view folded {SPLIT} {SPLIT}")).folded();
    assert_eq!(twice, once.into_iter().map(|(stack, samples)| (stack, 2 * samples)).collect());
    scratch.run(&format!("pmc-view dump {SPLIT} | head -n 1")).quiet().shows("INITIALIZE");
}

#[test]
#[ignore = "needs gzip, xz and zstd"]
fn compressed_logs_are_recognised_by_content() {
    let scratch = scratch();
    let plain = scratch.run(&format!("pmc-view folded {SPLIT}")).folded();
    for tool in ["gzip", "xz", "zstd"] {
        scratch.sh(&format!(
            "head -c 9999 {SPLIT} | {tool} > packed; tail -c +10000 {SPLIT} | {tool} >> packed"
        ));
        assert_eq!(scratch.run("pmc-view folded packed").folded(), plain, "{tool}");
        assert_eq!(scratch.run("cat packed | pmc-view folded -").folded(), plain, "{tool}");
        scratch
            .run("head -c -200 packed | pmc-view folded -")
            .warns("the compressed data is damaged or cut short");
    }
}

#[test]
fn text_from_a_log_stays_text() {
    let scratch = scratch();
    let mut log = LogBuilder::default();
    log.map(0x50_0000, "/=cmd\x1b[2J<script>\"x\",\n;y")
        .name_thread("=1+\x1b]0;")
        .samples(1, &[0x50_0010])
        .save(&scratch);
    for view in [
        "info",
        "dump",
        "callgraph",
        "top",
        "top --by thread",
        "folded",
        "flamegraph",
        "top --format csv",
        "summary",
        "timeline --by thread",
        "diff log",
        "html",
        "export --to callgrind",
        "export --to speedscope",
        "export --to firefox",
    ] {
        let outcome = scratch.run(&format!("pmc-view {view} log")).ok();
        assert!(!outcome.out.contains('\x1b') && !outcome.err.contains('\x1b'), "{view}");
    }
    for view in ["flamegraph", "html"] {
        assert!(!scratch.sh(&format!("pmc-view {view} log")).contains("2J<script>"), "{view}");
    }
    assert_eq!(scratch.sh("pmc-view folded log"), "=cmd\\u{1b}[2J<script>\"x\",\\n:y+0x10 1\n");
    scratch.run("pmc-view top log --format csv").shows("\"'=cmd");
    let top = scratch.run("pmc-view top log --by thread --format json").json();
    assert_eq!(top["rows"][0]["name"], "=1+\x1b]0;");
}

#[test]
fn paths_that_are_no_files_neither_hang_nor_escape() {
    let mut app = Fixture::new();
    app.scratch
        .sh("mkfifo root/fifo; cp root/lib/app.so outside.so; ln -s ../outside.so root/link.so");
    for (index, path) in ["/fifo", "/lib", "/../outside.so", "/link.so"].into_iter().enumerate() {
        let bias = (index as u64 + 1) << 30;
        app.log
            .map(bias + app.library.mapped_at(12), path)
            .samples(1, &[bias + app.library.start("a")]);
    }
    let stacks = app.view("folded").folded();
    assert!(stacks.len() == 4 && stacks.keys().all(|frame| frame.contains("+0x")), "{stacks:?}");
}

#[test]
fn a_view_s_help_has_only_the_shared_options_that_it_takes() {
    let scratch = scratch();
    for view in ["info", "dump", "top", "summary", "folded", "timeline", "html", "filter"] {
        let help = scratch.sh(&format!("pmc-view {view} --help"));
        for (option, word) in [
            ("--format json", "json"),
            ("--format csv", "csv"),
            ("--weight period", "--weight"),
            ("--group-by cpu", "--group-by"),
        ] {
            let is_taken =
                scratch.run(&format!("pmc-view {view} absent {option}")).status == Some(1);
            assert_eq!(help.contains(word), is_taken, "{view} {option}");
        }
    }
}

#[test]
fn more_logs_than_descriptors_are_merged() {
    let mut app = Fixture::new();
    app.samples(3, "main;a").save();
    let merge = "for n in $(seq 100); do cp log $n.log; done; ulimit -n 32; pmc-view folded *.log --sysroot root";
    assert_eq!(app.scratch.run(merge).folded(), testkit::counts([("main;a", 300)]));
}
