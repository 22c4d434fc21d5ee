//! What is refused, and with which status.

use crate::scratch;

#[test]
fn what_pmcstat_refuses_has_status_64() {
    let lines = "-Z; -n 0 -P a x; -l 0 -S a; -w x -s a; -z -1 -R a; -O a -O b -S a; -R a -R b; \
        -f threshold=1 -T -S a; -R a -O b; -R a -t 1; -R a -s b; -R a x; -T -l 1 -S a; -m a -S b; \
        -a a -S b; -R a -m b -g; -R a -a b -G c; -p a; -P a; -d -s a x; -E -s a x; -t 1 -s a; \
        -C -S a; -W -P a x; -n 9 -s a; -N -R a; -U -s a; -c 0 -p a x; -g -s a; -T -p a x; \
        -O a -s b; -s a -S b; -D . -R a; -e -R a; -M a -S b; -D absent -g -R a; -s r1,nonsense; \
        --stat; --freq 1 -s a; --labels -s a; --tls x:0 -S a; --unwind x -S a; \
        --unwind fp --stack-size 8k -S a; --all -S a; --all -t 1; --stat -o a.csv x; -O a; -O - -o - -S a; -q";
    for line in lines.split("; ") {
        scratch().run(&format!("pmcstat-rs {line}")).fails(64, "pmcstat-rs: ERROR: ");
    }
}

#[test]
fn other_failures_have_pmcstat_s_statuses() {
    let scratch = scratch();
    scratch.run("pmcstat-rs -R absent").fails(71, "cannot open absent");
    scratch.run("seq 1000 > text; pmcstat-rs -R text").fails(65, "text: ");
    scratch.run("pmcstat-rs -p cycles -t no-such-name").fails(65, "no process's name matches");
    scratch
        .run("pmcstat-rs -R $REPO/tests/logs/freebsd-12.1/split.pmclog -G absent/graph")
        .fails(71, "absent/graph");
}

#[test]
#[cfg(target_os = "linux")]
fn events_are_listed_described_and_suggested() {
    let scratch = scratch();
    assert!(scratch.sh("pmcstat-rs -L").starts_with("\tcycles\n\tinstructions\n"));
    assert_eq!(scratch.sh("pmcstat-rs -u MINOR"), "minor-faults:\tPage faults without input\n");
    scratch.run("pmcstat-rs -u nothing").warns("no event's name holds");
    scratch.run("pmcstat-rs -p instrutcions true").fails(71, "did you mean instructions");
}

#[test]
fn a_missing_folder_is_named_and_a_dash_is_standard_output() {
    let scratch = scratch();
    let replay = "pmcstat-rs -R $REPO/tests/logs/freebsd-12.1/split.pmclog";
    scratch
        .run(&format!("{replay} -r gone -G - -o -"))
        .warns("-r gone: no such folder")
        .shows("2709 samples");
    assert_eq!(scratch.sh("ls"), "");
}
