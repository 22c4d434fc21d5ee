//! What `diff` makes of real recordings.

use crate::with_programs;

#[test]
#[ignore = "needs root"]
fn how_a_recording_ends_decides_between_amounts_and_shares() {
    let scratch = with_programs("split");
    scratch.sh(
        "pmcstat-rs -l 100 -O old ./split 250; pmcstat-rs -l 100 --freq 999 -O new ./split 1000
        ./split 9999999 & trap 'kill $!' EXIT; pmcstat-rs -t $! -l 0.3 -O part",
    );
    scratch.run("pmc-view diff old new --fail-above 50").fails(3, " grew: ");
    scratch.run("pmc-view diff part part").shows("Shares of each side's own total");
}
