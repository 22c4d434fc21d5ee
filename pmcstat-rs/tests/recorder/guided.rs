//! A recording guides Go's compiler.

use crate::scratch;

#[test]
#[ignore = "needs root, and the Go of .ci/install"]
fn go_inlines_the_call_that_a_recording_shows_to_be_hot() {
    let scratch = scratch();
    let build =
        "GOCACHE=$REPO/target/go-cache $REPO/target/tools/go/bin/go build -o app -gcflags=-m";
    let inlined = "inlining call to (*slow).add";
    let plain = scratch.sh(&format!("{build} $REPO/tests/programs/guided.go 2>&1"));
    assert!(!plain.contains(inlined), "{plain}");
    scratch.sh("pmcstat-rs -q -O log ./app; pmc-view export --to pprof log -o default.pgo");
    scratch.run(&format!("{build} -pgo default.pgo $REPO/tests/programs/guided.go")).warns(inlined);
}
