//! What an output may replace, who may read it, and what it gives away.

use std::io::Write;
use std::process::Stdio;

use pmclog_format::extension::{Capture, Extension};
use pmclog_format::{Body, Count, PmcId};
use testkit::{Scratch, counts};

use crate::{BIAS, Fixture, scratch};

const KERNEL: u64 = 0xffff_ffff_8020_0000;

fn saved() -> Scratch {
    let fixture = Fixture::busy();
    fixture.save();
    fixture.scratch
}

fn holds(scratch: &Scratch, file: &str, text: &str) -> bool {
    String::from_utf8_lossy(&scratch.read(file)).contains(text)
}

/// Without fdescfs, FreeBSD names only the first three descriptors.
const FD: u32 = if cfg!(target_os = "freebsd") { 1 } else { 4 };

#[test]
fn an_output_is_never_an_input_by_any_link() {
    let scratch = scratch();
    scratch
        .sh("echo 'main;a 5' > in; ln in hard; ln -s in soft; ln -s . here; ln -s absent dangling");
    for command in [
        "top in -o in",
        "top in -o hard",
        "top soft -o here/in",
        "top - -o soft < in",
        "top /dev/stdin -o in < in",
        "top in >> hard",
        "top in -o /dev/stdout >> in",
        &format!("top in -o /dev/fd/{FD} {FD}>> in"),
        "top absent -o dangling",
        "trace other --maps in -o in",
    ] {
        scratch.run(&format!("pmc-view {command}")).fails(1, "the same file as the input");
        assert_eq!(scratch.read("in"), b"main;a 5\n", "{command}");
    }
}

