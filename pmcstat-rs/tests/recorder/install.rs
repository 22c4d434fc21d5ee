//! `Makefile.bsd`.

#[test]
#[ignore = "needs bmake"]
fn bsd_make_builds_installs_and_deinstalls() {
    let scratch = crate::scratch();
    let make = "bmake -C $REPO -f Makefile.bsd PROFILE=dev PREFIX=/opt/pmc DESTDIR=$PWD/stage";
    scratch.run(&format!("{make} -n test")).shows("cargo test");
    scratch.sh(&format!("{make} build install"));
    let log = "$REPO/tests/logs/freebsd-12.1/split.pmclog";
    scratch.run(&format!("stage/opt/pmc/bin/pmc-view top {log}")).shows("2709 samples");
    scratch.run(&format!("stage/opt/pmc/bin/pmcstat-rs -R {log} -G -")).shows("2709 samples");
    scratch.sh(&format!("{make} deinstall"));
    assert_eq!(scratch.sh("find stage -type f"), "");
}
