//! `diff` by amounts: the total, several runs, and the status for CI.

use serde_json::json;
use testkit::Scratch;

use crate::{BIAS, Fixture, scratch};

/// A folder with a log of each name, which has so many samples in `a` and `b` with that period.
fn runs(all: &[(&str, [usize; 2], u64)]) -> Scratch {
    let Fixture { scratch, library, log } = Fixture::new();
    for &(name, counts, period) in all {
        let mut run = testkit::LogBuilder::default();
        run.bytes.clone_from(&log.bytes);
        run.at(2000).period(period);
        for (function, count) in ["a", "b"].into_iter().zip(counts) {
            run.samples(count, &[BIAS + library.start(function)]);
        }
        scratch.write(name, &run.bytes);
    }
    scratch
}

fn diff(scratch: &Scratch, arguments: &str) -> testkit::Outcome {
    scratch.run(&format!("pmc-view diff --sysroot root {arguments}"))
}

#[test]
fn twice_the_work_is_twice_the_amount_at_any_rate() {
    let scratch = runs(&[("old", [1200, 400], 1000), ("new", [600, 200], 4000)]);
    let text = diff(&scratch, "old new").shows("1200000 2400000 +100.0% +1200000 a").out;
    assert!(text.starts_with("cycles grew: 1600000 → 3200000 events, +100.0% (+"), "{text}");
    assert!(text.contains("old") && text.contains("only sampling noise"), "{text}");
    let table = diff(&scratch, "old new --format json").json();
    let [least, most] = [0, 1].map(|at| table["interval"][at].as_f64().unwrap());
    // Three standard errors of the two counts are about a quarter.
    assert!((70.0..80.0).contains(&least) && (120.0..130.0).contains(&most), "{table}");
    assert_eq!(json!([table["before_inputs"], table["verdict"]]), json!([["old"], "grew"]));
    diff(&scratch, "old new --shares").shows("75.0% 75.0% ~ +0.00 a");
    diff(&scratch, "old new --per 1000,2000").shows("is within noise: 1600 → 1600 events for each");
    diff(&scratch, "old new --per second").shows("a second, +300.");
    diff(&scratch, "old new --flamegraph")
        .shows("a (1200000 before, 2400000 after, +100.0%)")
        .shows("after: new");
    diff(&scratch, "old new --format csv").shows(",old,new");
}

#[test]
fn the_status_is_3_only_for_growth_beyond_the_limit_and_the_noise() {
    let scratch = runs(&[
        ("old", [4000, 1000], 1000),
        ("new", [4000, 1600], 1000),
        ("same", [4090, 990], 1000),
    ]);
    diff(&scratch, "old new --fail-above 10 -o report.md").fails(3, "more than --fail-above 10");
    scratch.run("cat report.md").shows("| 1000000 | 1600000 | +60.0% | +600000 | `b` |");
    diff(&scratch, "old new --fail-above 15").ok();
    diff(&scratch, "old new --fail-above 50 --focus ^b$").fails(3, "+60.0%");
    diff(&scratch, "old new --fail-above 0 --focus ^a$").ok();
    diff(&scratch, "old new --fail-above 10 --time 0.1..").fails(3, "grew");
    diff(&scratch, "old new --fail-above 10 --focus typo").fails(1, "nothing to judge");
    diff(&scratch, "old same --fail-above 0").warns("but within noise");
    diff(&scratch, "new old --fail-above 0").shows("cycles shrank");
}

