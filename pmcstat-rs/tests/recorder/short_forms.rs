//! A command, `-t` or `--all` with no event flag, and what the summary says of any run.

use testkit::assert_split;

use crate::{AS_NOBODY, AWAIT, SPLIT, scratch, top, view, with_programs};

#[test]
#[ignore = "needs root"]
fn a_command_is_profiled_with_its_children_and_the_previous_log_is_kept() {
    let scratch = with_programs("split");
    let told = scratch.run("pmcstat-rs sh -c './split 300; true'").warns("Hottest functions:").err;
    let rows: Vec<_> = told.lines().filter(|line| line.contains("%  ")).collect();
    assert!(rows.len() == 5 && rows[0].contains("hot ") && rows[0].ends_with("split"), "{told}");
    assert!(!told.contains("WARNING"), "{told}");
    scratch
        .sh(&format!("{}; grep -q warm out.svg; cp out.pmclog log", told.lines().last().unwrap()));
    assert_split(&view(&scratch, "top"), &SPLIT);

    scratch.run("pmcstat-rs ./absent").fails(71, "cannot run");
    scratch.sh("cmp log out.pmclog; test ! -e out.pmclog.old");
    scratch.sh("pmcstat-rs true; cmp log out.pmclog.old; pmc-view info out.pmclog");
}

#[test]
#[ignore = "needs root"]
fn a_target_is_profiled_with_the_children_that_it_already_has() {
    let scratch = with_programs("split");
    let with_target = |command: &str| {
        scratch.run(&format!(
            "{AWAIT}; sh -c './split 1000000 & echo $! > child; wait' & target=$!
             await test -s child; trap 'kill $(cat child); rm child' EXIT; {command}"
        ))
    };
    with_target("pmcstat-rs -t $target -l 0.5 -O log").ok();
    assert!(top(&scratch, "")["hot"] > 100);
    with_target("pmcstat-rs --all -l 0.5 -O log").warns("hot ");
    with_target("pmcstat-rs -P cycles -t $target -l 0.5 -O log").warns("-d before the event");
    let counts = with_target(
        "pmcstat-rs --stat -p task-clock -t $target -l 0.5 -o counts.json; cat counts.json",
    )
    .json();
    assert!(counts["events"][0]["count"].as_u64().unwrap() > 50_000_000, "{counts}");
}

#[test]
#[ignore = "needs root"]
fn our_forms_pass_the_command_s_status_on_and_pmcstat_s_tell_it() {
    let scratch = scratch();
    for (script, status, words) in
        [("exit 43", 43, "exit status 43"), ("kill -ABRT $$", 134, "signal 6 (SIGABRT)")]
    {
        for (form, status) in [("", status), ("--stat", status), ("-P cycles -O log", 0)] {
            scratch.run(&format!("pmcstat-rs {form} sh -c '{script}'")).fails(status, words);
        }
    }
    let terminated = "pmcstat-rs sh -c ': > ready; exec sleep 60' & await test -e ready; kill $!";
    scratch.run(&format!("{AWAIT}; {terminated}; wait $!")).fails(143, "wrote out.pmclog");
}

#[test]
#[ignore = "needs root"]
fn the_summary_says_what_the_samples_cannot_show() {
    let scratch = with_programs("split");
    scratch.run("pmcstat-rs sleep 0.3").warns("the threads mostly waited");
    let orphan = "pmcstat-rs sh -c 'timeout 0.5 ./split 1000000 & exec sleep 0.4'";
    assert!(!scratch.run(orphan).ok().err.contains("waited"));
    let children = "-P cycles -O log sh -c './split 200; true'";
    scratch.run(&format!("pmcstat-rs {children}")).warns("child processes used");
    assert!(!scratch.run(&format!("pmcstat-rs -d {children}")).ok().err.contains("child proc"));
    let dump = scratch.run("pmcstat-rs -P cpu-clock ./split 5").ok().err;
    assert!(dump.lines().last().unwrap().contains("-O FILE"), "{dump}");
}

#[test]
#[ignore = "needs root"]
fn a_set_group_id_program_is_seen_system_wide_and_else_explained() {
    let scratch = with_programs("split");
    scratch.sh("chgrp 65534 split; chmod g+s split; pmcstat-rs --all -O log ./split 200");
    assert!(top(&scratch, "--comm split")["hot"] > 100);
    for form in ["./split 1", "--stat ./split 1", "sh -c './split 1; true'"] {
        scratch.run(&format!("pmcstat-rs {form}")).warns("split went unmeasured");
    }
}

#[test]
#[ignore = "needs root"]
fn a_child_that_may_not_be_measured_is_left_out() {
    let scratch = with_programs("split");
    scratch.sh("cp split secret; chmod 711 secret; cp $(command -v pmcstat-rs) .");
    scratch.write("job", format!(
        r#"{AWAIT}; sh -c './secret 1000000 & echo $! > child; exec ./split 1000000' & target=$!
           trap 'kill $target $(cat child)' EXIT; await sh -c 'grep -q secret /proc/$(cat child)/comm'
           ./pmcstat-rs -t $target -l 0.3 -O log"#
    ));
    scratch.run(&format!("{AS_NOBODY} sh -e job")).warns("so it is left out");
    assert!(top(&scratch, "")["hot"] > 10);
}
