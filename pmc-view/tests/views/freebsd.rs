//! What is particular to FreeBSD's logs: numbered events, lost samples and arm64's kernel stacks.

use pmclog_format::extension::{Extension, Loss, LossCause};
use pmclog_format::*;
use testkit::{
    LogBuilder, Scratch, assert_shares, counts, in_repository, in_shared, read_text, share,
};

use crate::{BIAS, Fixture, own_samples, scratch};

#[test]
fn the_logs_that_were_recorded_on_freebsd_15_give_their_true_shares() {
    let mut checked = 0;
    for machine in ["amd64", "arm64", "arm64-16k"] {
        let folder = in_repository("tests/logs/freebsd-15").join(machine);
        for log in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let Some(stem) = log.to_str().unwrap().strip_suffix(".pmclog.xz") else { continue };
            let answer = read_text(format!("{stem}.txt").as_ref());
            let (options, shares) = answer.split_once('\n').unwrap();
            let shares = shares.lines().map(|line| line.split_once(' ').unwrap());
            let shares = Vec::from_iter(shares.map(|(share, text)| (text, share.parse().unwrap())));
            let input = format!("{} --sysroot .", log.display());
            assert_shares(
                &scratch().run(&format!("pmc-view folded {input} {options}")).folded(),
                &shares,
            );
            let info = scratch().run(&format!("pmc-view info {input} --format json")).json();
            assert!(info["closed"] == true && info["seconds"].as_f64() > Some(1.0), "{info}");
            checked += 1;
        }
    }
    assert_eq!(checked, 30);
}

/// A stock log of one sample of the event at `index` of its processor's table.
fn numbered(scratch: &Scratch, cpu_id: &str, index: u32) {
    let (mut log, version) = (LogBuilder::default(), Version::MAJOR_10);
    let pmc = PmcId::new(version, None, Mode::ProcessSampling, 7, 0);
    log.bytes.clear();
    log.add(Body::Initialize(Initialize::new(
        version,
        CpuType::GENERIC,
        1000,
        1,
        0,
        cpu_id.as_bytes(),
    )));
    log.add(Body::Allocate(Allocate::new(
        pmc,
        EventCode(index),
        PmcFlags::TABLE_EVENT,
        1000,
        None,
    )));
    log.pmc(pmc.0).samples(1, &[0x1000]).save(scratch);
}

