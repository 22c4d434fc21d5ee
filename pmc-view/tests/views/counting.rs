//! Every sample counts, once.

use pmclog_format::*;
use serde_json::{Value, json};
use testkit::{LogBuilder, PID, counts};

use crate::{BIAS, Fixture, folded, scratch};

fn rows(top: &Value) -> Vec<(&str, u64, u64)> {
    let rows = top["rows"].as_array().unwrap().iter();
    rows.map(|row| {
        (
            row["name"].as_str().unwrap(),
            row["self"].as_u64().unwrap(),
            row["total"].as_u64().unwrap(),
        )
    })
    .collect()
}

#[test]
fn a_chain_that_ends_at_an_inner_node_counts() {
    let mut app = Fixture::new();
    app.samples(5, "b;c").samples(5, "a;b;c");
    assert_eq!(app.view("folded").folded(), counts([("b;c", 5), ("a;b;c", 5)]));
    app.view("callgraph --callers")
        .shows("100.0% 100.0% c @ app.so 100.0% 100.0% ↳ b 50.0% 50.0% ↳ a");
    app.view("flamegraph").shows("all (10 samples, 100%)");
}

#[test]
fn recursion_counts_once_in_a_total() {
    let mut app = Fixture::new();
    app.samples(60, "main;a;b;a;b").samples(40, "main;c");
    let top = app.view("top --format json").json();
    assert_eq!(rows(&top), [("b", 60, 60), ("c", 40, 40), ("main", 0, 100), ("a", 0, 60)]);
    app.view("top --format csv").shows("name,self,total,image b,60,60,/lib/app.so");
}

#[test]
fn each_unmapped_address_is_a_frame() {
    let mut app = Fixture::new();
    app.samples(30, "main;a;?").samples(20, "main;?;b").samples(50, "main;c");
    let expected = counts([("main;a;[unknown]", 30), ("main;[unknown];b", 20), ("main;c", 50)]);
    assert_eq!(app.view("folded").warns("30.0% of samples have no name").folded(), expected);
    assert_eq!(app.view("top --format json").json()["samples"], 100);
}

#[test]
fn events_are_never_added_together() {
    let mut app = Fixture::new();
    app.samples(100, "a").log.event("stalls");
    app.samples(10, "a");
    for view in [
        "callgraph",
        "top",
        "top --by event",
        "top --by cpu",
        "top --by process",
        "folded",
        "flamegraph",
    ] {
        let text = app.view(view).shows("100").out;
        assert!(
            !text.contains("110 sa") && !text.split_whitespace().any(|word| word == "110"),
            "{text}"
        );
    }
    app.view("top").warns("showing cycles; --event chooses among the others: stalls");
    app.view("info").shows("cycles: 100 samples").shows("stalls: 10 samples");
    assert_eq!(app.view("folded --event stalls").quiet().folded(), counts([("a", 10)]));
    app.view("folded --event misses").fails(1, "the events are: cycles, stalls");
}

#[test]
fn the_counters_of_one_event_on_several_cpus_are_one_event() {
    let mut app = Fixture::new();
    for cpu in 0..4 {
        let pmc = PmcId::new(Version::MAJOR_10, Some(cpu), Mode::SystemSampling, 7, 1);
        app.log.add(Body::Allocate(Allocate::new(
            pmc,
            EventCode(0x6a),
            PmcFlags(0x280),
            1000,
            None,
        )));
        app.log.pmc(pmc.0).cpu(cpu as u16);
        app.samples(cpu as usize % 2 * 5, "a");
    }
    app.view("info").shows("samples on 2 of 4 CPUs; none on 0, 2");
    let top = app.view("top --format json --event-name 0x6a=stalls --event stalls").quiet().json();
    assert_eq!((&top["event"], &top["samples"]), (&json!("stalls"), &json!(10)));
}

#[test]
fn a_counter_without_an_allocation_gets_a_stable_name() {
    let mut app = Fixture::new();
    app.log.pmc(0x10_0703);
    app.samples(3, "a").log.pmc(0x20_0703);
    assert_eq!(
        rows(&app.samples(4, "a").view("top --by event --format json").json()),
        [("pmc-0x703", 7, 7)]
    );
}

#[test]
fn every_machine_gives_the_same_stacks() {
    let app = Fixture::new();
    let stack = ["c", "b", "main"].map(|name| 0x4000_0000 + app.library.start(name) + 4);
    for (version, order, width, cpu) in [
        (Version::MAJOR_10, ByteOrder::Little, Width::Bits64, 0x98),
        (Version::MAJOR_9, ByteOrder::Little, Width::Bits32, 0x98),
        (Version::MAJOR_10, ByteOrder::Little, Width::Bits64, 0x602),
        (Version::MAJOR_10, ByteOrder::Big, Width::Bits64, 0x390),
        (Version::MAJOR_3, ByteOrder::Big, Width::Bits32, 0x300),
    ] {
        let mut log = LogBuilder::default();
        (log.format, log.bytes) = (Format::new(version, order, width).unwrap(), Vec::new());
        log.add(Body::Initialize(Initialize::new(version, CpuType(cpu), 0, 0, 0, b"")))
            .event("cycles");
        log.map(0x4000_0000 + app.library.mapped_at(12), "/lib/app.so")
            .samples(10, &stack)
            .save(&app.scratch);
        // The file has to be of the log's machine, so only its number is changed.
        let machine: u16 = [(0x98, 62), (0x602, 183), (0x390, 21), (0x300, 20)]
            .iter()
            .find(|m| m.0 == cpu)
            .unwrap()
            .1;
        let mut file = app.scratch.read("root/lib/app.so");
        file[18..20].copy_from_slice(
            &if width == Width::Bits32 && cpu == 0x98 { 3 } else { machine }.to_le_bytes(),
        );
        app.scratch.write("root/lib/app.so", file);
        let stacks =
            app.scratch.run("pmc-view folded log --sysroot root --page-size 4096").folded();
        assert_eq!(stacks, counts([("main;b;c", 10)]), "{:?}", log.format);
    }
}

