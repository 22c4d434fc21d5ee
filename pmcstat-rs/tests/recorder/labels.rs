//! Each sample has the label that its thread had at that instant.

use testkit::Scratch;

use crate::{AS_NOBODY, AWAIT, scratch, top, view};

const MAIN: &str = "-O1 -fno-omit-frame-pointer -pthread $REPO/tests/programs/labels/main.c";
const PUBLISHER: &str = "-O1 $REPO/tests/programs/labels/publisher.c";
const OPTIONS: &str = "--labels --tls request --tls number -U";
const TRACE_IDS: [&str; 2] =
    ["0a000000000000000000000000000000", "0b000000000000000000000000000000"];
/// Each key, with its values in `work_a` and `work_b`.
const KEYS: [(&str, [&str; 2]); 4] =
    [("otel", ["a", "b"]), ("trace_id", TRACE_IDS), ("polar", ["a", "b"]), ("request", ["a", "b"])];

#[track_caller]
fn assert_labelled(scratch: &Scratch, (key, values): (&str, [&str; 2]), case: &str) {
    let stacks = scratch
        .run(&format!("pmc-view folded log --no-inline --group-by label:{key} --sysroot root"))
        .folded();
    let (mut right, mut none) = (0, 0);
    for (stack, samples) in &stacks {
        let Some(side) = ["work_a", "work_b"].iter().position(|work| stack.contains(work)) else {
            continue;
        };
        match stack.split(';').next().unwrap().strip_prefix(&format!("{key}=")).unwrap() {
            "[none]" => none += samples,
            value if value == values[side] => right += samples,
            _ => panic!("{case}: {stack} has the wrong label"),
        }
    }
    assert!(
        right > 200 && right > 19 * none,
        "{case}: {key} is on {right} samples, and not on {none}"
    );
}