#[test]
fn numbered_events_are_named_from_tables_and_an_archive_keeps_their_names() {
    let (scratch, tables) = (scratch(), "root/usr/src/lib/libpmc/pmu-events");
    let write = |name: &str, text: &str| scratch.write(&format!("{tables}/arch/x86/{name}"), text);
    write(
        "mapfile.csv",
        "\u{feff}Family-model,Version,Filename,EventType\r\nGenuineIntel-6-4,v1,other,core\r\n\
         GenuineIntel-6-4[CD],v1,atom,core\r\nAuthenticAMD-25-[[:xdigit:]]+,v1,amdzen4,core\r\n",
    );
    write("atom/Z.json", r#"[{"EventName": "FIRST"}, {"MetricName": "takes a place"}]"#);
    write("atom/a.json", r#"[{"EventName": "THIRD.ANY"}]"#);
    write("amdzen3/core.json", r#"[{"EventName": "same"}, {"EventName": "older"}]"#);
    write("amdzen4/core.json", r#"[{"EventName": "same"}, {"EventName": "newer"}]"#);
    let name = |input: &str| {
        scratch.run(&format!("pmc-view info {input} --format json")).json()["events"][0]["name"]
            .clone()
    };
    for (cpu_id, index, expected) in [
        ("GenuineIntel-6-4D-8", 3, "0x3 (GenuineIntel-6-4D-8)"),
        ("AuthenticAMD-25-11-1", 0, "same"),
        ("AuthenticAMD-25-11-1", 1, "0x1 (older or newer?)"),
        ("GenuineIntel-6-4D-8", 2, "third.any"),
    ] {
        numbered(&scratch, cpu_id, index);
        assert_eq!(name("log --sysroot root"), expected);
        assert_eq!(name(&format!("log --event-tables {tables}")), expected);
    }
    scratch.sh("pmc-view archive log --sysroot root -o packed.tar.gz; rm -r root");
    assert_eq!(name("packed.tar.gz"), "third.any");
    scratch.run("pmc-view info log --event-tables .").fails(2, "lib/libpmc/pmu-events");
}

#[test]
fn samples_that_waited_for_a_user_stack_are_a_row_of_their_own() {
    let (mut app, mut loss) = (Fixture::new(), Loss::default());
    (loss.cause, loss.count) = (LossCause::UserStackLate, 30);
    app.samples(10, "main;a").log.at(5000).extension(&Extension::Loss(loss));
    assert_eq!(app.view("folded").folded(), counts([("[lost]", 30), ("main;a", 10)]));
    let by_cpu = own_samples(&app.view("top --by cpu --format json").json());
    assert_eq!(by_cpu, counts([("0", 10), ("[lost]", 30)]));
    for choice in ["--time ..2", "--pid 700"] {
        assert_eq!(app.view(&format!("folded {choice}")).folded(), counts([("main;a", 10)]));
        app.view(&format!("filter {choice} -o small.pmclog")).ok();
        let small =
            app.scratch.run("pmc-view folded small.pmclog --sysroot root").warns("30 records lost");
        assert_eq!(small.folded(), counts([("main;a", 10)]));
    }
}

#[test]
fn an_arm64_kernel_s_callers_are_calls_and_what_lies_above_a_trap_is_stale() {
    const HIGH: u64 = 0xffff_0000_0000_0000;
    let (scratch, mut log) = (scratch(), LogBuilder::default());
    let mut capture = extension::Capture::default();
    (capture.system, capture.machine, capture.all_mappings) =
        ("FreeBSD".into(), "arm64".into(), true);
    log.extension(&Extension::Capture(capture));
    for (id, pid, start, names) in [
        (1, KERNEL_PID, HIGH, &["before", "calls_at_once", "leaf", "handle_el1h_sync"][..]),
        (2, testkit::PID, BIAS, &["main"]),
    ] {
        let (mut info, mut mapping, mut symbols) = (
            extension::ImageInfo::default(),
            extension::Mapping::default(),
            extension::Symbols::default(),
        );
        (info.id, info.path, symbols.image) = (id, format!("/image{id}").into(), id);
        (mapping.pid, mapping.image, mapping.start) = (pid, id, start);
        (mapping.length, mapping.elf_address) = (4096, Some(0));
        for (index, name) in names.iter().enumerate() {
            let mut symbol = extension::Symbol::default();
            (symbol.address, symbol.size, symbol.name) = (16 * index as u64, 16, (*name).into());
            symbols.symbols.push(symbol);
        }
        log.extension(&Extension::Image(info)).extension(&Extension::Mapping(mapping));
        log.extension(&Extension::Symbols(symbols));
    }
    log.samples(1, &[HIGH + 32, HIGH + 16]).samples(2, &[HIGH + 32, HIGH + 52, HIGH + 4]);
    log.samples(3, &[HIGH + 32, HIGH + 52, HIGH + 4, BIAS]).save(&scratch);
    let expected = [
        ("calls_at_once;leaf", 1),
        ("[cut];handle_el1h_sync;leaf", 2),
        ("main;[gap];handle_el1h_sync;leaf", 3),
    ];
    assert_eq!(scratch.run("pmc-view folded log").folded(), counts(expected));
}

#[test]
#[ignore = "needs ../shared"]
fn the_logs_of_freebsd_14_and_15_have_no_false_root_cut_or_share() {
    let view = |arguments: &str, log: &str| {
        let log = in_shared(&format!("logs/freebsd-{log}.pmclog"));
        scratch().run(&format!("pmc-view {arguments} {} --sysroot .", log.display()))
    };
    let stacks = view("folded", "14/amd64-split").folded();
    assert_eq!(share(&stacks, &["[unknown]", "_start"]), 0.0);
    for log in ["14/amd64-stock-app", "15/amd64-stock-app", "14/arm64-16k-stock-running"] {
        assert_eq!(share(&view("folded", log).folded(), &["[cut]"]), 0.0, "{log}");
    }
    let stacks = view("folded --kernel", "15/amd64-longcall-U").folded();
    assert_eq!(stacks["[lost]"], 6218);
}
