//! `annotate`.

use crate::{Fixture, SPLIT, scratch};

#[test]
fn lines_and_instructions_have_their_samples_with_or_without_sources() {
    let annotate = |rest: &str| scratch().run(&format!("pmc-view annotate {SPLIT} {rest}"));
    annotate("inline_inner --source-map .=$REPO/tests/logs/freebsd-12.1")
        .shows("warm_thirty in split: 783 samples")
        .shows("32.3% split.c:7 (inlined inline_outer > inline_inner) SPIN(1); 32.3% │ 201600: imul $0x21,%rcx");
    annotate("warm_thirty --syntax intel")
        .warns("--source-map FROM=TO")
        .shows("33.3% split.c:23 2015be: mov edx,0x927c0");
    annotate("one_round").shows("<hot_sixty>").shows("2673 in its calls");
    annotate("").fails(2, "and then a function");
    annotate("sixty").fails(1, "there is: hot_sixty");

    let table = annotate("hot_sixty --format json").json();
    assert_eq!(
        table["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["self"].as_u64().unwrap())
            .sum::<u64>(),
        1622
    );
}

#[test]
fn arm64_and_modules_are_disassembled_and_a_bare_log_gives_addresses() {
    let annotate =
        |rest: &str| scratch().run(&format!("cd $REPO/tests/logs; pmc-view annotate {rest}"));
    annotate("pmcstat-rs/arm64-16k.pmclog program_hot --sysroot pmcstat-rs/arm64-16k")
        .shows("100.0% 20e148: subs x8, x8, #0x1 20e14c: b.gt 0x20e148 <+0x8>");
    annotate("freebsd-12.1/system-kldload.pmclog burn_heavy --sysroot freebsd-12.1/sysroot")
        .shows("burn_heavy in burn.ko")
        .shows("imul");
    annotate("pmcstat-rs/linux-v1.pmclog hot --sysroot .")
        .warns("only its sampled addresses")
        .shows("hot in split");
    annotate("pmcstat-rs/linux-v1.tar.gz hot").shows("sub");
}

#[test]
#[ignore = "needs objdump, and a compiler for i386"]
fn instructions_begin_where_objdump_has_them() {
    for flags in ["", "-m32"] {
        let mut fixture = Fixture::of(
            flags,
            "int far(int); int near(int n) { return n % 7; } int main(int n) { return far(n) + near(n * 3); }",
        );
        fixture.samples(1, "main").save();
        let listing = fixture.scratch.sh("pmc-view annotate log main --sysroot root --format csv");
        let ours: Vec<_> =
            listing.lines().skip(1).map(|line| line.split(',').nth(2).unwrap()).collect();
        let theirs = fixture.scratch.sh(r"objdump --no-show-raw-insn --disassemble=main root/lib/app.so | sed -n 's/^ *\([0-9a-f]*\):.*/0x\1/p'");
        assert_eq!(ours, theirs.lines().collect::<Vec<_>>());
        assert!(listing.contains("<far@plt>") && listing.contains("<near@plt>"), "{listing}");
    }
}
