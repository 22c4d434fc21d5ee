//! What the recorder's outputs may replace, and who may read them.

use std::process::Stdio;

use testkit::{LogBuilder, Scratch};

use crate::{AS_NOBODY, scratch};

const KERNEL: u64 = 0xffff_ffff_8020_0000;

/// With `log`, which has samples in a kernel without names, and `user`, which has none there.
fn with_logs() -> Scratch {
    let scratch = scratch();
    let mut log = LogBuilder::default();
    log.map(0x40_0000, "/bin/app").samples(3, &[0x40_0010]);
    scratch.write("user", &log.bytes);
    log.map_kernel(KERNEL, "/boot/kernel/kernel").samples(5, &[KERNEL + 64]).save(&scratch);
    scratch
}

fn mode(scratch: &Scratch, file: &str) -> String {
    scratch.sh(&format!("ls -l {file}"))[..10].into()
}

#[test]
fn no_two_files_of_a_run_are_one() {
    let scratch = with_logs();
    scratch.sh(
        "cp log copy; ln log hard; ln -s new dangling; echo 'touch ran' > script; chmod +x script",
    );
    for (command, fault) in [
        ("-R log -o hard", "the input"),
        ("-R - -G log < hard", "the input"),
        ("-R log >> hard", "the input"),
        ("-R log -G new -F ./new", "another output"),
        ("-R log -G dangling -o new", "another output"),
        ("-P cpu-clock -O new -G dangling ./script", "another output"),
        ("-P cpu-clock -O dangling -p page-faults -o new ./script", "another output"),
        ("-P cpu-clock -O log ./script >> hard", "another output"),
        ("-P cpu-clock -O log ./script < hard", "the input"),
        ("-p cpu-clock -o script ./script", "the input"),
    ] {
        scratch
            .run(&format!("pmcstat-rs {command}"))
            .fails(64, &format!("the same file as {fault}"));
        assert_eq!(
            scratch.sh("cmp log copy; ls -A"),
            "copy\ndangling\nhard\nlog\nscript\nuser\n",
            "{command}"
        );
    }
    scratch.run("pmcstat-rs -R log -G /dev/null -F /dev/null -o /dev/null").ok();
    scratch.run("pmcstat-rs -R log -G /dev/stdout > both 2>&1").ok();
}

#[test]
fn no_report_replaces_a_log_and_a_log_replaces_nothing_else() {
    let scratch = with_logs();
    let log = scratch.read("log");
    for flags in ["-o", "-G", "-F", "-m", "-a", "-M"] {
        scratch
            .run(&format!("pmcstat-rs -R user {flags} log"))
            .fails(71, "with a report: it is a log");
    }
    scratch.run("pmcstat-rs -P cpu-clock -G log touch ran").fails(71, "it is a log");
    scratch.run("pmcstat-rs -P cpu-clock -G absent/graph touch ran").fails(71, "absent/graph");
    assert_eq!(scratch.read("log"), log);
    scratch
        .run("echo text > notes; pmcstat-rs -P cpu-clock -O notes touch ran")
        .fails(71, "with a log");
    assert_eq!(scratch.sh("cat notes; test ! -e ran"), "text\n");
}

#[test]
fn old_outputs_stay_until_the_run_writes_or_succeeds() {
    let scratch = with_logs();
    let log = scratch.read("log");
    scratch.sh("echo old > printed; echo old > graph");
    scratch.run("pmcstat-rs -R absent -o printed -G graph").fails(71, "absent");
    scratch.run("pmcstat-rs -P cpu-clock -O log -o printed -G graph ./absent").fails(71, "absent");
    scratch.run("pmcstat-rs -P cpu-clock -O new -o newer ./absent").fails(71, "absent");
    assert_eq!(scratch.read("log"), log);
    assert_eq!(scratch.sh("cat printed graph; ls -A"), "old\nold\ngraph\nlog\nprinted\nuser\n");
    scratch.sh("pmcstat-rs -q -R log -o printed -G graph");
    assert_eq!(scratch.read("printed"), b"");
}

