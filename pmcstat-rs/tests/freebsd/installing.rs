//! FreeBSD's own make and mandoc take what the project gives them.

use crate::scratch;

#[test]
#[ignore = "needs root"]
fn make_installs_working_programs_manuals_and_a_service_and_removes_them() {
    let scratch = scratch();
    let make = "make -C $REPO -f Makefile.bsd DESTDIR=$PWD/stage CARGO_TARGET_DIR=$PWD/built";
    scratch.sh(&format!(
        "mkdir -p built/release; cp $(command -v pmcstat-rs) $(command -v pmc-view) built/release
         {make} install"
    ));
    let installed = "stage/usr/local";
    scratch.run(&format!("{installed}/bin/pmcstat-rs -O log ./work split 200")).warns("hot");
    scratch.run(&format!("{installed}/bin/pmc-view top log")).shows("hot");
    for page in ["man1/pmc-view.1", "man5/pmclog.5", "man8/pmcstat-rs.8"] {
        let page = format!("{installed}/share/man/{page}");
        assert_eq!(scratch.run(&format!("mandoc -Tlint -Wwarning {page}")).quiet().out, "");
        scratch.run(&format!("mandoc -Tmarkdown {page}")).shows("# DESCRIPTION");
    }
    scratch.sh(&format!(
        r#"{make} install DESTDIR= PREFIX=$PWD/own
        export pmcstat_rs_enable=YES pmcstat_rs_folder=$PWD/f
        until_there() {{ until [ $(ls f 2> /dev/null | grep -c pmclog) -ge $1 ]; do sleep 0.2; done; }}
        service=own/etc/rc.d/pmcstat_rs; $service start; trap '$service stop' EXIT
        until_there 1; ./work split 1000; $service reload; until_there 2; $service status"#
    ));
    scratch.run("pmc-view top f --strict --comm work").shows("hot");
    scratch.sh(&format!("{make} deinstall"));
    assert_eq!(scratch.sh(&format!("ls {installed}/bin; ls {installed}/share/man/man8")), "");
}