#[test]
fn several_runs_tell_their_own_variation_from_a_change() {
    let of = |side: &str, counts: [usize; 4]| {
        Vec::from_iter(
            counts.into_iter().zip(1..).map(|(a, run)| (format!("{side}{run}"), [a, 2000])),
        )
    };
    let all = [
        of("wild", [2000, 3000, 2400, 3300]),
        of("wilder", [3200, 2100, 3400, 2600]),
        of("old", [3000, 3020, 2990, 3010]),
        of("new", [3300, 3320, 3290, 3310]),
    ]
    .concat();
    let scratch = runs(&Vec::from_iter(all.iter().map(|(name, counts)| (&**name, *counts, 1000))));
    let real = |arguments: &str| {
        let table = diff(&scratch, &format!("{arguments} --format json")).json();
        let rows = table["rows"].as_array().unwrap().iter().filter(|row| row["noise"] == false);
        json!([table["verdict"], Vec::from_iter(rows.map(|row| &row["name"]))])
    };
    assert_eq!(real("wild1 wilder1"), json!(["grew", ["a"]]));
    assert_eq!(real("--before wild? --after wilder?"), json!(["within noise", []]));
    assert_eq!(real("--before old? --after new?"), json!(["grew", ["a"]]));
    scratch.sh("mkdir A B; for run in 1 2 3 4; do cp old$run A/$run.pmclog; cp new$run B/$run.pmclog; done; rm B/4*");
    assert_eq!(real("A B"), json!(["grew", ["a"]]));
    diff(&scratch, "--before old? --after new? --per 1,2,3").fails(2, "one for each run");
    diff(&scratch, "old1 --before old2 --after new1").fails(2, "cannot be used with");
}

#[test]
fn a_row_that_moves_against_the_others_is_found_whatever_the_machine_s_speed() {
    let scratch = scratch();
    for (run, speed) in [10, 19, 12, 20, 14, 11, 18, 10, 15, 13].into_iter().enumerate() {
        let (side, hot) = if run < 5 { ("old", 600) } else { ("new", 660) };
        let [hot, warm, cool] = [hot, 300, 100].map(|own| own * speed + run * own % 47);
        scratch.write(&format!("{side}{run}"), format!("hot {hot}\nwarm {warm}\ncool {cool}\n"));
    }
    let table =
        scratch.run("pmc-view diff --before old? --after new? --per 1 --format json").json();
    let marks = [0, 1, 2].map(|at| &table["rows"][at]).map(|row| [&row["noise"], &row["relative"]]);
    assert_eq!(
        json!([table["verdict"], marks]),
        json!(["within noise", [[false, true], [true, false], [true, false]]])
    );
    assert!((9.0..11.0).contains(&table["rows"][0]["growth"].as_f64().unwrap()), "{table}");
}

#[test]
fn where_most_rows_have_grown_the_others_have_not_shrunk() {
    let scratch = scratch();
    for run in 0..10 {
        let (side, work) = if run < 5 { ("old", 1000 + run) } else { ("new", 1500 + run) };
        scratch
            .write(&format!("{side}{run}"), format!("hot {}\nwarm {work}\ncool 1000\n", 2 * work));
    }
    scratch.run("pmc-view diff --before old? --after new? --per 1").shows("+0.0% ~ +0 cool");
}

#[test]
fn texts_have_shares_and_no_gate_unless_their_counts_are_said_to_be_alike() {
    let scratch = scratch();
    scratch.write("old", "main;a|`<b>@x 1000\n");
    scratch.write("new", "main;a|`<b>@x 2000\n");
    scratch.run("pmc-view diff old new").shows("100.0% 100.0% ~ +0.00");
    scratch.run("pmc-view diff old new --fail-above 5").fails(1, "--per 1");
    let gated = scratch.run("pmc-view diff old new --fail-above 5 --per 1 --format markdown");
    assert!(gated.fails(3, "+100.0%").out.contains(r"| `a\|'<b>@x` |"));
}

#[test]
#[ignore = "needs ../shared"]
fn cut_stacks_idle_time_and_raw_addresses_do_not_pass_for_changes() {
    let diff = |arguments: &str| {
        scratch().run(&format!("cd $SHARED/logs/public/netbenches; pmc-view diff {arguments}"))
    };
    diff("--total --limit 0 logs/fbsd15-forwarding-inet4.graph logs/fbsd15-pf-inet4.graph")
        .shows("? -17.91 fork_exit")
        .shows("46.0% +46.02 pf_test");
    let rows = diff("logs/fbsd12-atom-r*.pmclog --format json").json()["rows"].take();
    let names =
        Vec::from_iter(rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()));
    assert!(
        names.contains(&"kernel+?") && !names.iter().any(|name| name.contains("0x")),
        "{names:?}"
    );
    let text =
        diff("text/fbsd16-amd-norss.graph text/fbsd16-amd-rss.graph").shows("95.2% idle").out;
    assert!(!text.contains("cpu_idle"), "{text}");
}
