//! Pages that are not the analysing host's, under files that are aligned to more than a page.

use pmclog_format::{Preamble, Records};
use testkit::{Linked, LogBuilder, Scratch, counts};

use crate::{folded, scratch};

const BIAS: u64 = 0x8_0040_0000;

/// The decoys are so large that any wrong anchor lands in one.
const SOURCE: &str = r#"
    void decoy_before(void) { __asm__ volatile(".fill 0x18000, 1, 0"); }
    void hot(void) { __asm__ volatile(".fill 64, 1, 0"); }
    void decoy_after(void) { __asm__ volatile(".fill 0x18000, 1, 0"); }
"#;

/// The text starts 0x100 after a 4 KiB page, 0x2100 after a 16 KiB one, 0x6100 after a 64 KiB one.
const SCRIPT: &str = "
    PHDRS { head PT_LOAD FILEHDR PHDRS FLAGS(4); text PT_LOAD FLAGS(5); data PT_LOAD FLAGS(6); dynamic PT_DYNAMIC; }
    SECTIONS {
        . = BASE + SIZEOF_HEADERS;
        .dynsym : { *(.dynsym) } :head
        . = BASE + 0x216100;
        .text : { *(.text) } :text
        . = BASE + 0x600000;
        .dynamic : { *(.dynamic) } :data :dynamic
        /DISCARD/ : { *(.eh_frame) *(.note*) }
    }
";

const KINDS: [(&str, u64); 3] =
    [("-shared", 0), ("-static-pie -e hot", 0), ("-static -no-pie -e hot", 0x40_0000)];

fn link(scratch: &Scratch, (kind, base): (&str, u64), max_page_size: u64) -> Linked {
    scratch.write("layout.ld", SCRIPT.replace("BASE", &base.to_string()));
    let file = scratch.link(
        "root/app",
        &format!("{kind} -T layout.ld -Wl,--build-id=none,-z,max-page-size={max_page_size}"),
        SOURCE,
    );
    assert_eq!(file.code_segments, [(base + 0x21_6100, max_page_size)]);
    file
}

/// A log from a kernel with pages of `2^real` bytes, whose MAP_IN states the shift `stated`.
fn record(scratch: &Scratch, file: &Linked, real: u8, stated: u8) {
    let (bias, hot) = (if file.is_fixed { 0 } else { BIAS }, file.range("hot"));
    let mut log = LogBuilder::default();
    log.page_shift(stated).map(bias + file.mapped_at(real), "/app");
    log.samples(1, &[bias + hot.start]).samples(1, &[bias + hot.end - 1]).save(scratch);
}

#[test]
fn the_anchor_is_rounded_to_the_recorded_page_and_each_wrong_rule_hits_a_decoy() {
    let scratch = scratch();
    for kind in KINDS {
        for (max_page_size, shift) in
            [(0x4000, 12), (0x4000, 14), (0x20_0000, 12), (0x20_0000, 14), (0x20_0000, 16)]
        {
            let file = link(&scratch, kind, max_page_size);
            record(&scratch, &file, shift, shift);
            assert_eq!(
                folded(&scratch),
                counts([("hot", 2)]),
                "{kind:?} {max_page_size:#x} {shift}"
            );
            assert_eq!(
                scratch.run("pmc-view info log --format json").json()["page_size"],
                1 << shift
            );

            let (host_rule, alignment_rule) =
                ((12, "decoy_after"), (max_page_size.ilog2() as u8, "decoy_before"));
            let wrong_rules: Vec<_> =
                [host_rule, alignment_rule].into_iter().filter(|rule| rule.0 != shift).collect();
            assert!(!wrong_rules.is_empty());
            for (wrong_shift, decoy) in wrong_rules {
                let landing =
                    file.start("hot") - file.mapped_at(shift) + file.mapped_at(wrong_shift);
                assert!(file.range(decoy).contains(&landing));
                // A log that states the wrong rule's rounding makes the product follow that rule.
                record(&scratch, &file, shift, wrong_shift);
                assert!(file.is_fixed || folded(&scratch) == counts([(decoy, 2)]));
            }
        }
    }
}

#[test]
fn without_a_recorded_size_the_option_or_4096_holds() {
    let scratch = scratch();
    let file = link(&scratch, KINDS[0], 0x20_0000);
    record(&scratch, &file, 12, 0);
    assert_eq!(folded(&scratch), counts([("hot", 2)]));
    scratch.run("pmc-view info log --sysroot root").shows("4096 (assumed");
    for shift in [14, 16] {
        record(&scratch, &file, shift, 0);
        let stacks = scratch
            .run(&format!("pmc-view folded log --sysroot root --page-size {}", 1 << shift))
            .folded();
        assert_eq!(stacks, counts([("hot", 2)]));
    }
    record(&scratch, &file, 14, 14);
    assert_eq!(
        scratch.run("pmc-view folded log --sysroot root --page-size 4096").folded(),
        counts([("hot", 2)])
    );
}

#[test]
fn large_pages_are_inferred_and_ambiguous_evidence_gives_no_name() {
    let scratch = scratch();
    let file = link(&scratch, KINDS[0], 0x4000);
    let record = |biases: &[u64]| {
        let mut log = LogBuilder::default();
        for bias in biases {
            log.map(bias + file.mapped_at(14), "/app").samples(1, &[bias + file.start("hot")]);
        }
        log.save(&scratch);
    };
    record(&[0x1000_4000, 0x2000_c000, 0x3001_4000]);
    assert_eq!(folded(&scratch), counts([("hot", 3)]));
    scratch.run("pmc-view info log --sysroot root").shows("16384 (inferred");

    record(&[0x1000_4000]);
    let outcome =
        scratch.run("pmc-view folded log --sysroot root").warns("give --page-size 4096 or 16384");
    assert!(outcome.out.starts_with("app+0x"), "{outcome:?}");
}

#[test]
fn a_log_from_a_real_kernel_with_16_kib_pages_gets_its_names() {
    let arguments = "$REPO/tests/logs/pmcstat-rs/arm64-16k.pmclog --sysroot $REPO/tests/logs/pmcstat-rs/arm64-16k";
    let info = scratch().run(&format!("pmc-view info --format json {arguments}")).json();
    assert!(info["page_size"] == 16384 && info["event"] == "cycles");
    let top = scratch().run(&format!("pmc-view top --format json {arguments}")).json();
    testkit::assert_split(
        &top,
        &[("program_hot", 0.6), ("library_warm", 0.3), ("program_cool", 0.1)],
    );
    assert!(!top.to_string().contains("decoy"));

    // Without the recorder's extensions, only MAP_IN's page shift places the library.
    let (scratch, bytes) = (
        scratch(),
        std::fs::read(testkit::in_repository("tests/logs/pmcstat-rs/arm64-16k.pmclog")).unwrap(),
    );
    let records =
        Records::new(Preamble::detect(&bytes).unwrap().format, &bytes, 0).map(Result::unwrap);
    scratch.write(
        "log",
        records
            .filter(|raw| !raw.is_extension())
            .map(|raw| raw.bytes())
            .collect::<Vec<_>>()
            .concat(),
    );
    let plain = scratch
        .run("pmc-view top log --format json --sysroot $REPO/tests/logs/pmcstat-rs/arm64-16k")
        .json();
    assert_eq!(plain["rows"].as_array().unwrap()[..3], top["rows"].as_array().unwrap()[..3]);
}