#[test]
fn each_kind_of_output_replaces_only_what_it_should() {
    let scratch = saved();
    scratch.sh("mkdir old; cp log old/log; gzip < log > old/packed; cp root/lib/app.so old/elf
        printf PERFILE2 > old/perf; echo PMCL notes > old/text; : > old/empty
        mkdir sources; tar -cf old/tar sources; pmc-view archive log -o old/archive");
    for (view, replaced) in [
        ("top", &["text", "empty"][..]),
        ("filter", &["log", "packed", "empty"]),
        ("archive", &["archive", "empty"]),
    ] {
        for old in ["log", "packed", "elf", "perf", "text", "empty", "tar", "archive"] {
            let outcome = scratch.run(&format!("cp old/{old} out; pmc-view {view} log -o out"));
            if replaced.contains(&old) {
                outcome.ok();
            } else {
                outcome.fails(1, "will not replace out with").fails(1, "or remove it first");
                assert_eq!(scratch.read("out"), scratch.read(&format!("old/{old}")));
            }
        }
    }
    scratch
        .run("printf '\\037\\213' > out; pmc-view top log -o out")
        .fails(1, "cannot be read to tell");
    scratch.write("out", "");
    let held = std::fs::File::open(scratch.path("out")).unwrap();
    held.lock().unwrap();
    scratch.run("pmc-view top log -o out").fails(1, "has locked it");
}

#[test]
fn streams_are_never_truncated_and_links_are_followed() {
    let scratch = scratch();
    scratch.sh(&format!(
        "echo 'main 5' > in; echo first > out; ln -s made link
        pmc-view folded in -o /dev/stdout >> out
        pmc-view folded in -o /dev/stderr 2>> out
        pmc-view folded in -o /dev/fd/{FD} {FD}>> out
        pmc-view folded in -o /dev/null
        mkfifo pipe; pmc-view folded in -o pipe & cat pipe >> out; wait
        pmc-view folded in -o link; test -L link; test -p pipe"
    ));
    assert_eq!(scratch.read("out"), b"first\nmain 5\nmain 5\nmain 5\nmain 5\n");
    assert_eq!(scratch.read("made"), b"main 5\n");
}

#[test]
fn a_signal_leaves_no_staged_file_and_an_ignored_one_stays_ignored() {
    use std::os::unix::process::ExitStatusExt;
    for (setup, signal, number) in
        [("", "TERM", Some(15)), ("", "HUP", Some(1)), ("trap '' HUP;", "HUP", None)]
    {
        let scratch = scratch();
        scratch.sh("echo old > out; mkfifo in");
        let script = format!("{setup} exec pmc-view folded in -o out");
        let mut view = scratch.shell(&script).stdin(Stdio::null()).spawn().unwrap();
        // This returns once the view has opened its input, which it does after its output.
        let mut input = std::fs::File::create(scratch.path("in")).unwrap();
        assert!(scratch.sh("ls -A").contains(".pmc-"));
        scratch.sh(&format!("kill -{signal} {}", view.id()));
        if number.is_none() {
            input.write_all(b"main 5\n").unwrap();
            drop(input);
        }
        assert_eq!(view.wait().unwrap().signal(), number);
        assert_eq!(scratch.sh("ls -A"), "in\nout\n");
        assert_eq!(scratch.sh("cat out"), if number.is_some() { "old\n" } else { "main 5\n" });
    }
}

#[test]
fn only_what_holds_kernel_addresses_is_private() {
    let mut fixture = Fixture::new();
    fixture
        .samples(5, "main;a")
        .log
        .map_kernel(KERNEL, "/boot/kernel/kernel")
        .samples(5, &[KERNEL + 64]);
    fixture.save();
    fixture.scratch.write("text", "main;0xffffffff80200040 5\n");
    let mode = |before: &str, view: &str| {
        let view = format!("pmc-view {view} --sysroot root -o out");
        fixture.scratch.sh(&format!("umask 022; rm -f out; {before} {view}; ls -l out"))[..10]
            .to_owned()
    };
    for view in [
        "dump log",
        "top log",
        "callgraph log",
        "folded log",
        "folded text",
        "flamegraph log",
        "html log",
        "diff log log",
        "diff log log --html",
        "maps log --pid -1",
        "annotate log kernel+0x40",
        "export log --to pprof",
        "export log --to firefox",
        "export log --to speedscope",
        "export log --to callgrind",
        "filter log",
        "archive log",
    ] {
        assert_eq!(mode(": > out; chmod 666 out;", view), "-rw-------", "{view}");
    }
    for view in [
        "info log",
        "summary log",
        "timeline log",
        "top log --by image",
        "top log --user",
        "html log --user",
        "maps log",
        "annotate log a",
        "export log --to pprof --user",
    ] {
        assert_eq!(mode("", view), "-rw-r--r--", "{view}");
    }
    assert_eq!(mode(": > out; chmod 640 out;", "info log"), "-rw-r-----");
}

fn add_command(fixture: &mut Fixture, line: &str) {
    let mut capture = Capture::default();
    capture.command = line.split(' ').map(Into::into).collect();
    Extension::Capture(capture).encode(1000, fixture.log.format, &mut fixture.log.bytes).unwrap();
}

#[test]
fn a_page_names_the_program_but_not_its_arguments() {
    let mut fixture = Fixture::busy();
    let arguments = "--password=hunter2 ".repeat(20);
    add_command(&mut fixture, &format!("pmcstat-rs -P cycles -O log /opt/server {arguments}"));
    let page = fixture.view("html").shows("Program server Page size").out;
    assert!(!format!("{page}{}", crate::html::tables(&page)).contains("hunter2"));
    fixture.view("html --command-line").shows("/opt/server --password=hunter2");

    add_command(&mut fixture, "other-recorder --password hunter2 server");
    let page = fixture.view("html").ok().out;
    assert!(!page.contains("hunter2") && !page.contains("Program "));
}

#[test]
fn a_filtered_stock_log_has_nothing_of_a_parent_or_of_an_earlier_owner_of_the_pid() {
    let mut fixture = Fixture::new();
    add_command(&mut fixture, "pmcstat-rs -t secret-target");
    // The child's records come first in the file, and last in time.
    fixture.log.at(5000).pid(800).tid(8).name_thread("child");
    fixture.samples(7, "main;a;b");
    let log = &mut fixture.log;
    log.at(2000).pid(800).exec("/secret/earlier", 0x10_0000).name_thread("secret-earlier").exit();
    log.at(3000).pid(testkit::PID).tid(1).name_thread("secret-thread");
    log.map(0x50_0000, "/secret/unloaded.so").unmap(0x50_0000, 0x60_0000).fork(750);
    log.map(0x70_0000, "/secret/later.so").samples(3, &[0x70_0010]);
    log.add(Body::ProcessExit(Count::new(PmcId(1), testkit::PID, 0, 123_456_789)));
    log.pid(750).fork(800).exec("/secret/successor", 0x10_0000);

    fixture.view("filter --pid 800 -o small").ok();
    assert!(!holds(&fixture.scratch, "small", "secret"));
    let dump = fixture.scratch.sh("pmc-view dump small");
    assert!(!["=700", "=750", "123456789"].iter().any(|text| dump.contains(text)), "{dump}");
    let stacks =
        "pmc-view folded small --sysroot root --strict --group-by process --group-by thread";
    assert_eq!(
        fixture.scratch.run(stacks).folded(),
        counts([("app.so (800);child (8);main;a;b", 7)])
    );
    let start = BIAS + fixture.library.mapped_at(12);
    fixture.scratch.run("pmc-view maps small --sysroot root").shows(&format!("{start:#x}-"));
}

#[test]
fn every_process_of_the_real_logs_resolves_as_before_when_it_is_filtered_out() {
    let scratch = scratch();
    for log in scratch.sh("ls $REPO/tests/logs/*/*.pmclog").lines() {
        let root = format!("--sysroot {}/sysroot", log.rsplit_once('/').unwrap().0);
        let pids = scratch.sh(&format!(
            "pmc-view dump {log} | sed -n 's/.* callchain .*pid=\\([0-9]*\\).*/\\1/ip' | sort -u | head -6"
        ));
        assert!(!pids.is_empty() || log.ends_with("counting.pmclog"), "{log}");
        for pid in pids.lines() {
            let stacks = |log: &str| {
                scratch.sh(&format!(
                    "pmc-view folded {log} {root} --pid {pid} --group-by comm --group-by thread"
                ))
            };
            scratch.sh(&format!("pmc-view filter {log} {root} --pid {pid} -o small"));
            assert_eq!(stacks("small"), stacks(log), "{log}, process {pid}");
        }
    }
}

#[test]
fn an_archive_takes_only_the_sources_that_are_public_or_in_a_given_folder() {
    let mut fixture = Fixture::of("-g", "int main(void) { return 0; }");
    fixture.scratch.sh("mkdir src; echo 'int main(void) { return 0; }' > src/main.c
        cc -g -shared -fPIC $PWD/src/main.c -o app.so");
    fixture.library = testkit::Linked::read(&fixture.scratch, "app.so");
    let (library, source) = (fixture.scratch.path("app.so"), fixture.scratch.path("src/main.c"));
    fixture.log.map(BIAS + fixture.library.mapped_at(12), library.to_str().unwrap());
    fixture.samples(1, "main").save();
    let archive = |modes: &str, options: &str| {
        fixture.scratch.run(&format!("{modes}; pmc-view archive log --sources {options} -o out"))
    };
    let packed = format!("packed the source file {}", source.display());
    archive("chmod 755 src; chmod 644 src/main.c", "").warns(&packed);
    for modes in ["chmod 600 src/main.c", "chmod 644 src/main.c; chmod 700 src"] {
        archive(modes, "").warns("not every user may read it").warns("and 0 source(s)");
    }
    archive("true", "--source-map $PWD/src=src").warns(&packed);
    archive("mkdir given; ln -s ../src/main.c given", "--source-map $PWD/src=given")
        .warns("and 0 source(s)");
}

#[test]
fn unpacked_files_are_quoted_for_a_shell() {
    let scratch = saved();
    scratch.sh("pmc-view archive log --sysroot root -o all");
    for _ in 0..2 {
        scratch.sh(r#"eval "set -- $(pmc-view maps all --pid 700 --ptxed --unpack "my dir;x'")"
            test $# = 2; cmp "${2%%:*}" root/lib/app.so"#);
    }
}

#[test]
fn an_output_has_the_format_that_its_name_says_or_is_refused() {
    let scratch = saved();
    let written =
        |view: &str, file: &str| scratch.run(&format!("pmc-view {view} log -o {file}; cat {file}"));
    assert_eq!(written("top", "x.JSON").json()["samples"], 100);
    assert_eq!(written("top", "x.csv").ok().out, scratch.sh("pmc-view top log --format csv"));
    assert_eq!(written("top --format text", "x.json").ok().out, scratch.sh("pmc-view top log"));
    written("diff log", "x.svg").shows("<svg");
    written("export --to speedscope", "x.json").json();
    for (view, file) in [
        ("flamegraph", "y.png"),
        ("flamegraph", "y.html"),
        ("folded", "y.json"),
        ("info", "y.csv"),
        ("top", "y.svg"),
        ("filter", "y.pmclog.gz"),
        ("export --to pprof", "y.json"),
        ("maps --ptxed", "y.json"),
    ] {
        written(view, file).fails(2, "this command does not write that format");
        assert!(!scratch.path(file).exists());
    }
}

#[test]
fn a_temporary_folder_without_room_is_named() {
    let scratch = saved();
    let folder = scratch.path("tmp");
    scratch
        .run("mkdir tmp; trap '' XFSZ; cat log | (ulimit -f 1; TMPDIR=$PWD/tmp pmc-view top -)")
        .fails(1, &format!("cannot write a temporary file in {}: ", folder.display()));
}