#[test]
fn unknown_numbers_draw_one_warning_each() {
    let mut app = Fixture::new();
    app.samples(10, "a");
    let whole = app.log.bytes.clone();
    let one_warning = |app: &Fixture, arguments: &str, text: &str| {
        let outcome = app.view(arguments).warns(text);
        assert_eq!((outcome.err.lines().count(), outcome.folded()), (1, counts([("a", 10)])));
    };
    app.log.bytes[19] = 0x7f;
    app.view("folded").fails(1, "hwpmc version 127.0 (0x7f000000) is not supported");

    app.log.bytes = whole.clone();
    app.log.bytes[20..24].copy_from_slice(&0x7777u32.to_le_bytes());
    one_warning(&app, "folded", "unknown CPU type 0x7777");

    app.log.bytes = whole.clone();
    app.log.add(Body::Unknown(99, b"abcd")).add(Body::Unknown(99, b""));
    one_warning(&app, "folded", "2 record(s) of unknown type, the first of type 99");

    app.log.bytes = whole;
    app.log
        .add(Body::Allocate(Allocate::new(PmcId(5), EventCode(0xbeef), PmcFlags(0), 1, None)))
        .pmc(5);
    one_warning(app.samples(10, "a"), "folded --event 0xbeef", "does not name the event 0xbeef");
}

#[test]
fn time_stamps_are_unsigned() {
    let mut app = Fixture::new();
    app.log.at(0x8000_0000_0000_0001);
    app.samples(1, "a").view("dump").shows("9223372036854775809 CALLCHAIN");
    app.view("dump --format json").shows(r#""time":9223372036854775809"#);
}

#[test]
fn stacks_at_the_limit_are_reported() {
    let mut app = Fixture::new();
    app.samples(7, &["a"; 8].join(";")).samples(3, "main;c");
    app.view("info")
        .shows("70.0% (7) at the greatest depth, 8 frames 70.0% (7) are cut at the kernel's limit");
    app.samples(1, &["a"; 9].join(";")).view("folded").quiet();
}

#[test]
fn a_log_without_samples_says_so() {
    let app = Fixture::new();
    for view in ["callgraph", "top", "folded"] {
        assert_eq!(app.view(view).warns("the log has no samples").out, "");
    }
    app.view("info").shows("The log has no samples.");
    app.view("flamegraph").shows("No samples</text> </svg>");
    assert_eq!(app.view("top --format json").json()["samples"], 0);
}

#[test]
fn ibs_payloads_are_no_frames_and_an_invalid_address_gets_no_name() {
    let mut app = Fixture::new();
    let [a, b, c, main] = ["a", "b", "c", "main"].map(|name| BIAS + app.library.start(name) + 1);
    let pmc = PmcId::new(Version::MAJOR_10, None, Mode::ProcessSampling, 0x0f, 0);
    for rip_invalid in [0, 1 << 38] {
        // An op's seven registers, several of which look like code, then the two addresses.
        let words = [0x0201_0703, c, a, rip_invalid, c, c, c, c, b, main];
        let mut chain = CallChain::new(PID, 1, pmc, 0, true, &words);
        chain.cpu_flags |= 2;
        app.log.add(Body::CallChain(chain));
    }
    assert_eq!(app.view("folded").folded(), counts([("main;a", 1), ("main;[unknown]", 1)]));
}

#[test]
fn a_missing_image_keeps_its_samples() {
    let scratch = scratch();
    LogBuilder::default()
        .page_shift(12)
        .map(0x50_0000, "/lib/gone.so")
        .samples(4, &[0x50_0120, 0x50_0a00])
        .save(&scratch);
    assert_eq!(folded(&scratch), counts([("gone.so+0xa00;gone.so+0x120", 4)]));
    let info = scratch.run("mkdir root; pmc-view info log --sysroot root");
    info.shows("4 missing* /lib/gone.so not found: root/lib/gone.so give the build that ran with --sysroot DIR");
    scratch.run("pmc-view top log --sysroot root --strict").fails(1, "/lib/gone.so is missing");
}

#[test]
fn any_number_of_threads_gives_the_same_bytes() {
    let mut app = Fixture::new();
    for round in 0..40_000 {
        app.log.cpu(round % 7);
        app.samples(2, ["main;a;b", "main;c", "main;a;?", "b;c"][usize::from(round % 4)]);
    }
    for view in ["folded", "callgraph", "top --by cpu", "flamegraph", "info"] {
        let [one, many] =
            [1, 5].map(|threads| app.view(&format!("{view} --threads {threads}")).ok().out);
        assert!(one == many && !one.is_empty(), "{view}");
    }
    assert_eq!(app.view("folded").folded().values().sum::<u64>(), 80_000);
}
