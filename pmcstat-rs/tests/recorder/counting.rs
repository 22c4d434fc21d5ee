//! `-p`, `-s` and `--stat`.

use crate::{AS_NOBODY, AWAIT, records, scratch, view, with_programs};

/// The numbers in each row of counts.
fn rows(text: &str) -> Vec<Vec<u64>> {
    let rows = text.lines().filter(|line| !line.starts_with('#'));
    rows.map(|line| line.split_whitespace().map(|count| count.parse().unwrap()).collect()).collect()
}

#[test]
#[ignore = "needs root"]
fn totals_of_four_threads_pass_2_to_the_32_and_never_fall() {
    let scratch = with_programs("threads");
    let text = scratch.sh(&format!(
        "{AWAIT}; ./threads & trap 'kill $!' EXIT; await has_threads $! 4
        pmcstat-rs -w 0.1 -l 5 -p task-clock -C -p task-clock -t $! -o rows; cat rows"
    ));
    assert!(text.starts_with("#         p/task-clock         p/task-clock \n"), "{text}");
    let rows = rows(&text);
    assert!(rows.len() > 20 && rows.is_sorted_by_key(|row| row[1]), "{text}");
    let (sum, total) = (rows.iter().map(|row| row[0]).sum::<u64>(), rows[rows.len() - 1][1]);
    assert!(total > 1 << 32 && sum.abs_diff(total) < total / 50, "{text}");
}

#[test]
#[ignore = "needs root"]
fn a_qualifier_takes_effect() {
    let scratch = scratch();
    // The kernel takes the faults on dd's buffer.
    let text = scratch.sh("pmcstat-rs -c 0 -s page-faults,usr -s page-faults,os -s page-faults -o rows taskset -c 0 dd if=/dev/zero of=/dev/null bs=1M count=1; cat rows");
    assert!(text.contains("s/00/page-faults"), "{text}");
    let [user, kernel, both] = rows(&text)[0][..] else { panic!("{text}") };
    assert!(user > 20 && kernel >= 256 && (user + kernel).abs_diff(both) < both / 10, "{text}");
}

#[test]
#[ignore = "needs root, and Linux 6.12"]
fn counts_are_logged_at_exits_and_context_switches() {
    let scratch = with_programs("family");
    scratch.sh("pmcstat-rs -d -E -W -p task-clock -O log ./family");
    let records = records(&scratch);
    let values = |kind: &str| -> Vec<u64> {
        records
            .iter()
            .filter(|record| record["type"] == kind)
            .map(|record| record["value"].as_u64().unwrap())
            .collect()
    };
    let (exits, switches) = (values("PROCEXIT"), values("PROCCSW"));
    assert!(
        exits.len() == 3 && exits.iter().all(|&nanoseconds| nanoseconds > 10_000_000),
        "{exits:?}"
    );
    let (whole, switched): (u64, u64) = (exits.iter().sum(), switches.iter().sum());
    assert!(switched > 0 && switched < whole + whole / 10, "{exits:?} {switches:?}");
}

#[test]
#[ignore = "needs root"]
fn stat_gives_a_table_or_json() {
    let scratch = with_programs("split");
    let report = scratch.run("pmcstat-rs --stat --json -p task-clock -o report sh -c './split 300; exit 3' || cat report").json();
    let seconds =
        report["user_seconds"].as_f64().unwrap() + report["system_seconds"].as_f64().unwrap();
    let counted = report["events"][0]["count"].as_f64().unwrap() / 1e9;
    assert!((0.7..1.5).contains(&(counted / seconds)) && report["exit_code"] == 3, "{report}");
    scratch.run("pmcstat-rs --stat ./split 1").warns("page-faults").warns("K/sec").warns("% cpu");
}

#[test]
#[ignore = "needs root"]
fn a_timer_s_count_takes_no_mode_and_claims_none() {
    let scratch = scratch();
    let refused = scratch.run("pmcstat-rs -p cpu-clock,usr true");
    assert!(refused.status == Some(71) && refused.err.contains("kernel alike"), "{}", refused.err);
    let line = format!(
        "cp $(which pmcstat-rs) .; chmod 755 .; {AS_NOBODY} ./pmcstat-rs --stat --json -p task-clock true 2>&1 | sed -n '/^{{/,$p'"
    );
    assert_eq!(scratch.run(&line).json()["events"][0]["user_only"], false);
}

#[test]
#[ignore = "needs root, two CPUs and the msr PMU of x86"]
fn moving_between_cpus_is_not_taken_for_multiplexing() {
    let scratch = with_programs("split");
    let both = "sh -c 'taskset -c 0 ./split 100; taskset -c 1 ./split 100'";
    let outcome = scratch.run(&format!("pmcstat-rs -d -E -W -p msr/tsc/ -O log {both}"));
    assert!(outcome.status == Some(0) && !outcome.err.contains("WARNING"), "{}", outcome.err);
    assert_eq!(view(&scratch, "info")["losses"], serde_json::json!({}));
}

#[test]
#[ignore = "needs root"]
fn any_lack_of_descriptors_names_the_limit() {
    let scratch = scratch();
    for arguments in ["--stat -o report", "--labels -P cpu-clock -W -p task-clock -O log"] {
        let run = |limit| scratch.run(&format!("ulimit -n {limit}; pmcstat-rs {arguments} true"));
        let mut refusals =
            (8..).map(run).take_while(|outcome| outcome.status != Some(0)).peekable();
        assert!(refusals.peek().is_some());
        for outcome in refusals {
            assert!(outcome.err.contains("raise `ulimit -n`"), "{}", outcome.err);
        }
    }
}
