//! A log keeps right names, whatever becomes of its files.

use testkit::{Scratch, assert_split};

use crate::{AWAIT, SPLIT, top, view, with_programs};

const ELSEWHERE: &str = "--sysroot /var/empty-and-absent";
const PLUGIN: &str = "cc -g -shared -fPIC $REPO/tests/programs/plugin.c";

fn build_split_as(scratch: &Scratch, file: &str, flags: &str) {
    scratch.sh(&format!(
        "mkdir -p $(dirname {file}); cc {flags} $REPO/tests/programs/split.c -o {file}"
    ));
}

#[test]
#[ignore = "needs root"]
fn names_outlive_a_rebuild_unless_they_were_left_out() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none", "-m32", "-static"] {
        let scratch = crate::scratch();
        build_split_as(&scratch, "split", flags);
        scratch.sh("pmcstat-rs -P cycles -O log ./split 800; pmcstat-rs --no-symbols -P cycles -O bare ./split 100");
        scratch.run("pmc-view top bare").shows("hot");

        build_split_as(&scratch, "split", &format!("{flags} -O1 -Dhot=wrong"));
        assert_split(&view(&scratch, "top"), &SPLIT);
        assert_split(&view(&scratch, &format!("top {ELSEWHERE}")), &SPLIT);
        let outcome =
            scratch.run("pmc-view top bare").warns("another build: it has").shows("split+0x");
        assert!(!outcome.out.contains("wrong"), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_kernel_and_the_vdso_are_named_from_the_log_and_packed_in_an_archive() {
    let scratch = with_programs("clock");
    scratch.sh("pmcstat-rs -U -P cycles -O log ./clock");
    let here = scratch.sh("pmc-view folded log --no-inline");
    assert!(here.contains("sys_getppid") && top(&scratch, "--by image")["[vdso]"] > 10, "{here}");
    assert_eq!(scratch.sh(&format!("pmc-view folded log --no-inline {ELSEWHERE}")), here);

    let lines = scratch.sh("pmc-view top log --by line --limit 0");
    let listing =
        scratch.sh("pmc-view archive log -o log.tar.gz; rm clock log; tar tzf log.tar.gz");
    assert!(listing.contains("_vdso_.image") && lines.contains("clock.c:"), "{listing}{lines}");
    assert_eq!(
        scratch.sh(&format!("pmc-view top log.tar.gz --by line --limit 0 {ELSEWHERE}")),
        lines
    );
}

#[test]
#[ignore = "needs root"]
fn libraries_at_one_address_are_ordinary_images_even_when_deleted() {
    let scratch = with_programs("plugins");
    scratch.sh(&format!(
        "{PLUGIN} -DNAME=alpha -o a.so; {PLUGIN} -DNAME=gamma -o b.so; mkdir kept; cp ?.so kept"
    ));
    let places = scratch.sh(
        "pmcstat-rs -d -P cycles -O log sh -c './plugins ./a.so 6000 ./b.so 4000; rm a.so b.so'",
    );
    assert_eq!(places.lines().next(), places.lines().nth(1));

    assert_split(&view(&scratch, "top"), &[("alpha", 0.6), ("gamma", 0.4)]);
    let (functions, images) = (top(&scratch, ""), top(&scratch, "--by image"));
    assert!(images[scratch.path("b.so").to_str().unwrap()] >= functions["gamma"]);
    scratch.run("pmc-view archive log -o log.tar.gz --debug-dir kept; rm -r kept").ok();
    scratch.run("pmc-view top log.tar.gz --by line").shows("programs/plugin.c:4");
}

#[test]
#[ignore = "needs root"]
fn each_mount_namespace_has_its_own_program() {
    let scratch = crate::scratch();
    build_split_as(&scratch, "one/app", "-Dhot=in_one");
    build_split_as(&scratch, "two/app", "-Dhot=in_two -Wl,--build-id=none");
    scratch.write("both", r#"for own in one two; do unshare -m sh -c "mount --bind $own bin; exec bin/app 1000" & done; wait"#);
    scratch.sh("mkdir bin; pmcstat-rs -d -P cycles -O log sh both");
    let stacks = top(&scratch, "");
    assert!(stacks["in_one"] > 100 && stacks["in_two"] > 100, "{stacks:?}");
}

#[test]
#[ignore = "needs root"]
fn a_replaced_program_has_the_names_of_the_build_that_runs() {
    let scratch = with_programs("split");
    build_split_as(&scratch, "new", "-Dhot=wrong");
    scratch.sh(&format!(
        "{AWAIT}; ./split 1000000 & trap 'kill $!' EXIT; await has_run $! 2
        mv new split; pmcstat-rs -l 0.5 -P cycles -t $! -O log"
    ));
    assert_split(&view(&scratch, "top"), &SPLIT);
}

#[test]
#[ignore = "needs root and amd64"]
fn generated_code_is_named_by_its_map_or_else_anonymous() {
    let scratch = with_programs("jit");
    scratch.sh("map=$(pmcstat-rs -P cycles -O log ./jit 'JS:*count down'); rm $map");
    assert!(top(&scratch, "")["JS:*count down"] > 100);
    scratch.sh("pmcstat-rs -P cycles -O log ./jit");
    assert!(top(&scratch, "")["[anon]"] > 100);
}
