//! Functions and events have their own names.

use testkit::share;

use crate::{CC, has_counters, info, scratch, stacks};

#[test]
#[ignore = "needs root"]
fn short_programs_in_a_jail_are_named_from_the_jail() {
    let scratch = scratch();
    // The program and the library have the same paths on the host.
    scratch.sh(&format!(
        "mkdir -p jail/lib jail/libexec jail$PWD
         {CC} -shared -fPIC -DNAME=on_host $REPO/tests/programs/freebsd/jailed.c -o libon_host.so
         {CC} -shared -fPIC -DNAME=in_jail $REPO/tests/programs/freebsd/jailed.c -o libin_jail.so
         mv libon_host.so libwork.so; mv libin_jail.so jail$PWD/libwork.so
         {CC} $REPO/tests/programs/freebsd/jailed.c -L . -lwork -o jailed
         cp jailed jail$PWD; cp /libexec/ld-elf.so.1 jail/libexec
         for name in c sys; do cp /lib/lib$name.so.7 jail/lib || true; done"
    ));
    scratch.write(
        "twenty",
        "export LD_LIBRARY_PATH=$PWD
         while [ ${#done} -lt 20 ]; do jail -c path=$PWD/jail command=$PWD/jailed; done=x$done; done",
    );
    for flags in ["-d -P", "-S"] {
        scratch.sh(&format!("pmcstat-rs {flags} cycles -O log sh -e twenty"));
        let stacks = stacks(&scratch, "--comm jailed");
        assert_eq!(share(&stacks, &["on_host"]), 0.0, "{flags}");
        assert!(share(&stacks, &["in_jail"]) > 0.25, "{flags}: {stacks:#?}");
    }
}

#[test]
#[ignore = "needs root"]
fn pmcstat_reads_our_event_s_name_and_we_read_its() {
    let scratch = scratch();
    let name = if has_counters(&scratch) { "cycles" } else { "cpu-clock" };
    scratch.sh("pmcstat-rs -P cycles -O log ./work split 300; pmcstat -R log -G graph");
    let graph = String::from_utf8(scratch.read("graph")).unwrap();
    assert!(graph.starts_with(&format!("@ {name} [")) && graph.contains("hot @"), "{graph}");

    let event = if has_counters(&scratch) { "-S unhalted-cycles" } else { "-n 1000 -S CLOCK.PROF" };
    scratch.sh(&format!("pmcstat {event} -O log ./work split 1000"));
    let ours = info(&scratch)["events"][0].clone();
    assert_eq!(share(&stacks(&scratch, ""), &["[unknown]", "one_round"]), 0.0);
    assert_eq!(ours["named"], true);
    if has_counters(&scratch) {
        let graph = scratch.sh("pmcstat -q -R log -G graph; cat graph");
        assert!(graph.starts_with(&format!("@ {} [", ours["name"].as_str().unwrap())), "{ours}");
    }
    scratch.sh("pmc-view archive log -o packed.tar.gz; kldunload hwpmc; mv packed.tar.gz log");
    assert_eq!(info(&scratch)["events"][0]["name"], ours["name"]);
}