#[test]
fn two_recorders_cannot_share_a_log() {
    let scratch = scratch();
    scratch.sh("mkfifo ready");
    let mut first = scratch.shell("exec pmcstat-rs -q -P cpu-clock -O log sh -c ': > ready; cat'");
    let mut first = first.stdin(Stdio::piped()).spawn().unwrap();
    scratch.read("ready");
    scratch.run("pmcstat-rs -P cpu-clock -O log true").fails(71, "has locked it");
    scratch.run("pmcstat-rs -p cpu-clock -o log true").fails(71, "has locked it");
    drop(first.stdin.take());
    assert!(first.wait().unwrap().success());
    scratch.run("pmc-view dump log --strict").ok();
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_in_dev_shm_is_replaced_like_any_other() {
    let scratch = with_logs();
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let log = folder.path().join("log").display().to_string();
    std::fs::write(&log, scratch.read("log").repeat(2000)).unwrap();
    scratch.sh(&format!("chmod 644 {log}; pmcstat-rs -P cpu-clock -O {log} true"));
    assert!(!scratch.sh(&format!("pmc-view dump {log} --strict")).contains("/bin/app"));
    assert_eq!(mode(&scratch, &log), "-rw-------");
}

#[test]
fn only_what_holds_kernel_addresses_is_private() {
    let scratch = with_logs();
    for (flags, wanted) in [
        ("-P cpu-clock -o out true", "-rw-------"),
        ("-R log -o out", "-rw-------"),
        ("-R log -m out", "-rw-------"),
        ("-R log -a out", "-rw-------"),
        ("-R log -G out", "-rw-------"),
        ("-R log -G - -o out", "-rw-------"),
        ("-R log -F out", "-rw-------"),
        ("-R user -G out", "-rw-r--r--"),
        ("-R user -F out", "-rw-r--r--"),
        ("-R log -G graph -o out", "-rw-r--r--"),
        ("-R log -M out", "-rw-r--r--"),
        ("-p cpu-clock -o out true", "-rw-r--r--"),
    ] {
        for before in ["", "echo old > out;"] {
            // On FreeBSD, the machine's own kernel would name the log's addresses.
            let flags = flags.replace("-R", "-r . -R");
            scratch.sh(&format!("umask 022; rm -f out; {before} pmcstat-rs {flags}"));
            assert_eq!(mode(&scratch, "out"), wanted, "{before} {flags}");
        }
    }
}

#[test]
#[ignore = "needs root and setpriv"]
fn another_users_file_is_refused_if_it_cannot_be_read_or_made_private() {
    let scratch = with_logs();
    scratch.sh("cp $(command -v pmcstat-rs) .; chmod 644 log; echo old > hidden; chmod 622 hidden; : > open; chmod 666 open");
    let run = |flags: &str| scratch.run(&format!("{AS_NOBODY} ./pmcstat-rs -R log {flags}"));
    run("-G hidden").fails(71, "cannot be read to tell");
    run("-o open").fails(71, "its mode cannot be changed");
}

#[test]
fn a_filtered_log_keeps_its_own_names_and_none_of_another_program() {
    let scratch = crate::with_programs("split");
    scratch.sh("cc -Dhot=secret_function $REPO/tests/programs/split.c -o secret-program
        pmcstat-rs -d -P cpu-clock -O log sh -c './secret-program 100; ./split 100'
        pmc-view filter log --comm split -o small; rm split");
    let holds = |file: &str| String::from_utf8_lossy(&scratch.read(file)).contains("secret");
    assert!(holds("log") && !holds("small"));
    let stacks = scratch.run("pmc-view folded small").shows(";hot ").out;
    assert_eq!(stacks, scratch.sh("pmc-view folded log --comm split"));
}

#[test]
fn a_temporary_folder_without_room_is_named() {
    let scratch = scratch();
    let folder = scratch.path("tmp");
    let outcome = scratch
        .run("mkdir tmp; ulimit -f 1; TMPDIR=$PWD/tmp pmcstat-rs -P cpu-clock -O /dev/null -G graph true");
    outcome.fails(71, &format!("ERROR: cannot write a temporary file in {}: ", folder.display()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_that_gprof_s_files_cannot_go_into_is_refused_before_the_run() {
    let scratch = with_logs();
    scratch.run("pmcstat-rs -P cpu-clock -g -D /proc touch ran").fails(71, "in /proc");
    assert!(!scratch.path("ran").exists());
}

#[test]
#[ignore = "needs root"]
fn root_s_log_is_never_left_in_another_user_s_file() {
    let scratch = scratch();
    let script = format!("{AS_NOBODY} touch log; pmcstat-rs -q -O log true; stat -c '%u %a' log");
    assert_eq!(scratch.sh(&script), "0 600\n");
}

#[test]
#[ignore = "needs root"]
fn filter_keeps_nothing_of_the_program_on_the_other_side_of_an_exec() {
    let scratch = crate::with_programs("split");
    scratch.sh(r#"cp /bin/sh before; mv split after
        echo 'i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; exec ./after 100' > script
        pmcstat-rs -q -O log ./before script"#);
    for (kept, dropped) in [("before", "after"), ("after", "before")] {
        let dump = scratch.sh(&format!("pmc-view filter log --comm {kept} | pmc-view dump -"));
        let names = |name| dump.contains(&format!("{name}\""));
        assert!(names(kept) && !names(dropped), "{kept}");
    }
}
