//! Names that compilers and linkers make hard to get right.

use std::collections::BTreeSet;

use testkit::{Linked, LogBuilder, Scratch, counts};

use crate::{BIAS, Fixture, folded, scratch};

const SCOPES: &str = r#"extern volatile long sink;
#define INLINE __attribute__((always_inline))
namespace net { namespace {
struct Parser {
    INLINE void run(const char *, unsigned long) const { sink = 1; }
    INLINE void run(Parser &) { sink = 2; }
};
} }
extern "C" void work() {
    net::Parser parser;
    parser.run("", 0);
    parser.run(parser);
    [](int value) INLINE { sink = value; }(3);
}
"#;

/// The frames at all bytes of `function` in `root/lib.so`.
fn frames(scratch: &Scratch, function: &str) -> BTreeSet<String> {
    let (library, mut log) = (Linked::read(scratch, "root/lib.so"), LogBuilder::default());
    log.page_shift(12).map(BIAS + library.mapped_at(12), "/lib.so");
    library.range(function).for_each(|address| _ = log.samples(1, &[BIAS + address]));
    log.save(scratch);
    let stacks = scratch.run("pmc-view folded log --sysroot root --debug-dir root").folded();
    stacks.keys().map(|stack| stack.replace("[cut];", "")).collect()
}

#[test]
#[ignore = "needs g++ and clang"]
fn inlined_cpp_functions_have_their_scopes_and_parameters() {
    for compiler in ["g++", "clang++ -fuse-ld=lld"] {
        for flags in ["", "-flto", "-gsplit-dwarf", "-gdwarf-4"] {
            let scratch = scratch();
            scratch.write("root/a.cc", SCOPES);
            scratch.sh(&format!(
                "cd root; {compiler} -O2 -g {flags} -shared -fPIC -nostdlib a.cc -o lib.so"
            ));
            let (frames, parser) = (frames(&scratch, "work"), "net::(anonymous namespace)::Parser");
            for name in ["run(char const*, unsigned long) const".into(), format!("run({parser}&)")]
            {
                assert!(
                    frames.contains(&format!("work;{parser}::{name}")),
                    "{compiler} {flags}: {frames:#?}"
                );
            }
            let is_lambda = |stack: &String| {
                stack.starts_with("work;work::") && stack.ends_with("::operator()(int) const")
            };
            assert!(frames.iter().any(is_lambda), "{compiler} {flags}: {frames:#?}");
        }
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn the_inlined_frames_of_folded_functions_belong_to_the_one_that_is_shown() {
    for (first, second) in [("short", "much_longer"), ("much_longer", "short")] {
        let scratch = scratch();
        let define = |name| {
            format!(
                "static inline void of_{name}(void) {{ sink = 1; }} void f_{name}(void) {{ of_{name}(); }}"
            )
        };
        scratch.write(
            "root/a.c",
            format!("extern volatile int sink; {} {}", define(first), define(second)),
        );
        scratch.sh("cd root; clang -O2 -g -ffunction-sections -fuse-ld=lld -Wl,--icf=all -shared -fPIC -nostdlib a.c -o lib.so");
        let frames = frames(&scratch, "f_short");
        assert_eq!(frames, [format!("f_{first}"), format!("f_{first};of_{first}")].into());
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_symbol_without_a_size_ends_with_its_code_in_a_stripped_file() {
    let source = r#"__asm__(".globl stub; .type stub,@function; stub: test %eax, %eax; jz 1f; ret; 1: ret");
        static void hidden(void) {} void entry(void) { hidden(); }"#;
    let mut app = Fixture::of("-fno-asynchronous-unwind-tables -fno-toplevel-reorder", source);
    let hidden = app.library.start("hidden");
    app.scratch.sh("strip root/lib/app.so");
    app.log.samples(1, &[BIAS + hidden - 1]).samples(2, &[BIAS + hidden]);
    assert_eq!(
        app.view("folded").folded(),
        counts([("stub", 1), (&*format!("app.so+{hidden:#x}"), 2)])
    );
}

#[test]
fn the_advice_for_unnamed_samples_fits_their_file() {
    let source = "static void hidden(void) {} void entry(void) { hidden(); }";
    for (path, is_stripped, advice) in [
        ("/usr/lib/a.so", true, "debug"),
        ("/opt/a.so", true, "(stripped): give its debug file with --debug-dir"),
        ("/opt/a.so", false, "most between the functions of a.so"),
    ] {
        let (scratch, mut log) = (scratch(), LogBuilder::default());
        let library = scratch.link(&format!("root{path}"), "-shared -falign-functions=64", source);
        let mut capture = pmclog_format::extension::Capture::default();
        capture.system = "Linux".into();
        log.extension(&pmclog_format::extension::Extension::Capture(capture));
        log.page_shift(12).map(BIAS + library.mapped_at(12), path);
        log.samples(5, &[BIAS + library.range("hidden").end + 1]).save(&scratch);
        if is_stripped {
            scratch.sh(&format!("strip root{path}"));
        }
        let outcome = scratch.run("pmc-view top log --sysroot root").warns(advice);
        assert_eq!(
            outcome.err.contains("DEBUGINFOD_URLS") && outcome.err.contains("-dbgsym"),
            path.starts_with("/usr")
        );
    }
}

#[test]
fn a_stock_log_refuses_a_perf_map_from_before_its_process() {
    let (scratch, mut log) = (scratch(), LogBuilder::default());
    log.exec("/bin/node", 0).samples(2, &[0x7000_0010]).save(&scratch);
    scratch.write("root/tmp/perf-700.map", "70000000 20 hot\n");
    assert_eq!(folded(&scratch), counts([("[cut];hot", 2)]));
    let map = std::fs::File::open(scratch.path("root/tmp/perf-700.map")).unwrap();
    map.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_600_000_000))
        .unwrap();
    assert_eq!(folded(&scratch), counts([("[unknown]", 2)]));
}

#[test]
#[ignore = "needs perf"]
fn a_guest_s_samples_do_not_get_the_host_s_names() {
    let scratch = scratch();
    scratch.sh("perf record -N -g -e cpu-clock -o data dd if=/dev/zero of=/dev/null count=300000");
    let mut data = scratch.read("data");
    let number =
        |bytes: &[u8]| bytes.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte));
    let (mut at, mut changed) = (number(&data[40..48]), 0);
    let end = at + number(&data[48..56]);
    while at < end {
        // A sample in the kernel becomes one in a guest's.
        if number(&data[at..at + 4]) == 9 && data[at + 4] & 7 == 1 {
            data[at + 4] += 3;
            changed += 1;
        }
        at += number(&data[at + 6..at + 8]);
    }
    scratch.write("data", data);
    assert_eq!(scratch.run("pmc-view folded data").folded()["[guest]"], changed);
}
