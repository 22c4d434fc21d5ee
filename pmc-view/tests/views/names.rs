//! A right name or none, in programs and libraries.

use pmclog_format::{Body, CpuType, Exec, ExecAddresses, PmcId, Version};
use testkit::{Counts, LogBuilder, counts};

use crate::{BIAS, Fixture, folded, scratch};

const THREE: &str = "int first(int x) { return x + 1; } int second(int x) { return x * x; } int third(int x) { return -x; }";

fn names_on_first_and_last_bytes(linker: &str) {
    let scratch = scratch();
    let separate = if linker.contains("gold") {
        ["", "-Wl,--rosegment"]
    } else {
        ["-Wl,-z,noseparate-code", "-Wl,-z,separate-code"]
    };
    for (kind, bias) in [("-shared", BIAS), ("-pie -e first", BIAS), ("-no-pie -e first", 0)] {
        for (size, layout) in [0x1000, 0x4000, 0x1_0000, 0x20_0000]
            .into_iter()
            .flat_map(|size| separate.map(|l| (size, l)))
        {
            let flags = format!("{linker} {kind} {layout} -Wl,-z,max-page-size={size}");
            let (file, mut log) = (scratch.link("root/app", &flags, THREE), LogBuilder::default());
            log.page_shift(12).map(bias + file.mapped_at(12), "/app").pid(2).exec("/app", bias);
            for (pid, name) in [testkit::PID, 2]
                .into_iter()
                .flat_map(|pid| ["first", "second", "third"].map(|name| (pid, name)))
            {
                log.pid(pid)
                    .samples(1, &[bias + file.start(name)])
                    .samples(1, &[bias + file.range(name).end - 1]);
            }
            log.save(&scratch);
            assert_eq!(
                folded(&scratch),
                counts([("first", 4), ("second", 4), ("third", 4)]),
                "{flags}"
            );
        }
    }
}

#[test]
fn every_layout_of_the_default_linker_gives_the_same_names() {
    names_on_first_and_last_bytes("");
}

#[test]
#[ignore = "needs gold and lld"]
fn every_layout_of_gold_and_lld_gives_the_same_names() {
    ["-fuse-ld=gold", "-fuse-ld=lld"].into_iter().for_each(names_on_first_and_last_bytes);
}

#[test]
fn both_executable_segments_of_a_library_are_named() {
    let source = r#"void near(void) {} __attribute__((section(".far"))) void far(void) {}"#;
    let mut app = Fixture::of("-Wl,--section-start=.far=0x800000", source);
    assert!(app.library.code_segments.len() >= 2);
    app.samples(1, "near").samples(1, "far").log.map(BIAS + 0x80_0000, "/lib/app.so");
    assert_eq!(
        app.samples(1, "near").samples(1, "far").view("folded").folded(),
        counts([("near", 2), ("far", 2)])
    );
}

#[test]
fn padding_belongs_to_no_function() {
    let mut app = Fixture::of("-O1 -falign-functions=64", THREE);
    let end = app.library.range("first").end;
    app.log.samples(1, &[BIAS + end]);
    assert_eq!(app.view("folded").folded(), counts([(&*format!("app.so+{end:#x}"), 1)]));
}

#[test]
fn a_return_address_after_the_last_call_is_still_the_caller_s() {
    let source =
        "__attribute__((noreturn)) void die(void); void doomed(void) { die(); } void next(void) {}";
    let mut app = Fixture::of("-Os -falign-functions=1", source);
    let end = app.library.range("doomed").end;
    assert_eq!(end, app.library.start("next"));
    app.log.samples(1, &[BIAS + end, BIAS + end]);
    assert_eq!(app.view("folded").folded(), counts([("[cut];doomed;[gap];next", 1)]));
}

/// Links `a.so` and `b.so` with one function each at the same address, and returns that and their start.
fn twins(scratch: &testkit::Scratch) -> (u64, u64) {
    let [a, b] = ["a", "b"].map(|name| {
        scratch.link(&format!("root/{name}.so"), "-shared", &format!("void in_{name}(void) {{}}"))
    });
    assert_eq!(a.start("in_a"), b.start("in_b"));
    (BIAS + a.start("in_a"), BIAS + a.mapped_at(12))
}

