//! `--unwind dwarf`, on code without frame pointers.

use testkit::{Counts, Scratch};

use crate::{scratch, view};

const SOURCES: &str = "$REPO/tests/programs/frameless";

fn record(scratch: &Scratch, build: &str, options: &str) -> Counts {
    scratch.sh(&format!("{build} -o app; pmcstat-rs {options} -U -P cpu-clock -O log ./app 600"));
    scratch.run("pmc-view folded log --no-inline").folded()
}

fn share(stacks: &Counts, parts: &[&str]) -> f64 {
    let has_all = |stack: &str| {
        parts.iter().try_fold(stack, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    let matching: u64 =
        stacks.iter().filter(|(stack, _)| has_all(stack)).map(|stack| stack.1).sum();
    matching as f64 / stacks.values().sum::<u64>() as f64
}

#[test]
#[ignore = "needs root, and a 32-bit libc"]
fn stacks_pass_libc_the_vdso_and_signal_frames() {
    let scratch = scratch();
    for flags in ["", "-m32", "-g -fno-asynchronous-unwind-tables"] {
        let stacks = record(
            &scratch,
            &format!("cc -O2 -fomit-frame-pointer {flags} {SOURCES}/callers.c"),
            "--unwind dwarf",
        );
        // One of glibc's i386 string functions has wrong rules.
        let whole = if flags == "-m32" { 0.92 } else { 0.98 };
        assert!(share(&stacks, &["_start;", ";main"]) > whole, "{flags}: {stacks:#?}");
        for path in [
            ["main;sorting;", ";compare"],
            ["main;timing;", "clock_gettime"],
            ["main;signalled;", "in_handler"],
        ] {
            assert!(share(&stacks, &path) > 0.01, "{flags}: no {path:?} in {stacks:#?}");
        }
        let info = view(&scratch, "info");
        assert!(
            info["probably_cut"].as_f64().unwrap()
                < (1.0 - whole) * info["samples"].as_f64().unwrap(),
            "{info}"
        );
    }
}

#[test]
#[ignore = "needs root and g++"]
fn cpp_and_rust_reach_main_only_when_unwound() {
    let scratch = scratch();
    for build in [format!("g++ -O2 {SOURCES}/words.cc"), format!("rustc -O {SOURCES}/words.rs")] {
        assert!(
            share(&record(&scratch, &build, "--unwind dwarf"), &["_start;", ";main"]) > 0.97,
            "{build}"
        );
    }
    record(&scratch, &format!("cc -O2 {SOURCES}/callers.c"), "");
    scratch.run("pmc-view info log").shows("suggests missing frame pointers");
}

#[test]
#[ignore = "needs root"]
fn a_stack_larger_than_its_copy_is_marked_as_cut() {
    let scratch = scratch();
    scratch.write("big.c", "__attribute__((noinline)) void big(void) { volatile char room[20000]; for (long n = 0; n < 2e8; n++) room[n % 20000]++; } int main(void) { big(); __asm__ volatile(\"\"); }");
    assert_eq!(share(&record(&scratch, "cc -O2 big.c", "--unwind dwarf"), &["main;big"]), 0.0);
    scratch.run("pmc-view info log").shows("probably cut; raise --stack-size");
    assert!(
        share(&record(&scratch, "cc -O2 big.c", "--unwind dwarf --stack-size 32k"), &["main;big"])
            > 0.9
    );
}

#[test]
#[ignore = "needs QEMU, zig and the files that .ci/install fetches"]
fn on_arm64() {
    let scratch = scratch();
    scratch.sh("mkdir root; zig cc -target aarch64-linux-musl -O1 -fomit-frame-pointer $REPO/tests/programs/deep.c -o root/app
        $REPO/tests/programs/arm64/boot --unwind dwarf -n 4000000 -P cycles,usr /app 200");
    let stacks = scratch.run("pmc-view folded log --no-inline").folded();
    assert!(
        share(&stacks, &["main;descend"]) > 0.9
            && share(&stacks, &[&format!("main{}", ";descend".repeat(20))]) > 0.01,
        "{stacks:#?}"
    );
}
