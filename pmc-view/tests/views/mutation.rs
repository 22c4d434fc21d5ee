//! Each kind of input, with bytes changed, gives an answer or an error. `PROPTEST_CASES` and
//! `PROPTEST_RNG_SEED` make a longer search.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use testkit::Scratch;

use crate::{Fixture, scratch};

/// Each of `views` must pass on the whole `file`, and never crash or hang on a changed one.
fn survives(scratch: &Scratch, file: &str, views: &[&str]) {
    let run = |view: &str| {
        scratch.run(&format!("rm -f out; ulimit -d 4000000; ulimit -t 30; pmc-view {view} -o out"))
    };
    views.iter().for_each(|view| drop(run(view).ok()));
    let whole = scratch.read(file);
    let byte = prop_oneof![Just(0), Just(0x7f), Just(0xff), b'0'..=b'9', any::<u8>()];
    let length = prop::sample::select(vec![1, 1, 1, 2, 4, 8]);
    let changes = prop::collection::vec((any::<Index>(), any::<bool>(), length, byte), 1..12);
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 100, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (40, RngSeed::Fixed(1));
    }
    let outcome = TestRunner::new(config).run(
        &(
            changes,
            prop::sample::select(views.iter().map(|view| view.to_string()).collect::<Vec<_>>()),
        ),
        |(changes, view)| {
            let mut bytes = whole.clone();
            for (place, is_in_head, length, byte) in changes {
                let start =
                    place.index(bytes.len().min(if is_in_head { 1500 } else { usize::MAX }));
                bytes[start..].iter_mut().take(length).for_each(|slot| *slot = byte);
            }
            scratch.write(file, bytes);
            let outcome = run(&view);
            prop_assert!(
                matches!(outcome.status, Some(0 | 1)),
                "{:?}: {}",
                outcome.status,
                outcome.err
            );
            Ok(())
        },
    );
    outcome.unwrap_or_else(|error| panic!("{error}"));
}

const VIEWS: [&str; 12] = [
    "info log --sysroot root",
    "dump log",
    "callgraph log --sysroot root",
    "top log --sysroot root --by line --weight period",
    "timeline log --by thread",
    "summary log",
    "html log --sysroot root",
    "filter log --no-idle",
    "archive log --sysroot root",
    "export log --to pprof --sysroot root",
    "export log --to firefox --sysroot root",
    "diff log log",
];

#[test]
fn a_stock_log() {
    let scratch = scratch();
    scratch.sh("cd $REPO/tests/logs/freebsd-12.1; cp -r sysroot $OLDPWD/root; head -c 12000 dlopen-hop.pmclog > $OLDPWD/log");
    survives(&scratch, "log", &VIEWS);
}

#[test]
fn a_log_with_extensions() {
    let fixture = Fixture::busy();
    fixture.save();
    survives(&fixture.scratch, "log", &VIEWS);
    fixture.scratch.sh("cp $REPO/tests/logs/pmcstat-rs/linux-v1.pmclog log");
    survives(&fixture.scratch, "log", &VIEWS);
}

#[test]
fn an_elf_file() {
    let mut app = Fixture::of(
        "-g -O1",
        "__thread int t; static inline void c(void) { t++; } void a(void) { c(); } int main(void) { a(); }",
    );
    app.samples(5, "main;a").samples(5, "main").save();
    let views =
        [VIEWS[0], VIEWS[3], VIEWS[8], "annotate log a --sysroot root", "maps log --sysroot root"];
    survives(&app.scratch, "root/lib/app.so", &views);
}

#[test]
fn an_archive() {
    let fixture = Fixture::busy();
    fixture.view("archive -o packed").ok();
    survives(&fixture.scratch, "packed", &["info packed", "folded packed"]);
}

#[test]
fn text() {
    let scratch = scratch();
    for text in [crate::stack_texts::GRAPH, crate::stack_texts::FOLDED] {
        scratch.write("text", text);
        survives(
            &scratch,
            "text",
            &["flamegraph text", "callgraph text", "diff text text", "html text"],
        );
    }
}

#[test]
#[ignore = "needs root and perf"]
fn perf_data() {
    let scratch = scratch();
    scratch.sh("cc $REPO/tests/programs/clock.c -o clock; perf record -q -N -g -e cpu-clock -F 200 -o data ./clock");
    survives(&scratch, "data", &["info data", "folded data", "timeline data"]);
}

#[test]
#[ignore = "needs root and libipt"]
fn a_trace_and_its_listing_of_mappings() {
    let scratch = crate::traces::stepped();
    scratch.sh("head -c 3000 trace > short");
    let views = ["trace short --maps maps", "trace short --maps maps --folded"];
    survives(&scratch, "short", &views);
    scratch.sh("head -c 3000 trace > short");
    survives(&scratch, "maps", &views);
}
