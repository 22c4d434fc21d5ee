//! Folders of segments, and times by the clock.

use pmclog_format::{Body, CpuType, Initialize, Record};
use serde_json::Value;
use testkit::{Outcome, Scratch, counts};

use crate::{BIAS, Fixture};

/// 2026-12-30 23:00 UTC.
const START: u64 = 1_798_671_600;

/// The folder `f` has two hours in segments of ten minutes. Each minute has a sample in `a`, and
/// those from 00:20 to 00:30 have twenty in `b` too.
fn two_hours() -> Scratch {
    let Fixture { scratch, library, log } = Fixture::new();
    let first = log.format.frame(&log.bytes, 0).unwrap().bytes().len();
    for segment in 0..12 {
        let start = Initialize::new(
            log.format.version,
            CpuType::GENERIC,
            1000,
            START + 600 * segment,
            0,
            b"",
        );
        let mut own = testkit::LogBuilder::default();
        own.bytes.clear();
        Record::new(1000, Body::Initialize(start)).encode(log.format, &mut own.bytes).unwrap();
        own.bytes.extend(&log.bytes[first..]);
        for minute in 0..10 {
            own.at(31_000 + 60_000 * minute).samples(1, &[BIAS + library.start("a")]);
            own.samples(if segment == 8 { 20 } else { 0 }, &[BIAS + library.start("b")]);
        }
        own.add(Body::CloseLog);
        let hour = if segment < 6 { "20261230T23" } else { "20261231T00" };
        scratch.write(&format!("f/{hour}{}000.000Z-web.pmclog", segment % 6), &own.bytes);
    }
    scratch.sh(
        "cd f; cp *T000000* incident.pmclog; echo no log > 20261231T000000.000Z-web.pmclog.folded",
    );
    scratch
}

fn view(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.run(&format!("TZ=UTC pmc-view {arguments} --sysroot root"))
}

#[test]
fn a_folder_is_one_recording_on_the_clock() {
    let scratch = two_hours();
    let stacks = |options: &str| view(&scratch, &format!("folded f {options}")).quiet().folded();
    assert_eq!(stacks(""), counts([("a", 120), ("b", 200)]));
    assert_eq!(stacks("--last 5m"), counts([("a", 6)]));
    assert_eq!(stacks("--time 23:55..00:25"), counts([("a", 30), ("b", 100)]));
    assert_eq!(stacks("--time 2026-12-31T00:25.. --invert"), counts([("a", 85), ("b", 100)]));
    assert_eq!(stacks("--time 4800..5100"), counts([("a", 5), ("b", 100)]));
    let eastern = scratch.run("TZ=CET-1 pmc-view folded f --sysroot root --time 1:20..1:21");
    assert_eq!(eastern.folded(), counts([("a", 1), ("b", 20)]));
    view(&scratch, "top f --time 12:00..13:00")
        .warns("from 2026-12-30 23:00:00 UTC to 2026-12-31 00:59");
    view(&scratch, "timeline f").shows("╵23:00").shows("Busiest: --time 2026-12-31T00:20..00:30");
    view(&scratch, "info f").shows("Segments 12").shows("cycles: 320 samples");
    assert!(
        crate::html::tables(&view(&scratch, "html f").ok().out)
            .to_string()
            .contains("2026-12-31T00:20")
    );
}

#[test]
fn only_the_segments_of_the_range_are_opened_and_a_bad_one_is_left_out() {
    let scratch = two_hours();
    scratch.write("f/20261230T231000.000Z-web.pmclog", [0xff; 100]);
    view(&scratch, "top f --last 30m --strict").quiet();
    view(&scratch, "top f --time 23:00..23:10 --strict").quiet();
    let all = view(&scratch, "folded f").warns("left out f/20261230T231000").folded();
    assert_eq!(all["a"], 110);
    view(&scratch, "top f --strict").fails(1, "is damaged");
    scratch.run("mkdir empty; pmc-view top empty").fails(1, "without a readable *.pmclog");
}

#[test]
fn two_ranges_are_compared_by_the_second() {
    let scratch = two_hours();
    let table =
        view(&scratch, "diff f --time 23:00..00:00 --time 00:20..00:30 --format json").json();
    assert!(table["compared"] == "per_second" && table["verdict"] == "grew", "{table}");
    let verdicts = [0, 1].map(|at| (&table["rows"][at]["name"], &table["rows"][at]["noise"]));
    assert_eq!(serde_json::json!(verdicts), serde_json::json!([["b", false], ["a", true]]));
}

