//! Whole stacks with no options, and true callers or marked gaps where only frame pointers serve.

use testkit::{Counts, Scratch};

use crate::{AS_NOBODY, scratch, share, stacks, view};

const SOURCES: &str = "$REPO/tests/programs/frameless";
const WITH_FRAMES: &str = "cc -O1 -fno-omit-frame-pointer -fno-optimize-sibling-calls";

fn record(scratch: &Scratch, build: &str, options: &str) -> Counts {
    scratch.sh(&format!("{build} -o app; pmcstat-rs {options} -P cpu-clock -O log ./app 600"));
    stacks(scratch, "")
}

#[track_caller]
fn assert_share(stacks: &Counts, parts: &[&str], least: f64) {
    assert!(share(stacks, parts) > least, "too few of {parts:?} in {stacks:#?}");
}

#[test]
#[ignore = "needs root, and a 32-bit libc"]
fn stacks_pass_libc_the_vdso_and_signal_frames() {
    let scratch = scratch();
    for flags in ["", "-m32", "-g -fno-asynchronous-unwind-tables"] {
        let stacks = record(
            &scratch,
            &format!("cc -O2 -fomit-frame-pointer {flags} {SOURCES}/callers.c"),
            "",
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
fn cpp_and_rust_reach_main() {
    let scratch = scratch();
    for build in [format!("g++ -O2 {SOURCES}/words.cc"), format!("rustc -O {SOURCES}/words.rs")] {
        assert_share(&record(&scratch, &build, ""), &["_start;", ";main"], 0.97);
    }
}

#[test]
#[ignore = "needs root and Debian's python3"]
fn debian_s_python_reaches_main_with_no_options() {
    let scratch = scratch();
    scratch.sh("pmcstat-rs -S cycles -O log /usr/bin/python3 $REPO/tests/programs/real/parse.py 5");
    let stacks = stacks(&scratch, "--comm python3");
    assert_share(&stacks, &["_start;__libc_start_main;", "Py_BytesMain"], 0.97);
}

#[test]
#[ignore = "needs root"]
fn samples_in_the_kernel_have_their_user_callers() {
    let scratch = scratch();
    let command = "-P cpu-clock -O log dd if=/dev/urandom of=/dev/null bs=64k count=2000";
    scratch.sh(&format!("pmcstat-rs {command}"));
    assert_share(&stacks(&scratch, "--kernel"), &["__libc_start_main;", ";vfs_read"], 0.9);
    scratch.sh(&format!("pmcstat-rs --no-user-callers {command}"));
    assert_eq!(share(&stacks(&scratch, "--kernel"), &["__libc_start_main"]), 0.0);
}

#[test]
#[ignore = "needs root"]
fn a_crowd_of_threads_loses_no_samples_and_no_callers() {
    let scratch = scratch();
    scratch.sh(&format!("cc -O1 -pthread {SOURCES}/crowd.c -o app; cp $(which pmcstat-rs) ."));
    for user in ["", AS_NOBODY] {
        scratch.sh(&format!("rm -f log; {user} ./pmcstat-rs -O log ./app 32 100"));
        assert_share(&stacks(&scratch, ""), &["start_thread;outer;inner"], 0.95);
        let info = view(&scratch, "info");
        assert!(info["lost"].as_u64().unwrap() * 500 < info["samples"].as_u64().unwrap(), "{info}");
    }
}

#[test]
#[ignore = "needs root"]
fn past_the_copy_frame_pointers_lead_on_and_without_them_the_stack_is_cut() {
    let scratch = scratch();
    let build = format!("cc -O2 -DROOM=40000 {SOURCES}/roomy.c");
    assert_share(&record(&scratch, &build, ""), &["[cut];roomy"], 0.9);
    scratch.run("pmc-view top log").warns("copy of the stack ended; raise --stack-size");
    assert_share(&record(&scratch, &build, "--stack-size 48k"), &["main;roomy"], 0.9);
    let build = format!("{WITH_FRAMES} -DROOM=400000 {SOURCES}/roomy.c");
    assert_share(&record(&scratch, &build, ""), &["main;roomy"], 0.9);
    assert!(share(&stacks(&scratch, ""), &["[cut]"]) < 0.02);
}

#[test]
#[ignore = "needs root"]
fn an_untouched_page_of_the_stack_ends_only_the_first_copies() {
    let build =
        format!("cc -O2 -fno-stack-clash-protection -DROOM=20000 -DUSED=8 {SOURCES}/roomy.c");
    // The run-time linker has used the top of the stack.
    let stacks = record(&scratch(), &format!("{build} -DIN_THREAD -pthread"), "");
    assert_share(&stacks, &["start_thread;", "roomy"], 0.7);
}

#[test]
#[ignore = "needs root"]
fn a_stack_too_deep_for_a_log_keeps_both_ends() {
    let scratch = scratch();
    scratch.write(
        "deep.c",
        "int down(int n) { if (!n) for (volatile long k = 2e8; k > 0; k--); else down(n - 1); return n; }
         int main(void) { down(560); }",
    );
    assert_share(&record(&scratch, "cc deep.c", ""), &["main;down;", ";[gap];down;"], 0.9);
}

#[test]
#[ignore = "needs root and Go"]
fn go_is_followed_across_its_switches_of_stacks() {
    let scratch = scratch();
    let build = "export CGO_CFLAGS=-O0 GOCACHE=$REPO/target/tools/go-cache; go build";
    for (flags, options) in [("", "--unwind fp"), ("-ldflags=-w", ""), ("", "")] {
        scratch.sh(&format!(
            "{build} {flags} -o app {SOURCES}/switches.go; pmcstat-rs {options} -O log ./app"
        ));
        let stacks = stacks(&scratch, "");
        assert_share(&stacks, &["runtime.main;main.main;main.walk;", "runtime.systemstack"], 0.1);
        assert_share(&stacks, &["runtime.main;main.main;main.intoC;", ";spin"], 0.1);
        assert!(share(&stacks, &["[cut]"]) < 0.03, "{flags} {options}: {stacks:#?}");
        // Without DWARF nothing tells that systemstack has no frame.
        if flags.is_empty() {
            assert_eq!(share(&stacks, &["main.walk;runtime.systemstack"]), 0.0);
        }
    }
}

#[test]
#[ignore = "needs root and Java"]
fn stacks_that_end_in_java_s_generated_code_name_its_flag() {
    let scratch = scratch();
    let run = |flag| {
        scratch.sh(&format!("pmcstat-rs -O log java {flag} {SOURCES}/Spin.java"));
        share(&stacks(&scratch, "--comm java"), &["[cut];[anon]"])
    };
    let without = run("");
    scratch.run("pmc-view top log").warns("run Java with -XX:+PreserveFramePointer");
    assert!(without > 0.2 && run("-XX:+PreserveFramePointer") < without / 4.0, "{without}");
}

#[test]
#[ignore = "needs root"]
fn by_frame_pointers_a_skipped_caller_is_restored_or_marked_also_without_the_files() {
    let scratch = scratch();
    let build = format!("{WITH_FRAMES} -momit-leaf-frame-pointer -static {SOURCES}/skips.c");
    let with_file = record(&scratch, &build, "--unwind fp");
    for path in ["main;direct;leaf", "main;[gap];leaf", "__restore_rt;handler;inner;leaf"] {
        assert_share(&with_file, &[path], 0.15);
    }
    assert_eq!(share(&with_file, &["main;leaf"]), 0.0);
    scratch.sh("rm app");
    assert_eq!(stacks(&scratch, ""), with_file);
}

#[test]
#[ignore = "needs root"]
fn junk_is_dropped_and_draws_no_advice_to_raise_a_limit() {
    let scratch = scratch();
    let stacks = record(&scratch, &format!("cc -O1 {SOURCES}/junk.c"), "--unwind fp");
    assert!(stacks["[cut];astray"] * 10 > stacks.values().sum::<u64>() * 9, "{stacks:#?}");
    let info = scratch.run("pmc-view info log").shows("cut in code without frame pointers");
    assert!(!info.out.contains("perf_event_max_stack"), "{}", info.out);
}

#[test]
#[ignore = "needs QEMU, zig and the files that .ci/install fetches"]
fn on_arm64() {
    let scratch = scratch();
    scratch.sh("mkdir root; zig cc -target aarch64-linux-musl -O1 -fomit-frame-pointer $REPO/tests/programs/deep.c -o root/app
        $REPO/tests/programs/arm64/boot -n 4000000 -P cycles,usr /app 200");
    let stacks = stacks(&scratch, "");
    assert!(
        share(&stacks, &["main;descend"]) > 0.9
            && share(&stacks, &[&format!("main{}", ";descend".repeat(20))]) > 0.01,
        "{stacks:#?}"
    );
}