#[test]
fn an_exec_replaces_the_program() {
    let scratch = scratch();
    let (pc, _) = twins(&scratch);
    LogBuilder::default()
        .exec("/a.so", BIAS)
        .samples(10, &[pc])
        .exec("/b.so", BIAS)
        .samples(10, &[pc])
        .save(&scratch);
    assert_eq!(folded(&scratch), counts([("in_a", 10), ("in_b", 10)]));
}

#[test]
fn libraries_at_one_address_keep_their_own_samples_in_any_file_order() {
    let scratch = scratch();
    let ((pc, start), mut log) = (twins(&scratch), LogBuilder::default());
    log.page_shift(12).at(2000).map(start, "/a.so").at(5000).map(start, "/b.so");
    log.cpu(1).at(6000).samples(3, &[pc]).add(Body::CloseLog);
    log.cpu(0)
        .at(3000)
        .samples(7, &[pc])
        .at(4000)
        .unmap(BIAS, BIAS + 0x10_0000)
        .samples(1, &[pc])
        .save(&scratch);
    assert_eq!(folded(&scratch), counts([("in_a", 7), ("in_b", 3), ("[unknown]", 1)]));
}

#[test]
fn a_child_outlives_its_parent_and_a_reused_pid_starts_afresh() {
    let scratch = scratch();
    let ((pc, _), mut log) = (twins(&scratch), LogBuilder::default());
    log.pid(10)
        .tid(100)
        .exec("/a.so", BIAS)
        .name_thread("parent")
        .samples(1, &[pc])
        .fork(11)
        .exit();
    log.pid(11).tid(101).name_thread("child").samples(2, &[pc]).exit();
    log.pid(12)
        .tid(102)
        .exec("/b.so", BIAS)
        .fork(10)
        .pid(10)
        .tid(100)
        .samples(4, &[pc])
        .save(&scratch);
    assert_eq!(folded(&scratch), counts([("in_a", 3), ("in_b", 4)]));
    let table = scratch.run("pmc-view top log --sysroot root --by thread --format csv");
    table.shows("b.so,4,4,10,100 child,2,2,11,101 parent,1,1,10,100");
}

#[test]
fn stripped_code_groups_by_unwind_ranges_and_symbols_win() {
    let source =
        "static int hidden(int x) { return x * x + 3; } int shown(int x) { return hidden(x); }";
    let mut app = Fixture::of("-fasynchronous-unwind-tables", source);
    app.scratch.sh("strip root/lib/app.so");
    let hidden = app.library.range("hidden");
    hidden.clone().for_each(|address| _ = app.log.samples(1, &[BIAS + address]));
    let range = format!("app.so+{:#x}", hidden.start);
    let outcome = app.samples(1, "shown").view("folded").warns("(stripped): set DEBUGINFOD_URLS");
    assert_eq!(outcome.folded(), counts([(&*range, hidden.end - hidden.start), ("shown", 1)]));
}

#[test]
fn names_are_readable_and_each_is_one_frame() {
    let symbols = [
        "f",
        "d",
        "_ZN4core3fmt5write17h0123456789abcdefE",
        "_RNvNtCs1234_7mycrate3net4send",
        "_ZN3net4sendEi",
        "odd",
    ];
    let source: String = symbols.iter().map(|symbol| format!("void {symbol}(void) {{}}")).collect();
    let mut app = Fixture::of("", &source);
    app.scratch.sh("objcopy --redefine-sym 'odd=x; y z' root/lib/app.so");
    let mut file = app.scratch.read("root/lib/app.so");
    let exported = file.windows(5).position(|bytes| bytes == b"\0odd\0").unwrap();
    file[exported + 1] = 0;
    app.scratch.write("root/lib/app.so", file);
    app.samples(1, &symbols.join(";"));
    assert_eq!(
        app.view("folded").out,
        "f;d;core::fmt::write;mycrate::net::send;net::send(int);x: y z 1\n"
    );
    app.view("folded --no-demangle").shows("_ZN3net4sendEi");
}

#[test]
fn among_aliases_the_public_name_is_chosen() {
    let source = r#"void __sys_read(void) {}
        void read(void) __attribute__((weak, alias("__sys_read"))); void _read(void) __attribute__((alias("__sys_read")));"#;
    assert_eq!(Fixture::of("-w", source).samples(1, "_read").view("folded").out, "read 1\n");
}

