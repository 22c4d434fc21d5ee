//! `maps` and `trace`, against a single-stepped program, libipt and perf.

use testkit::{Scratch, perf_data};

use crate::{BIAS, Fixture, scratch};

const PSB: &[u8; 16] = b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
const FROM_LOG: &str = "--log log --pid $(cat pid)";

#[test]
fn a_stock_log_s_offsets_come_from_the_program_headers() {
    let mut fixture = Fixture::of("-Wl,-z,separate-code,--build-id", "void a(void) {}");
    fixture.log.at(3000).map(0x9_0000_0000, "/lib/absent.so");
    let rows = fixture.view("maps --format json").json()["rows"].take();
    assert_eq!(
        [&rows[0]["start"], &rows[0]["end"], &rows[0]["offset"], &rows[0]["file"]],
        ["0x800401000", "0x800402000", "0x1000", "root/lib/app.so"]
    );
    assert!(rows[0]["build_id"].is_string() && rows[1]["offset"].is_null());
    assert_eq!(
        fixture.view("maps --pid 700 --time 1 --ptxed").quiet().out,
        "--raw root/lib/app.so:0x1000-0x2000:0x800401000\n"
    );
    fixture.view("maps --pid 1").fails(1, "there is: 700 (app.so)");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn calls_deferred_targets_transactions_and_signals_are_followed() {
    let source = r#"__asm__(".text; outer: call inner; call *%rax; jz 1f; 1: syscall; .size outer, .-outer
        inner: xbegin 1f; 1: nop; ret; .size inner, .-inner; handler: ret; .size handler, .-handler; restorer: syscall; .size restorer, 2");"#;
    let fixture = Fixture::of("", &source.replace('\n', ";"));
    let [outer, inner, handler, restorer] =
        ["outer", "inner", "handler", "restorer"].map(|name| BIAS + fixture.library.start(name));
    let ip = |kind: u8, address: u64| [&[0xc0 | kind][..], &address.to_le_bytes()].concat();
    let trace = [
        &PSB[..],
        b"\x02\x23",
        &ip(0x11, outer),
        b"\x99\x21",
        &ip(0x1d, inner),
        &ip(0x1d, inner + 7),
        b"\x01",
        &ip(0x11, handler),
        &ip(0x0d, restorer),
        b"\x01",
        &ip(0x11, inner + 7),
        // The handler's return took the call off the processor's stack, so this is not compressed.
        &ip(0x0d, outer + 5),
        // A return and a branch that is not taken, and only then the target of the call before them.
        b"\x0c",
        &ip(0x0d, inner),
        b"\x01",
    ];
    fixture.scratch.write("trace", trace.concat());
    fixture.save();
    let calls = "jump to outer\n  call inner\n    interrupt handler\n    jump to restorer\n    return to inner\n  return to outer\n  call inner\n  return to outer\n";
    fixture.scratch.write("procstat", format!("PID START END PRT RES PRES REF SHD FLAG TP PATH\r\n 7 {:#x} {:#x} r-x 1 1 1 0 CN--- vn /lib/app.so\r\n", BIAS + 0x1000, BIAS + 0x2000));
    for image in
        ["--log log".into(), "--maps procstat".into(), format!("--elf root/lib/app.so:{BIAS:#x}")]
    {
        assert_eq!(
            fixture
                .scratch
                .run(&format!("pmc-view trace trace --sysroot root {image}"))
                .quiet()
                .out,
            calls,
            "{image}"
        );
    }
    let folded = fixture
        .scratch
        .sh("pmc-view trace trace --sysroot root --log log --folded | pmc-view folded -");
    assert_eq!(folded, "outer 4\nouter;inner 6\nouter;inner;handler 1\nouter;inner;restorer 1\n");
    fixture.scratch.run("pmc-view trace trace").fails(1, "give --log, --maps or --elf");
}

pub fn stepped() -> Scratch {
    let scratch = scratch();
    scratch.sh("$REPO/tests/programs/trace/make 3; test $(wc -l < addresses) -gt 100000");
    scratch
}

#[track_caller]
fn assert_decodes(scratch: &Scratch, arguments: &str) -> testkit::Outcome {
    scratch.run(&format!("pmc-view trace --strict --instructions {arguments} -o listing; cut -d' ' -f1 listing | cmp - addresses")).ok()
}

#[test]
#[ignore = "needs root and libipt"]
fn the_decode_equals_the_true_sequence_also_from_an_archive() {
    let scratch = stepped();
    let stacks = |trace| {
        scratch.run(&format!("{trace} > all; pmc-view trace all --folded {FROM_LOG}")).folded()
    };
    let doubled =
        stacks("cat trace").into_iter().map(|(stack, count)| (stack, 2 * count)).collect();
    assert_eq!(stacks("cat trace trace"), doubled, "an exec starts a new stack");
    assert_decodes(&scratch, &format!("trace {FROM_LOG}")).quiet();
    assert_decodes(&scratch, "trace --maps maps --elf vdso:0x$(grep vdso maps | cut -d- -f1)");
    scratch
        .run(&format!("pmc-view trace trace {FROM_LOG}"))
        .shows("call late return to main")
        .shows("call compare");
    let stacks = scratch.run(&format!("pmc-view trace trace {FROM_LOG} --folded")).folded();
    assert_eq!(stacks.values().sum::<u64>().to_string(), scratch.sh("wc -l < addresses").trim());
    assert!(
        stacks.keys().any(|stack| stack.ends_with(&format!(";main{}", ";recurse".repeat(101)))),
        "{stacks:#?}"
    );

    scratch.sh("pmc-view archive log --all -o log.tar.gz; rm log app late.so; mkdir empty");
    let archived = "log.tar.gz --pid $(cat pid) --sysroot empty";
    assert_decodes(&scratch, &format!("trace --log {archived}"));
    scratch.sh(&format!(
        "./oracle list trace $(pmc-view maps {archived} --ptxed --unpack files) | cmp - addresses"
    ));

    scratch.sh("./encode gaps < steps > trace 2> addresses");
    assert_decodes(&scratch, &format!("trace --log {archived}"))
        .warns("the processor lost packets")
        .warns("outside every mapping was skipped");
}

#[test]
#[ignore = "needs root and libipt"]
fn errors_tell_a_wrong_image_from_a_damaged_trace() {
    let scratch = stepped();
    let decode = |arguments: &str| {
        scratch.run(&format!(
            "pmc-view trace --folded {arguments} --elf vdso:0x$(grep vdso maps | cut -d- -f1)"
        ))
    };
    let blames_image = |outcome: testkit::Outcome, what: &str| {
        assert!(!outcome.warns(what).warns("/late.so from offset").err.contains("bad packet"))
    };
    scratch.sh("sed '/late.so/s/r-xp 00001000/r-xp 00000000/' maps > shifted; sed '/late.so/s/r-xp 00001000/r-xp 00100000/' maps > beyond");
    blames_image(decode("trace --maps shifted"), "the code here cannot have produced this packet");
    blames_image(decode("trace --maps beyond"), "this mapping's file is missing or too short");

    let mut damaged = scratch.read("trace");
    let checkpoints: Vec<_> =
        (0..damaged.len()).filter(|&at| damaged[at..].starts_with(PSB)).collect();
    damaged[checkpoints[2] + 16..][..2].copy_from_slice(b"\x02\xff");
    scratch.write("damaged", damaged);
    let outcome = decode("damaged --maps maps")
        .warns(&format!("at trace offset {:#x}", checkpoints[2] + 16))
        .warns("bad packet")
        .shows(";recurse ");
    assert!(!outcome.err.contains("cannot have produced"), "{}", outcome.err);
    decode("damaged --maps maps --strict").fails(1, "could not be decoded whole");

    scratch.sh("cc -O0 -shared -fPIC $REPO/tests/programs/trace/late.c -o late.so");
    blames_image(decode("trace --maps maps"), "the code here cannot have produced this packet");
    blames_image(decode(&format!("trace {FROM_LOG}")), "is another build: it has build id");
}

#[test]
#[ignore = "needs root, libipt and perf"]
fn perf_data_decodes_as_perf_decodes_it() {
    let scratch = stepped();
    let (trace, pid) = (scratch.read("trace"), scratch.sh("cat pid").trim().parse().unwrap());
    let maps = scratch.sh("sed \"s#\\[vdso\\]#$PWD/vdso#\" maps");
    for pieces in [[(None, &trace[..])], [(Some(0), &trace[..])]] {
        scratch.write("perf.data", perf_data(pid, &maps, &pieces));
        scratch
            .sh("perf script -i perf.data --itrace=i1ie -F ip | sed 's/^ */0x/' | cmp - addresses");
        assert_decodes(&scratch, "perf.data");
    }
    // The thread moves to a CPU whose trace comes first in the file.
    scratch.sh("n=$(grep -n ' s ' steps | sed -n '20s/:.*//p'); head -n $n steps | ./encode > early 2>&-; tail -n +$((n + 1)) steps | STAMP=900000 ./encode > late 2>&-");
    scratch.write(
        "perf.data",
        perf_data(
            pid,
            &maps,
            &[(Some(0), &scratch.read("late")), (Some(1), &scratch.read("early"))],
        ),
    );
    assert_decodes(&scratch, "perf.data");
}
