//! A log with its files in one archive.

use crate::{Fixture, scratch};

const LOGS: &str = "$REPO/tests/logs/freebsd-12.1";

#[test]
fn an_archive_of_a_stock_log_gives_what_the_log_and_its_files_gave() {
    let scratch = scratch();
    for log in ["split", "dlopen-hop", "system-kldload", "pie-aslr", "align2m-pie-pageshift"] {
        let original = format!("{LOGS}/{log}.pmclog --sysroot {LOGS}/sysroot");
        scratch.sh(&format!("pmc-view archive {original} -o home.tar.gz"));
        for view in ["folded", "top --by line", "callgraph", "dump"] {
            let expected = scratch.sh(&format!("pmc-view {view} {original}"));
            assert_eq!(
                scratch.sh(&format!("pmc-view {view} home.tar.gz")),
                expected,
                "{log}: {view}"
            );
        }
    }
    scratch.run("pmc-view info - < home.tar.gz").shows("using the archive");
}

#[test]
fn an_archive_holds_debug_files_and_sources_by_build_id() {
    let mut app = Fixture::of(
        "-g -Wl,--build-id=0xabcdef01 -fdebug-prefix-map=$PWD=/src",
        "static void hidden(void) {}",
    );
    app.scratch.sh("cd root; mkdir src; mv ../source.c src; objcopy --only-keep-debug lib/app.so lib/app.so.debug; strip lib/app.so");
    app.samples(3, "hidden")
        .view("archive --sources -o a.tar.gz")
        .warns("2 image or debug file(s) and 1 source(s)");
    let listing = app.scratch.sh("rm -r root log; tar tzf a.tar.gz");
    assert_eq!(
        listing.lines().filter(|name| name.starts_with("files/abcdef01/")).count(),
        2,
        "{listing}"
    );
    assert!(listing.starts_with("log.pmclog\n") && listing.contains("/source.c\n"), "{listing}");
    app.scratch.run("pmc-view top a.tar.gz --by line").quiet().shows("hidden /src/source.c:1");
}

#[test]
fn reading_an_archive_writes_nothing_and_a_failure_keeps_the_old_one() {
    let mut app = Fixture::new();
    app.samples(1, "a").view("archive -o a.tar.gz").ok();
    let scratch = &app.scratch;
    scratch.sh("mkdir in out; cd in; tar xzf ../a.tar.gz; echo x > ../escape; tar czPf ../b.tar.gz * ../escape; rm ../escape");
    scratch.run("cd out; pmc-view folded ../b.tar.gz").shows("a 1");
    assert!(!scratch.path("escape").exists() && scratch.sh("ls -A out").is_empty());

    let old = scratch.read("a.tar.gz");
    scratch.run(": > empty; pmc-view archive empty -o a.tar.gz").fails(1, "empty");
    assert_eq!(scratch.read("a.tar.gz"), old);
    scratch.run("head -c 400 a.tar.gz | pmc-view folded -").fails(1, "standard input");
}

#[test]
fn every_format_version_that_was_released_still_opens() {
    for sample in ["linux-v1.pmclog", "linux-v1.tar.gz"] {
        let folder = "$REPO/tests/logs/pmcstat-rs";
        let stacks = scratch()
            .run(&format!(
                "mkdir empty; pmc-view folded {folder}/{sample} --sysroot empty --no-inline --hide gap"
            ))
            .ok()
            .out;
        assert_eq!(stacks, scratch().sh(&format!("cat {folder}/linux-v1.folded")), "{sample}");
    }
}

#[test]
fn an_image_whose_names_are_in_the_log_is_still_missed() {
    let archive = "mkdir -p empty; pmc-view archive $REPO/tests/logs/pmcstat-rs/linux-v1.pmclog --sysroot empty -o out";
    scratch().run(archive).warns("names from the log but no lines or code: /");
    scratch().run(&format!("{archive} --strict")).fails(1, "is missing");
}

#[test]
fn sources_are_packed_from_where_a_map_says_and_from_nowhere_else() {
    let pack = |compiled_in: &str| {
        let mut app =
            Fixture::of(&format!("-g -fdebug-prefix-map=$PWD={compiled_in}"), "void a(void) {}");
        app.scratch.sh("mkdir -p tree/net; cp source.c tree/net");
        app.samples(1, "a").view("archive --sources --source-map /src=tree -o a.tar.gz")
    };
    pack("/src/net").warns("1 source(s)");
    pack("/src/..").warns("0 source(s)");
}

#[test]
fn a_file_that_the_recorder_declared_twice_is_one_image() {
    let log = "$REPO/tests/logs/pmcstat-rs/freebsd-12.1.pmclog";
    let declared = scratch().sh(&format!(
        "pmc-view dump {log} | grep -o 'kind=.image.*' | cut -d ' ' -f 3 | sort | uniq -d"
    ));
    assert_ne!(declared, "");
    let info = scratch().run(&format!("pmc-view info {log} --format json")).json();
    let mut paths = std::collections::BTreeSet::new();
    assert!(
        info["images"]
            .as_array()
            .unwrap()
            .iter()
            .all(|image| paths.insert(image["path"].to_string())),
        "{info}"
    );
}
