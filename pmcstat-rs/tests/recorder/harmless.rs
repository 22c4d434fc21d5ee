//! Recording leaves the workload alone, and can always be ended.

use testkit::Terminal;

use crate::{AWAIT, scratch, top, view, with_programs};

#[test]
#[ignore = "needs root"]
fn no_file_is_held_after_its_processes_are_gone() {
    let scratch = with_programs("split");
    scratch.write(
        "job",
        format!(
            "{AWAIT}; cp split disk; disk/split 100; disk/split 100; await umount disk; : > done"
        ),
    );
    for form in ["-O log", "-O log -T -o frames --all"] {
        let mounted = format!("mount -t tmpfs none disk; pmcstat-rs {form} sh -e job");
        scratch
            .sh(&format!("rm -f done; mkdir -p disk; unshare -m sh -ec '{mounted}'; test -e done"));
        assert!(top(&scratch, "")["hot"] > 100);
    }
}

#[test]
#[ignore = "needs root"]
fn a_program_that_runs_again_is_one_image_and_keeps_its_names() {
    let scratch = with_programs("split");
    let is_let_go = "sh -c '! grep -q /split /proc/$0/maps' $PPID";
    scratch.write(
        "job",
        format!("{AWAIT}; ./split 0; await {is_let_go}; ./split 200; await {is_let_go}"),
    );
    scratch.sh("pmcstat-rs -O log sh -e job; rm split");
    assert!(top(&scratch, "")["hot"] > 100);
    let images = crate::records(&scratch).into_iter().filter(|record| record["kind"] == "image");
    let builds = images.filter(|image| image["path"].as_str().unwrap().ends_with("/split"));
    assert_eq!(builds.count(), 1);
}

#[test]
#[ignore = "needs root"]
fn libraries_that_are_loaded_in_turn_are_let_go_of_and_all_named() {
    let scratch = with_programs("plugins");
    scratch.sh("cc -shared -fPIC -DNAME=work $REPO/tests/programs/plugin.c -o plugin.so
         for n in $(seq 1500); do cp plugin.so $n.so; done");
    // The recorder has caught up once it holds the last library, in which the program stays.
    let job = format!(
        r#"{AWAIT}
        holds_few() {{ grep -q "$PWD/1500.so" /proc/$PPID/maps && [ $(grep -c "$PWD/.*so" /proc/$PPID/maps) -lt 750 ]; }}
        ./plugins $(seq -f './%g.so 0' 1499) ./1500.so 9999999 > /dev/null &
        await holds_few && await has_run $! $(($(ticks $!) + 20)) && echo few
        kill $!"#
    );
    scratch.write("job", job);
    assert_eq!(scratch.sh("pmcstat-rs -O log sh job; rm *.so"), "few\n");
    assert!(top(&scratch, "--image 1500.so")["work"] > 10);
}

#[test]
#[ignore = "needs root and tmux"]
fn one_ctrl_c_arrives_once() {
    for form in ["-P cpu-clock -O log", "-O log"] {
        let scratch = scratch();
        // It outlives the recorder's first chance to pass a signal on.
        scratch.write(
            "count.c",
            r#"#include <signal.h>
               #include <stdio.h>
               #include <time.h>
               volatile int count;
               void note(int signal) { count++; }
               int main(void) {
                   signal(SIGINT, note);
                   puts("ready");
                   while (!count) {}
                   for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;) {}
                   printf("got %d\n", count);
                   return 7;
               }"#,
        );
        scratch.sh("cc count.c -o count");
        let terminal = Terminal::new(scratch);
        terminal.press(&format!("'pmcstat-rs -q {form} ./count; echo status $?' Enter"));
        terminal.shows("ready").press("C-c").shows("got 1");
        terminal.shows(if form == "-O log" { "status 7" } else { "status 0" });
        assert_eq!(view(&terminal.0, "info")["closed"], true);
    }
}

#[test]
#[ignore = "needs root"]
fn under_nohup_a_hang_up_ends_nothing() {
    let scratch = with_programs("split");
    scratch.write("job", "kill -HUP $PPID; ./split 300");
    scratch.sh("nohup pmcstat-rs -O log sh job");
    assert!(top(&scratch, "")["hot"] > 100);
}

#[test]
#[ignore = "needs root"]
fn sigterm_ends_a_recorder_whose_log_nobody_reads() {
    let scratch = with_programs("split");
    // The first has no reader. The second has one that does not read, and fills up.
    for reader in [":", "exec 3<> pipe"] {
        let outcome = scratch.run(&format!(
            "rm -f pipe; mkfifo pipe; {reader}
             timeout --preserve-status -k 20 2 pmcstat-rs -P cpu-clock -O pipe ./split 1000000"
        ));
        assert!(
            outcome.status == Some(143) && outcome.err.contains("nothing reads"),
            "{outcome:?}"
        );
    }
}

#[test]
#[ignore = "needs root and tmux"]
fn ctrl_c_ends_a_stuck_recorder_once_its_command_is_dead() {
    let terminal = Terminal::new(with_programs("split"));
    terminal.press("'mkfifo pipe; pmcstat-rs -O pipe ./split 1000000' Enter");
    // The second is the command, which waits to exec.
    terminal.0.sh(&format!("{AWAIT}; await sh -c '[ $(pgrep -cf ^pmcstat-rs.-O.pipe) = 2 ]'"));
    terminal.press("C-c").shows("nothing reads the output");
}