/// Records a program for each way in which `compiler` can reach the variables.
fn in_every_model(compiler: &str) {
    let scratch = scratch();
    let library = |flags: &str| {
        format!("{compiler} -shared -fPIC {flags} {PUBLISHER} -o lib.so; cp lib.so other.so")
    };
    let linked = |flags| format!("{}; {compiler} {MAIN} $PWD/lib.so -o app", library(flags));
    let loaded = |flags| format!("{}; {compiler} -DLOADS {MAIN} -o app", library(flags));
    // glibc gives a late library static TLS only while its block is small.
    scratch.write("large.c", "__thread char large[1 << 16];");
    for build in [
        format!("{compiler} {MAIN} {PUBLISHER} -o app"),
        linked("-ftls-model=initial-exec"),
        linked("-mtls-dialect=gnu"),
        linked("-mtls-dialect=gnu2"),
        loaded("-mtls-dialect=gnu"),
        loaded("-mtls-dialect=gnu2"),
        loaded("-mtls-dialect=gnu2 large.c"),
    ] {
        scratch
            .sh(&format!("{build}; pmcstat-rs {OPTIONS} -P cpu-clock -O log ./app 6000 ./lib.so"));
        KEYS.into_iter().for_each(|key| assert_labelled(&scratch, key, &build));
        // i386 keeps the addend of an entry without a symbol in its slot, where it is lost.
        if !compiler.contains("-m32") || !build.contains("gnu2") && !build.contains("initial") {
            assert_labelled(&scratch, ("number", ["10", "11"]), &build);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn on_glibc() {
    in_every_model("cc");
}

#[test]
#[ignore = "needs root, and the glibc that .ci/install fetches"]
fn on_a_newer_glibc() {
    let folder = "$REPO/target/tools/glibc/x86_64-conda-linux-gnu/sysroot/lib64";
    in_every_model(&format!(
        "cc -Wl,--dynamic-linker={folder}/ld-linux-x86-64.so.2,-rpath={folder}"
    ));
}

#[test]
#[ignore = "needs root and musl-gcc"]
fn on_musl() {
    in_every_model("musl-gcc");
}

#[test]
#[ignore = "needs root and a 32-bit libc"]
fn in_a_32_bit_program() {
    in_every_model("cc -m32");
}

#[test]
#[ignore = "needs QEMU, zig and the files that .ci/install fetches"]
fn on_arm64() {
    let zig = "zig cc -target aarch64-linux-musl -dynamic -fPIC -Wl,-z,max-page-size=0x10000";
    for (flags, library) in [(PUBLISHER, ""), ("-DLOADS", "/lib.so")] {
        let scratch = scratch();
        scratch.sh(&format!(
            "mkdir root; {zig} -shared {PUBLISHER} -o root/lib.so; {zig} {MAIN} {flags} -o root/app
            $REPO/tests/programs/arm64/boot {OPTIONS} -n 4000000 -P cycles /loader /app 2000 {library}"
        ));
        KEYS.into_iter().for_each(|key| assert_labelled(&scratch, key, flags));
    }
}

#[test]
#[ignore = "needs root"]
fn labels_follow_exec_dlclose_attaching_and_namespaces() {
    let scratch = scratch();
    scratch.sh(&format!("cc -shared -fPIC {PUBLISHER} -o a.so; cc -shared -fPIC -mtls-dialect=gnu2 {PUBLISHER} -o b.so; cc -DLOADS {MAIN} -o app"));
    let endless = format!(
        "{AWAIT}; ./app 9000000 ./a.so & trap 'kill $!' EXIT; await has_run $! 10; pmcstat-rs -l 1.5"
    );
    for run in [
        format!(
            "pmcstat-rs {OPTIONS} -d -P cpu-clock -O log sh -c './app 4000 ./a.so ./b.so ./a.so; true'"
        ),
        format!(
            "unshare -pf --mount-proc pmcstat-rs {OPTIONS} -P cpu-clock -O log ./app 6000 ./b.so"
        ),
        format!("{endless} {OPTIONS} -P cpu-clock -t $! -O log"),
        format!("{endless} {OPTIONS} -S cpu-clock -O log"),
    ] {
        scratch.sh(&run);
        KEYS.into_iter().for_each(|key| assert_labelled(&scratch, key, &run));
    }
    let in_kernel = top(&scratch, "--by label:polar --kernel --focus getppid");
    assert!(in_kernel["a"] > 10 && in_kernel["b"] > 10, "{in_kernel:?}");
    let info = view(&scratch, "info").to_string();
    assert!(info.contains(r#""entry_size":16"#) && info.contains("general-dynamic"), "{info}");

    scratch
        .run("pmcstat-rs --tls absent -P cpu-clock -O log ./app 500 ./a.so")
        .warns("no program or library had a thread-local variable absent");
    assert!(!scratch.sh("pmc-view dump log").contains("kind=\"labels\""));
}

#[test]
#[ignore = "needs root, and kernel.perf_event_paranoid of 2"]
fn an_ordinary_user_has_pmc_labels_and_learns_what_else_is_missing() {
    let scratch = scratch();
    scratch.sh(&format!(
        "(cd $REPO; cargo build -q --locked -p pmc-labels); cp $(command -v pmcstat-rs) .
        cc -DRING -I $REPO/pmc-labels/include {MAIN} $REPO/target/debug/libpmc_labels.a -o app"
    ));
    scratch
        .run(&format!("{AS_NOBODY} ./pmcstat-rs --labels -P cpu-clock -O log ./app 10000"))
        .warns("eBPF needs root");
    assert_labelled(&scratch, ("ring", ["a", "b"]), "pmc-labels");
    scratch
        .run(&format!("{AS_NOBODY} ./pmcstat-rs --tls x -P cpu-clock -O log true"))
        .fails(71, "CAP_BPF");
}

/// A folder with `crowd`, and a recorder that any user can run.
fn with_crowd() -> Scratch {
    let scratch = scratch();
    scratch.sh("(cd $REPO; cargo build -q --locked -p pmc-labels); cp $(command -v pmcstat-rs) .
        cc -O1 -fno-omit-frame-pointer -pthread -I $REPO/pmc-labels/include \\
            $REPO/tests/programs/labels/crowd.c $REPO/target/debug/libpmc_labels.a -o crowd");
    scratch
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_keeps_labels_when_threads_outnumber_cpus() {
    let scratch = with_crowd();
    scratch.sh(&format!(
        "taskset -c 0 {AS_NOBODY} ./pmcstat-rs --labels --unwind fp -P cpu-clock -O log ./crowd 32 3000"
    ));
    assert_labelled(&scratch, ("ring", ["a", "b"]), "32 threads");
}

#[test]
#[ignore = "needs root"]
fn labels_that_a_stopped_recorder_missed_are_counted() {
    let scratch = with_crowd();
    // The program stays until the recorder has woken and found it.
    scratch.write(
        "script",
        "./crowd 1 100000000 &
        until ls /dev/shm/pmc-labels.$!.*; do :; done; file=$(ls /dev/shm/pmc-labels.$!.*)
        word() { od -An -tu8 -j $((8 * $1)) -N8 $file; }
        until [ $(word 1) = 1 ]; do :; done
        kill -STOP $PPID; end=$(($(word 16) + 1500000))
        until [ $(word 16) -gt $end ]; do :; done
        kill $!; wait; kill -CONT $PPID",
    );
    scratch
        .run("pmcstat-rs --labels --unwind fp --freq 500 -d -P cpu-clock -O log sh script")
        .warns("are unknown");
    let info = view(&scratch, "info");
    let lost = info["losses"]["label_changes"].as_u64().unwrap();
    let unlabelled = top(&scratch, "--by label:ring --comm crowd")["[none]"];
    assert!(lost > 50 && lost.abs_diff(unlabelled) < lost / 5, "{lost} {unlabelled}");
    // The script's own forks may overflow their buffer meanwhile.
    assert_eq!(info["lost"], info["losses"]["task_records"].as_u64().unwrap_or(0));
}

#[test]
#[ignore = "needs root"]
fn the_next_publisher_or_recorder_removes_a_killed_program_s_file() {
    let scratch = with_crowd();
    // No other test has this user, so none removes its files.
    let user = "setpriv --reuid 65533 --regid 65533 --clear-groups";
    let count = "find /dev/shm -name 'pmc-labels.*' -uid 65533 | wc -l";
    for next in ["./crowd 1 1", "./pmcstat-rs --labels -P cpu-clock -O /dev/null true"] {
        let counts = scratch
            .sh(&format!("{user} ./crowd 0 || true; ./crowd 1 1; {count}; {user} {next}; {count}"));
        assert_eq!(counts, "1\n0\n", "{next}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_label_in_an_untouched_page_is_brought_in_and_the_failed_reads_are_counted() {
    let scratch = scratch();
    scratch.sh("cc -O1 -fno-omit-frame-pointer $REPO/tests/programs/labels/untouched.c -o app");
    scratch.run("pmcstat-rs --labels -P cpu-clock -O log ./app").warns("had not touched");
    assert_labelled(&scratch, ("polar", ["ELF", ""]), "untouched");
    let info = view(&scratch, "info");
    assert!(info["losses"]["label_reads"].as_u64() > Some(0) && info["lost"] == 0, "{info}");
}

#[test]
#[ignore = "needs root, and Linux 6.0"]
fn lost_copies_of_labels_are_not_lost_samples() {
    let scratch = scratch();
    scratch.sh(&format!(
        "cc {MAIN} {PUBLISHER} -o app
        pmcstat-rs {OPTIONS} --buffer-size 4096 -n 50000 -P task-clock -C -p task-clock -o rows -O log ./app 2000"
    ));
    let info = view(&scratch, "info");
    let lost = info["lost"].as_u64().unwrap();
    assert!(lost > 0 && info["losses"]["label_records"].as_u64() > Some(0), "{info}");
    let rows = scratch.sh("tail -n 1 rows");
    let due = rows.split_whitespace().last().unwrap().parse::<u64>().unwrap() / 50_000;
    let samples: u64 = top(&scratch, "").values().sum();
    assert!(samples + lost < due + due / 20, "{samples} and {lost} lost of {due}");
}
