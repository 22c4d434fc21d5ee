//! Code that is generated, moved, stripped or overwritten has its right name or none.

use testkit::{Counts, Scratch, assert_shares, share};

use crate::{AWAIT, scratch, with_programs};

const VERSIONS: [(&str, f64); 2] = [("first_version", 1.0 / 3.0), ("second_version", 2.0 / 3.0)];
const SPIN: &str = "{ for (volatile long left = 100000000; left > 0; left--); }";

#[track_caller]
fn stacks(scratch: &Scratch, input: &str) -> Counts {
    scratch.run(&format!("pmc-view folded {input}")).folded()
}

#[track_caller]
fn assert_mostly(stacks: &Counts, parts: &[&str]) {
    assert!(share(stacks, parts) > 0.7, "{parts:?} in {stacks:#?}");
}

#[test]
#[ignore = "needs root and perf"]
fn a_jitdump_names_each_sample_as_of_its_own_moment() {
    let scratch = with_programs("generator");
    scratch.sh("pmcstat-rs -O log ./generator dump; rm jit-*.dump");
    assert_shares(&stacks(&scratch, "log"), &VERSIONS);
    scratch.sh("perf record -N -k mono -e cpu-clock -o timed ./generator dump
                perf record -N -e cpu-clock -o untimed ./generator dump");
    assert_shares(&stacks(&scratch, "timed"), &VERSIONS);
    assert_mostly(&stacks(&scratch, "untimed"), &["[anon]"]);
}

#[test]
#[ignore = "needs root"]
fn a_perf_map_names_replaced_code_except_around_the_change() {
    let scratch = with_programs("generator");
    scratch.sh("rm /tmp/perf-$(pmcstat-rs -q -O log ./generator map).map");
    let samples = scratch.sh("pmc-view samples log");
    let names =
        samples.lines().filter_map(|line| VERSIONS.iter().position(|own| line.ends_with(own.0)));
    let stacks = stacks(&scratch, "log");
    assert!(names.is_sorted());
    for (name, truth) in VERSIONS {
        assert!((truth - 0.22..truth + 0.03).contains(&share(&stacks, &[name])), "{stacks:#?}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_perf_map_that_is_older_than_its_process_names_nothing() {
    let scratch = with_programs("generator");
    scratch.write(
        "stale",
        "echo '1000 7fffffffffff stale' > /tmp/perf-$$.map; sleep 0.1; exec ./generator none",
    );
    let pid = scratch.sh("pmcstat-rs -q -O log sh stale");
    let outcome = scratch.run(&format!("pmc-view folded log; rm /tmp/perf-{}.map", pid.trim()));
    assert_mostly(&outcome.warns("older than the process").folded(), &["[anon]"]);
}

#[test]
#[ignore = "needs root and Node"]
fn node_s_frames_are_named_by_the_flag_that_the_advice_gives() {
    let scratch = scratch();
    scratch.write(
        "a.js",
        "function crunch(n) { let s = 0; while (n--) s = (s * 3 + n) | 0; return s }
                           for (let i = 0; i < 1000; i++) crunch(1e6)",
    );
    let flags = "--perf-prof --interpreted-frames-native-stack";
    scratch.run("pmcstat-rs -O log node a.js 2> summary; pmc-view top log").warns(flags);
    scratch.sh(&format!("pmcstat-rs -O log node {flags} a.js"));
    assert!(share(&stacks(&scratch, "log"), &["crunch"]) > 0.5);
}

#[test]
#[ignore = "needs root"]
fn text_that_was_moved_keeps_its_names_and_other_code_there_does_not_get_them() {
    let scratch = scratch();
    scratch.sh("cc -Wl,-z,now $REPO/tests/programs/moved.c -o moved");
    for (kind, name) in [("same", "main;hot"), ("other", "[anon]")] {
        scratch.sh(&format!(
            "{AWAIT}; pmcstat-rs -O log ./moved {kind}
             ./moved {kind} forever & await has_run $! 5; pmcstat-rs -O attached -t $! -l 0.3; kill $!"
        ));
        assert_mostly(&stacks(&scratch, "log"), &[name]);
        assert_mostly(&stacks(&scratch, "attached"), &[name]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_library_inside_another_file_has_its_names_and_lines() {
    let scratch = with_programs("moved");
    scratch.write("inner.c", format!("void packed(void) {SPIN}"));
    scratch.sh("cc -g -shared -nostdlib inner.c -o inner; head -c 12288 /dev/zero | cat - inner > bundle
                pmcstat-rs -O log ./moved bundle 12288 $(nm inner | sed -n 's/ T packed//p'); rm inner");
    assert_mostly(&stacks(&scratch, "log"), &["main;packed"]);
    scratch.run("pmc-view top log --by line").shows("inner.c:1");
}

#[test]
#[ignore = "needs root and llvm"]
fn a_library_without_section_headers_has_its_names_and_callers() {
    let scratch = scratch();
    scratch.write("lib.c", format!("void inner(void) {SPIN} void outer(void) {{ inner(); }}"));
    scratch.write("main.c", "void outer(void); int main(void) { outer(); }");
    scratch.sh("cc -fomit-frame-pointer -shared -fPIC lib.c -o lib.so; cc main.c ./lib.so -o main
                llvm-objcopy --strip-sections lib.so; pmcstat-rs -O log ./main");
    assert_mostly(&stacks(&scratch, "log"), &["main;outer;inner"]);
}

#[test]
#[ignore = "needs root"]
fn a_path_that_held_several_builds_gives_none_another_s_names() {
    let scratch = scratch();
    let spin = SPIN.replace("100000000", "1000000");
    scratch.write("a.c", format!("void runs(void) {spin} int main(void) {{ runs(); }}"));
    scratch.write("b.c", format!("void never(void) {spin} int main(void) {spin}"));
    scratch.sh("for p in a b; do cc -Wl,--build-id=none $p.c -o $p; done
                pmcstat-rs -O log sh -c 'for i in $(seq 30); do cp a t; ./t; cp b t; ./t; done'");
    let stacks = stacks(&scratch, "log --image t");
    assert!(stacks.values().sum::<u64>() > 30 && share(&stacks, &["never"]) == 0.0, "{stacks:#?}");
}

#[test]
#[ignore = "needs root"]
fn short_programs_in_other_roots_have_their_own_names() {
    let scratch = scratch();
    for (root, steps) in [("lasting", "300000"), ("passing", "10000000")] {
        let spin = SPIN.replace("100000000", steps);
        let main = format!("int main(int count) {{ if (count > 1) pause(); in_{root}(); }}");
        scratch.write("app.c", format!("#include <unistd.h>\nvoid in_{root}(void) {spin} {main}"));
        scratch.sh(&format!(
            "mkdir {root}; cc -static app.c -o {root}/app; cc -static -O1 app.c -o {root}/idle"
        ));
    }
    scratch.sh("chroot lasting /idle for ever > /dev/null 2>&1 &
                pmcstat-rs -O log sh -c 'for i in $(seq 60); do chroot lasting /app; done; chroot passing /app'; kill $!");
    let stacks = stacks(&scratch, "log --image app");
    assert!(
        share(&stacks, &["in_lasting"]) > 0.1 && share(&stacks, &["in_passing"]) > 0.03,
        "{stacks:#?}"
    );
    assert!(share(&stacks, &["app+0x"]) < 0.02, "{stacks:#?}");
}

#[test]
#[ignore = "needs root and perf"]
fn bpf_programs_have_their_own_names_whenever_they_were_loaded() {
    let scratch = with_programs("filter");
    scratch.sh(&format!(
        "{AWAIT}; perf record -N -e cpu-clock -o perf.data ./filter gone 100000
         ./filter earlier 999999999 & await has_run $! 10
         pmc-view folded perf.data > folded; pmcstat-rs -O log -t $! -l 0.5; kill $!"
    ));
    let of_perf = testkit::parse_folded(&scratch.sh("cat folded"));
    assert!(
        share(&of_perf, &["_gone"]) > 0.3 && share(&of_perf, &["_earlier"]) == 0.0,
        "{of_perf:#?}"
    );
    let ours = stacks(&scratch, "log");
    assert!(
        share(&ours, &["_earlier"]) > 0.3 && share(&ours, &["[kernel]+0x"]) < 0.01,
        "{ours:#?}"
    );
}

#[test]
#[ignore = "needs root and Go"]
fn a_stripped_go_program_has_the_frames_and_lines_that_its_dwarf_would_give() {
    let scratch = scratch();
    scratch.write(
        "m.go",
        "package main\nvar s int\nfunc leaf(i int) int {\nreturn i*i ^ s/7 }\nfunc middle(i int) {\ns += leaf(i) }
         //go:noinline\nfunc hot() { for i := 0; i < 200000000; i++ { middle(i) } }\nfunc main() { hot() }",
    );
    for mode in ["exe", "pie"] {
        scratch.sh(&format!(
            "export GOCACHE=$PWD/cache GOPATH=$PWD/path; go build -buildmode={mode} -o full m.go
             mkdir -p root$PWD; cp full root$PWD/m; strip full -o m; pmcstat-rs -O log ./m"
        ));
        assert!(share(&stacks(&scratch, "log"), &["main.hot;main.middle;main.leaf"]) > 0.2);
        let lines = |root| {
            scratch.sh(&format!("pmc-view top log --by line --format csv {root} | grep m.go"))
        };
        assert_eq!(lines(""), lines("--sysroot root"));
    }
}
