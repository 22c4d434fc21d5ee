//! Damaged, joined and changing logs, and inputs past a limit.

use pmclog_format::{Body, Fork};
use testkit::{LogBuilder, counts};

use crate::{Fixture, scratch};

/// Without these caps, a refusal could come only after the machine's memory is gone.
const CAPPED: &str = "ulimit -d 4000000; ulimit -t 120;";

#[test]
fn garbage_and_a_wrong_length_cost_only_their_own_bytes() {
    let garbage: Vec<u8> =
        (0..4001u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let mut app = Fixture::new();
    let start = app.samples(20, "a").log.bytes.len();
    app.log.bytes.extend(&garbage);
    let outcome = app.samples(20, "b").view("folded");
    let outcome = outcome.warns(&format!("skipped 4001 damaged bytes at offset {start} "));
    assert_eq!(outcome.folded(), counts([("a", 20), ("b", 20)]));

    for wrong in [0u16, 20, 52, 80, 400, 404, 0xfff0] {
        let mut app = Fixture::new();
        let start = app.samples(20, "a").log.bytes.len();
        app.samples(1, "c").samples(2000, "b").log.bytes[start..][..2]
            .copy_from_slice(&wrong.to_le_bytes());
        let mut stacks = app.view("folded").warns("damaged bytes").folded();
        stacks.retain(|stack, _| !stack.ends_with('c'));
        assert_eq!(stacks, counts([("a", 20), ("b", 2000)]), "{wrong}");
        app.view("folded --strict").fails(1, "damaged");
    }
}

#[test]
fn a_length_that_ends_at_a_later_record_hides_none() {
    let mut app = Fixture::new();
    let start = app.log.bytes.len();
    let length = app.log.fork(9).samples(3, &[1]).bytes.len() - start;
    app.samples(2, "a").log.bytes[start..][..2].copy_from_slice(&(length as u16).to_le_bytes());
    let outcome = app.view("folded").warns(&format!("skipped 24 damaged bytes at offset {start} "));
    assert_eq!(outcome.folded(), counts([("[unknown]", 3), ("a", 2)]));

    // Addresses that look like a record, but for its time.
    let mut app = Fixture::new();
    app.log.samples(1, &[1, 0xee10_0020, 0x7fff_0000_0000, 2, 3]);
    app.view("folded --strict").shows("[unknown];[unknown] 1");
}

#[test]
fn every_skipped_byte_is_told_however_many_the_places() {
    let mut app = Fixture::new();
    (0..30).for_each(|_| app.samples(5, "a").log.bytes.extend([0; 100]));
    let outcome =
        app.samples(5, "a").view("folded").warns("skipped 1000 more damaged bytes in 10 place(s)");
    assert_eq!(outcome.folded(), counts([("a", 155)]));
}

#[test]
fn logs_joined_with_cat_read_as_several() {
    let scratch = scratch();
    let logs =
        "$REPO/tests/logs/pmcstat-rs/linux-v1.pmclog $REPO/tests/logs/freebsd-12.1/split.pmclog";
    scratch.sh(&format!("cat {logs} > joined; cat $REPO/tests/logs/freebsd-12.1/split.pmclog > one; cat one one > two"));
    let stacks = |inputs: &str| scratch.run(&format!("pmc-view folded {inputs}")).folded();
    assert_eq!(stacks("joined"), stacks(logs));
    assert_eq!(stacks("two"), stacks("one one"));
    assert_eq!(stacks("two").values().sum::<u64>(), 2 * stacks("one").values().sum::<u64>());
}

#[test]
fn a_log_that_changes_while_it_is_read_gives_an_answer_or_an_error() {
    let mut app = Fixture::new();
    app.samples(50_000, "main;a").save();
    let statuses = app.scratch.sh("cp log whole
        (while [ ! -e stop ]; do dd if=whole of=log bs=100k 2> /dev/null; done) &
        for _ in 1 2 3 4 5 6 7 8; do pmc-view folded log > /dev/null 2>&1 && echo 0 || echo $?; done
        : > stop; wait");
    assert!(
        statuses.lines().count() == 8
            && statuses.lines().all(|status| status == "0" || status == "1"),
        "{statuses}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_and_a_closed_pipe_is_none_in_every_view() {
    use crate::SPLIT;

    let scratch = scratch();
    for view in [
        "info",
        "dump",
        "callgraph",
        "top",
        "top --format csv",
        "top --format json",
        "summary",
        "folded",
        "flamegraph",
        "timeline",
        "html",
        "filter",
        "archive",
        "export --to pprof",
        "export --to firefox",
        "export --to speedscope",
        "export --to callgrind",
    ] {
        scratch.run(&format!("pmc-view {view} {SPLIT} -o /dev/full")).fails(1, "No space left");
        scratch.run(&format!("pmc-view {view} {SPLIT} -o - > /dev/full")).fails(1, "No space left");
        let piped =
            scratch.run(&format!("(pmc-view {view} {SPLIT} -o -; echo status $? >&2) | true"));
        assert!(!piped.warns("status 0").err.contains("pipe"), "{view}");
    }
}

#[test]
fn too_many_counters_joined_logs_or_bytes_in_a_line_are_refused() {
    let scratch = scratch();
    let refused = |message| scratch.run(&format!("{CAPPED} pmc-view top log")).fails(1, message);
    let mut log = LogBuilder::default();
    scratch.write("log", log.samples(1, &[1]).bytes.repeat(1100));
    refused("logs joined in one file");
    (0..70_000).for_each(|counter| _ = log.pmc(counter).samples(1, &[1]));
    log.save(&scratch);
    refused("counters");
    scratch.write("log", format!("a;b 1\na;c 1\n{} 1\n", "x".repeat(17 << 20)));
    refused("bytes in one line");
}

#[test]
#[ignore = "takes a while, and needs zstd"]
fn too_many_processes_or_images_and_a_compression_bomb_are_refused() {
    let scratch = scratch();
    let refused = |message| scratch.run(&format!("{CAPPED} pmc-view top log")).fails(1, message);
    let mut log = LogBuilder::default();
    (0..260_000u64).for_each(|index| _ = log.map(index << 20, &format!("/{index}")));
    log.save(&scratch);
    refused("images");
    let mut log = LogBuilder::default();
    log.save(&scratch);
    log.bytes.clear();
    scratch.write("forks", log.add(Body::Fork(Fork::new(1, 2))).bytes.repeat(1_000_000));
    scratch.sh("(cat log; head -c 1200000000 /dev/zero) | zstd -q > bomb; for _ in $(seq 51); do cat forks; done >> log");
    refused("forks, execs, exits and mappings");
    scratch.sh("mv bomb log");
    refused("once decompressed");
}

#[test]
fn an_endless_name_is_cut_and_endless_inlining_is_left_out() {
    let name = "n".repeat(20_000);
    let mut app = Fixture::of("", &format!("void {name}(void) {{}}"));
    assert_eq!(app.samples(1, &name).view("folded").folded(), counts([(&name[..16 << 10], 1)]));

    for (levels, frames) in [(100, 102), (1030, 1)] {
        let inlined = "static inline __attribute__((always_inline)) void";
        let chain: String =
            (0..levels).map(|n| format!("{inlined} f{}(void) {{ f{n}(); }}", n + 1)).collect();
        let source = format!(
            "{inlined} f0(void) {{ __asm__(\".fill 64, 1, 0\"); }} {chain} void a(void) {{ f{levels}(); }}"
        );
        let mut app = Fixture::of("-g", &source);
        app.log.samples(1, &[crate::BIAS + app.library.start("a") + 32]);
        assert_eq!(app.view("folded").quiet().out.split(';').count(), frames);
    }
}

#[test]
#[ignore = "takes a while, and needs zstd"]
fn an_archive_with_too_many_entries_is_refused() {
    let scratch = scratch();
    let entries = "import sys, tarfile
for n in range(1049000): sys.stdout.buffer.write(tarfile.TarInfo(str(n)).tobuf())";
    scratch
        .run(&format!("python3 -c '{entries}' | zstd -q > many; {CAPPED} pmc-view top many"))
        .fails(1, "over 1048576 entries");
}