#[test]
fn views_of_records_take_a_folder_too() {
    let scratch = two_hours();
    let all = view(&scratch, "folded f").folded();
    view(&scratch, "archive f -o packed.tar.gz").ok();
    assert_eq!(scratch.run("pmc-view folded packed.tar.gz").folded(), all);
    view(&scratch, "filter f --time 00:15..00:25 -o part.pmclog").ok();
    assert_eq!(view(&scratch, "folded part.pmclog").folded(), counts([("a", 10), ("b", 100)]));
    view(&scratch, "maps f").shows("/lib/app.so");
    view(&scratch, "filter f -o f/20261230T230000.000Z-web.pmclog").fails(1, "input");
}

#[test]
fn a_data_set_gets_only_what_is_new_and_complete() {
    let scratch = two_hours();
    scratch.sh("cd f; mv *T005000* ../last; head -c 200 ../last > 20261231T005000.000Z-web.pmclog");
    let export = || view(&scratch, "export --to parquet f -o set");
    export().warns("still being written").warns("added 11 files");
    scratch.sh("mv last f/20261231T005000.000Z-web.pmclog");
    export().warns("added 1 file to set, which had 11");
    let days =
        scratch.sh("cd set/host=web; for day in *; do echo $day $(ls $day | grep -c .); done");
    assert_eq!(days, "day=2026-12-30 6\nday=2026-12-31 6\n");
    view(&scratch, "export --to parquet f -o set --last 5m").fails(2, "whole segments");
    view(&scratch, "export --to parquet f --last 5m -o one.parquet").ok();
    assert!(scratch.read("one.parquet").starts_with(b"PAR1"));
}

const KEPT: &str = "$REPO/tests/logs/pmcstat-rs/segments";

#[test]
fn kept_segments_of_both_systems_have_their_names_alone_and_together() {
    let scratch = crate::scratch();
    let own = |input: &str| {
        crate::own_samples(&scratch.run(&format!("pmc-view top {input} --format json")).json())
    };
    let (whole, mut sum) = (own(KEPT), testkit::Counts::new());
    for segment in scratch.sh(&format!("ls {KEPT}/*")).lines() {
        let alone = own(segment);
        assert!(alone["hot"] > 0, "{segment}");
        alone.into_iter().for_each(|(name, count)| *sum.entry(name).or_default() += count);
    }
    assert_eq!(whole, sum);
    testkit::assert_shares(&whole, &[("hot", 0.6), ("warm", 0.3), ("cool", 0.1)]);
}

#[test]
#[ignore = "needs DuckDB, Spark and Java"]
fn the_queries_of_the_docs_agree_with_top_on_duckdb_and_on_spark() {
    let scratch = crate::scratch();
    let page = testkit::read_text(&testkit::in_repository("docs/continuous.md"));
    for (index, block) in page.split("```sql\n").skip(1).enumerate() {
        scratch.write(&format!("sql{index}"), block.split("```").next().unwrap());
    }
    scratch.sh(&format!("pmc-view export --to parquet {KEPT} -o fleet"));
    for (engine, view) in [("duckdb", 0), ("spark", 1)] {
        let answers = scratch.sh(&format!(
            r#"PATH=$REPO/target/tools/python/bin:$PATH
            python $REPO/tests/programs/query.py {engine} "$(cat sql{view})" "$(cat sql2)" "$(cat sql3)""#
        ));
        let rows =
            |at| serde_json::from_str::<Vec<Vec<Value>>>(answers.lines().nth(at).unwrap()).unwrap();
        let (by_function, by_day) = (rows(1), rows(2));
        assert_eq!(by_day.len(), 2, "{answers}");
        for of_host in by_day {
            let options = format!("--label host={} --format json", of_host[0]);
            let top = scratch.run(&format!("pmc-view top {KEPT} {options}")).json();
            let own = by_function.iter().filter(|row| row[0] == of_host[0]);
            let own = counts(own.map(|row| (row[1].as_str().unwrap(), row[2].as_u64().unwrap())));
            assert_eq!(own, crate::own_samples(&top), "{engine}");
            let main = top["rows"].as_array().unwrap().iter().filter(|row| row["name"] == "main");
            assert_eq!(of_host[2], main.map(|row| row["total"].as_u64().unwrap()).sum::<u64>());
        }
    }
}