#[test]
#[ignore = "needs objdump, lld, and compilers for i386 and arm64"]
fn plt_stubs_have_the_names_that_objdump_gives_them() {
    let scratch = scratch();
    scratch.write("source.c", "void one(void), two(void); void caller(void) { one(); two(); }");
    for (compiler, objdump) in [
        ("gcc", "objdump"),
        ("gcc -fcf-protection -Wl,-z,ibtplt", "objdump"),
        ("gcc -fuse-ld=lld", "objdump"),
        ("gcc -m32", "objdump"),
        ("clang --target=aarch64-linux-gnu -fuse-ld=lld", "llvm-objdump"),
    ] {
        let listing = scratch.sh(&format!("mkdir -p root; {compiler} -shared -fPIC -nostdlib source.c -o root/a.so; {objdump} -d root/a.so"));
        let mut log = LogBuilder::default();
        log.exec("/a.so", 0x1000_0000);
        for line in listing.lines().filter(|line| line.ends_with("@plt>:")) {
            log.samples(
                1,
                &[0x1000_0004 + u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()],
            );
        }
        log.save(&scratch);
        let mut stacks = folded(&scratch);
        stacks.retain(|name, _| name.ends_with("@plt"));
        assert_eq!(stacks, counts([("one@plt", 1), ("two@plt", 1)]), "{compiler}");
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn signed_pointers_thumb_code_and_32_bit_processes_are_named() {
    let scratch = scratch();
    scratch.write("source.c", THREE);
    for (target, cpu, decoration) in
        [("aarch64", 0x602, 0x3a_0000 << 32), ("thumbv7", 0x602, 1), ("i386", 0x98, 0)]
    {
        scratch.sh(&format!("mkdir -p root; clang --target={target}-linux-gnueabi -fuse-ld=lld -shared -fPIC -nostdlib source.c -o root/a.so"));
        let file = testkit::Linked::read(&scratch, "root/a.so");
        let [first, second] = ["first", "second"].map(|name| 0x1000_0000 + (file.start(name) & !1));
        let mut log = LogBuilder::of(Version::MAJOR_10, CpuType(cpu));
        // The caller's last instruction is the call, so its return address lies past its end.
        let after_first = 0x1000_0000 + (file.range("first").end & !(decoration & 1));
        log.exec("/a.so", 0x1000_0000)
            .samples(1, &[first, after_first | decoration])
            .samples(1, &[second])
            .save(&scratch);
        assert_eq!(folded(&scratch), counts([("first;first", 1), ("second", 1)]), "{target}");
    }
}

#[test]
fn generated_code_is_named_from_its_map_file() {
    let mut app = Fixture::new();
    app.log.samples(2, &[0x7000_0010, BIAS + app.library.start("main") + 1]);
    assert_eq!(app.view("folded").folded(), counts([("main;[unknown]", 2)]));
    app.scratch.write("root/tmp/perf-700.map", "70000000 20 JS:*hot file.js\n");
    assert_eq!(app.view("folded").folded(), counts([("main;JS:*hot file.js", 2)]));
}

#[test]
fn a_random_base_that_the_samples_do_not_show_gives_no_name() {
    let scratch = scratch();
    let (file, mut log) = (
        scratch.link("root/app", "-pie -e first", THREE),
        LogBuilder::of(Version::MAJOR_9, CpuType::GENERIC),
    );
    log.add(Body::Exec(Exec::new(
        testkit::PID,
        PmcId::NONE,
        ExecAddresses::Entry(0x8_0020_0000),
        b"/app",
    )));
    log.samples(50, &[0x3456_789a_b000 + file.start("second")]).save(&scratch);
    let stacks: Counts =
        scratch.run("pmc-view folded log --sysroot root").warns("its base is random").folded();
    assert_eq!(stacks, counts([("[unknown]", 50)]));
}

#[test]
fn a_file_for_another_machine_gives_no_name() {
    let mut app = Fixture::new();
    app.samples(1, "a").log.bytes[20..24].copy_from_slice(&0x390u32.to_le_bytes());
    assert!(app.view("folded").warns("the log is from powerpc64").out.starts_with("app.so+0x"));
}

#[test]
fn a_library_mapped_again_inside_its_old_place_moves() {
    let mut app = Fixture::of("", r#"void a(void) {} void b(void) { __asm__(".skip 20000"); }"#);
    let (moved, a) = (crate::BIAS + 0x1000, app.library.start("a"));
    app.log.map(moved + app.library.mapped_at(12), "/lib/app.so").samples(3, &[moved + a]);
    assert_eq!(app.view("folded").folded(), counts([("a", 3)]));
}
