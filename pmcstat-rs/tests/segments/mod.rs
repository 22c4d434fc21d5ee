//! `--rotate` and `--keep`, on Linux and on FreeBSD.

use testkit::{Scratch, assert_shares};

use crate::with_programs;

const SPLIT: [(&str, f64); 3] = [(";hot", 0.6), (";warm", 0.3), (";cool", 0.1)];
/// `until_there N` waits until the folder has so many segments.
const WAIT: &str =
    "until_there() { until [ $(ls f 2> /dev/null | grep -c pmclog) -ge $1 ]; do sleep 0.1; done; }";

fn segments(scratch: &Scratch) -> Vec<String> {
    scratch.sh("ls f/*.pmclog.gz").lines().map(Into::into).collect()
}

fn samples(scratch: &Scratch, input: &str) -> u64 {
    scratch.run(&format!("pmc-view top {input} --format json")).json()["samples"].as_u64().unwrap()
}

#[test]
#[ignore = "needs root"]
fn each_segment_stands_alone_and_together_they_have_every_sample() {
    let scratch = with_programs("split");
    let recorder = "pmcstat-rs --freq 997 -S cpu-clock --rotate 1s -O f";
    let script =
        format!("./split 9999999 & trap 'kill $!' EXIT; sleep 1; {recorder} -l 4; rm split");
    let ended = scratch.run(&script).ok();
    let all = segments(&scratch);
    assert!(all.len() >= 4, "{all:?}");
    for segment in &all[all.len() - 3..all.len() - 1] {
        let stacks = scratch.run(&format!("pmc-view folded {segment} --comm split")).folded();
        assert_shares(&stacks, &SPLIT);
    }
    let total: u64 = all.iter().map(|segment| samples(&scratch, segment)).sum();
    assert_eq!(samples(&scratch, "f"), total);
    ended.warns(&format!("recorded into f: {total} samples"));
    scratch.run("pmc-view info f").shows("Gaps none");
}

#[test]
#[ignore = "needs root"]
fn a_signal_starts_a_segment_and_a_kill_costs_only_the_last_seconds() {
    let scratch = with_programs("split");
    scratch.sh(&format!(
        "{WAIT}; ./split 9999999 & work=$!; trap 'kill $work' EXIT
        pmcstat-rs --freq 100 -t $work --rotate 1d -O f & until_there 1
        ! pmcstat-rs --all --rotate 1d -O f -l 1 2> refusal
        kill -USR2 $!; until_there 2; sleep 2; pmc-view top f --strict > while_written
        sleep 3; kill -KILL $!; wait $! || true"
    ));
    scratch.run("cat refusal while_written").shows("another recorder").shows("hot");
    let last = segments(&scratch).pop().unwrap();
    let stacks = scratch.run(&format!("pmc-view folded {last}")).folded();
    assert!(
        stacks.values().sum::<u64>() > 200 && testkit::share(&stacks, &[";hot"]) > 0.4,
        "{stacks:?}"
    );
}

#[test]
#[ignore = "needs root"]
fn keep_removes_old_segments_and_nothing_else() {
    let scratch = with_programs("split");
    scratch.sh("pmcstat-rs --all --rotate 1s -O f -l 2");
    let first = segments(&scratch).remove(0);
    let host = first.split_once('-').unwrap().1;
    let [forged, of_another] =
        [format!("f/20200101T000000.000Z-{host}"), "f/20200101T000000.000Z-far.pmclog.gz".into()];
    scratch.write(&forged, "not a segment");
    scratch.sh(&format!("cp {first} f/incident.pmclog.gz; cp {first} {of_another}"));
    for (keep, least, most) in [("2s", 2, 4), ("1K", 1, 2)] {
        scratch.sh(&format!("pmcstat-rs --all --rotate 1s --keep {keep} -O f -l 5"));
        let mut left = segments(&scratch);
        for other in [&forged, &of_another, "f/incident.pmclog.gz"] {
            left.remove(left.iter().position(|own| own == other).unwrap());
        }
        assert!((least..=most).contains(&left.len()) && !left.contains(&first), "{left:?}");
    }
}

#[test]
#[ignore = "needs root"]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_gap_and_the_recorder_goes_on() {
    let scratch = with_programs("split");
    scratch.write(
        "script",
        format!(
            "{WAIT}; mkdir f; mount -t tmpfs -o size=1m none f
        ./split 9999999 & work=$!; trap 'kill $work' EXIT
        pmcstat-rs --freq 500 -t $work --rotate 1d -O f & until_there 1; sleep 2
        ! cat /dev/zero > f/filler; sleep 6; rm f/filler
        until_there 2; sleep 2; kill $!; wait $!; cp -R f kept"
        ),
    );
    let ended =
        scratch.run("unshare -m sh -e script").warns("No space left").warns("writing in f again");
    let said = ended.err.split("recorded into f: ").nth(1).unwrap().split(' ').next().unwrap();
    let infos = scratch.sh("pmc-view info kept --format json");
    let infos =
        serde_json::Deserializer::from_str(&infos).into_iter::<serde_json::Value>().flatten();
    let (stored, lost) = infos.fold((0, 0), |(stored, lost), info| {
        (stored + info["samples"].as_u64().unwrap(), lost + info["lost"].as_u64().unwrap())
    });
    // A part of the last write may have fitted.
    let taken: u64 = said.parse().unwrap();
    assert!(
        lost > 0 && (taken..taken + 700).contains(&(stored + lost)),
        "{stored} + {lost} of {taken}"
    );
    scratch.run("pmc-view top kept").warns("could not write").shows("hot");
}

#[test]
#[ignore = "needs systemd-analyze"]
#[cfg(target_os = "linux")]
fn systemd_takes_the_unit_and_the_recorder_its_flags() {
    let scratch = with_programs("split");
    scratch.sh(r#"mkdir bin; ln -s $(command -v pmcstat-rs) bin
        sed "s|%%PREFIX%%|$PWD|; s|/var/lib/pmcstat-rs|$PWD/f -l 0.5|" $REPO/service/*.service > own.service"#);
    scratch.run("systemd-analyze verify --man=no ./own.service").quiet();
    scratch.sh("$(sed -n 's/^ExecStart=//p' own.service)");
    assert!(samples(&scratch, "f") > 0);
}
