//! Kernels and their modules.

use pmclog_format::extension::{Capture, Extension, ImageInfo, ImageKind, Mapping};
use testkit::{LogBuilder, counts, in_repository};

use crate::{BIAS, Fixture, folded, scratch};

const HIGH: u64 = 0xffff_ffff_8200_0000;
const SOURCE: &str = "void trap(void) {} void tcp_input(void) { trap(); }";

#[test]
fn a_relocatable_kernel_is_anchored_at_its_first_segment() {
    let scratch = scratch();
    scratch.write("layout.ld", "SECTIONS { . = 0x100000 + SIZEOF_HEADERS; }");
    let kernel = scratch.link(
        "root/boot/kernel/kernel",
        "-shared -T layout.ld -Wl,-z,max-page-size=0x10000",
        SOURCE,
    );
    let at = |name| 0xc000_0000_0200_0000 + kernel.start(name) - 0x10_0000 + 1;
    let mut log = LogBuilder::default();
    log.page_shift(12)
        .map_kernel(0xc000_0000_0200_0000, "/boot/kernel/kernel")
        .samples(3, &[at("trap"), at("tcp_input")]);
    log.save(&scratch);
    assert_eq!(folded(&scratch), counts([("tcp_input;trap", 3)]));
}

#[test]
fn a_missing_module_does_not_get_its_neighbour_s_names() {
    let scratch = scratch();
    let module =
        scratch.link("root/boot/modules/first.ko", "-shared -Wl,-z,max-page-size=0x1000", SOURCE);
    let mut log = LogBuilder::default();
    log.map_kernel(HIGH, "first.ko").map_kernel(HIGH + 0x8000, "second.ko");
    log.samples(1, &[HIGH + module.start("trap")])
        .samples(2, &[HIGH + 0x8000 + module.start("trap")])
        .save(&scratch);
    let expected = counts([("trap", 1), (&*format!("second.ko+{:#x}", module.start("trap")), 2)]);
    assert_eq!(folded(&scratch), expected);
    scratch.sh("mv root/boot/modules elsewhere");
    assert_eq!(
        scratch.run("pmc-view folded log --sysroot root --kernel-dir elsewhere").folded(),
        expected
    );
}

#[test]
fn a_chain_goes_on_from_the_kernel_into_its_process() {
    let mut app = Fixture::new();
    let kernel =
        app.scratch.link("root/boot/kernel/kernel", "-shared -Wl,-z,max-page-size=0x1000", SOURCE);
    // The first user address is where the thread was stopped, and so is not stepped back from.
    let stack = [
        HIGH + kernel.start("trap"),
        BIAS + app.library.start("b"),
        BIAS + app.library.start("a") + 1,
    ];
    app.log.map_kernel(HIGH, "kernel").samples(1, &stack);
    assert_eq!(app.view("folded").folded(), counts([("a;b;trap", 1)]));
    let svg = app.view("flamegraph").out;
    let is_blue = |name: &str| {
        let fill =
            svg.split(&format!("<title>{name} (")).nth(1).unwrap().split("rgb(").nth(1).unwrap();
        fill.split(',').next().unwrap().parse::<u8>().unwrap() < 150
    };
    assert!(is_blue("trap") && !is_blue("a"));
}

#[test]
fn a_module_s_relocated_dwarf_gives_lines() {
    let logs = "$REPO/tests/logs/freebsd-12.1";
    let source =
        std::fs::read_to_string(in_repository("tests/logs/freebsd-12.1/src/burn.c")).unwrap();
    let top = scratch().run(&format!("pmc-view top {logs}/system-kldload.pmclog --sysroot {logs}/sysroot --by line --format json")).json();
    let row =
        top["rows"].as_array().unwrap().iter().find(|row| row["function"] == "burn_heavy").unwrap();
    let (file, line) = row["name"].as_str().unwrap().rsplit_once(':').unwrap();
    let (line, start) = (
        line.parse::<usize>().unwrap(),
        source.lines().position(|line| line.contains("void burn_heavy")).unwrap(),
    );
    assert!(file.ends_with("burn.c") && (start..start + 5).contains(&line), "{row}");
}

#[test]
fn another_kernel_at_the_logged_path_is_noticed() {
    let scratch = scratch();
    let source: String =
        (0..40).map(|n| format!("int f{n}(int x) {{ return f{n}(x) * {n}; }}")).collect();
    let other =
        scratch.link("root/boot/kernel/kernel", "-shared -Wl,-z,max-page-size=0x1000", &source);
    let mut log = LogBuilder::default();
    log.map_kernel(HIGH, "/boot/kernel/kernel");
    for n in 0..40 {
        log.samples(1, &[HIGH + other.start("f1"), HIGH + other.start(&format!("f{n}")) + 1])
            .samples(1, &[HIGH + 0x10_0000]);
    }
    log.save(&scratch);
    let outcome = scratch
        .run("pmc-view folded log --sysroot root")
        .warns("another build, so its names are not used");
    assert!(
        outcome
            .out
            .lines()
            .all(|line| line.starts_with("kernel+0x") || line.starts_with("[unknown]")),
        "{outcome:?}"
    );
}

#[test]
fn a_linux_log_never_gets_the_host_s_kernel_names() {
    let (scratch, mut log) = (scratch(), LogBuilder::default());
    let (mut capture, mut image, mut mapping) =
        (Capture::default(), ImageInfo::default(), Mapping::default());
    (capture.system, capture.all_mappings) = ("Linux".into(), true);
    (image.kind, image.path, image.build_id) = (ImageKind::Kernel, b"[kernel]".into(), vec![7; 20]);
    (mapping.pid, mapping.start, mapping.length, mapping.elf_address) =
        (-1, 0xffff_ffff_8100_0000, 1 << 24, Some(0));
    for extension in
        [Extension::Capture(capture), Extension::Image(image), Extension::Mapping(mapping)]
    {
        extension.encode(0, log.format, &mut log.bytes).unwrap();
    }
    log.samples(1, &[0xffff_ffff_8120_0000]).save(&scratch);
    assert_eq!(
        scratch.run("pmc-view folded log").warns("--kernel-dir").out,
        "[kernel]+0x200000 1\n"
    );
}
