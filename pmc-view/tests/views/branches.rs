//! `branches`, and the branches that `annotate` shows.

use std::collections::BTreeMap;

use pmclog_format::{Body, CallChain, PmcId};
use serde_json::json;
use testkit::{PID, PerfFile};

use crate::{BIAS, Fixture, scratch};

const PUBLIC: &str = "$SHARED/logs/public/perf/perf_data_converter/perf.data";
const MISPREDICTED: u64 = 1;
const PREDICTED: u64 = 2;
const WRONG_PATH: u64 = 1 << 24;

/// A perf.data file in which the fixture's library is mapped.
pub fn perf_file(fixture: &Fixture) -> PerfFile {
    let (start, end) =
        (BIAS + fixture.library.mapped_at(12), BIAS + fixture.library.range("main").end);
    PerfFile::new(
        7,
        &format!(
            "{start:x}-{:x} r-xp {:x} 0:0 0 /lib/app.so",
            end.next_multiple_of(4096),
            start - BIAS
        ),
    )
}

#[test]
fn branches_are_counted_by_their_ends_and_what_is_not_told_stays_unknown() {
    let fixture = Fixture::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| BIAS + fixture.library.start(name));
    let mut file = perf_file(&fixture);
    file.add_branches(c, &[[b, c, MISPREDICTED | 30 << 4], [a, b, PREDICTED | 5 << 4], [0, 0, 0]]);
    file.add_branches(b, &[[a, b, MISPREDICTED | 8 << 4], [c, a, WRONG_PATH], [0x1234, a, 0]]);
    fixture.scratch.write("data", file.with_branches());
    let run = |view: &str| fixture.scratch.run(&format!("pmc-view {view} --sysroot root"));

    let table = run("branches data --format json").json();
    let row = |at: usize| {
        json!(
            ["from_name", "to_name", "count", "mispredicted", "cycles"]
                .map(|key| &table["rows"][at][key])
        )
    };
    assert_eq!(
        json!([0, 1, 2].map(row)),
        json!([["a", "b", 2, 1, 13], ["[unknown]", "a", 1, null, null], ["b", "c", 1, 1, 30]])
    );
    run("branches data data --sort cycles --limit 1")
        .shows("8 taken branches in 4 samples; 4 mispredicted (66.7%)")
        .shows("25.0% 2 2 100.0% 30.0 b → c");
    run("branches data --by address --focus ^b$")
        .shows("2 taken branches")
        .shows(&format!("a app.so+{:#x} → b", a - BIAS));
    run("annotate data b").shows("# taken 1, 100.0% mispredicted, 30.0 cycles");
    run("branches data --frames user").fails(2, "--frames");
    run("filter data -o log").warns("no place for its branch stacks");
    run("branches log").fails(1, "perf record -b");
}

#[test]
fn ibs_tells_of_single_branches() {
    let mut fixture = Fixture::new();
    let [a, b] = ["a", "b"].map(|name| BIAS + fixture.library.start(name));
    let (retired, mispredicted, taken) = (1 << 37, 1 << 36, 1 << 35);
    for data in [retired | taken, retired | taken | mispredicted, retired] {
        let words = [0x0803, 0, a, data, 0, 0, 0, 0, b, a];
        let mut chain = CallChain::new(PID, 1, PmcId(7), 0, true, &words);
        chain.cpu_flags |= 2;
        fixture.log.add(Body::CallChain(chain));
    }
    fixture.view("branches").shows("100.0% 2 1 50.0% a → b");
}

#[test]
#[ignore = "needs ../shared and perf"]
fn real_branch_stacks_have_the_counts_of_perf_script() {
    let scratch = scratch();
    for (name, count, mispredicted) in [
        ("branch-4.14", 387, 21),
        ("callgraph_and_branch-3.8", 29_400, 1716),
        ("branch_stack_spec", 128, 9),
    ] {
        let table = scratch
            .run(&format!("pmc-view branches {PUBLIC}.{name} --by address --format json"))
            .json();
        assert_eq!(
            json!([table["count"], table["mispredicted"]]),
            json!([count, mispredicted]),
            "{name}"
        );
        let rows = table["rows"].as_array().unwrap();
        let sum = |key: &str| rows.iter().map(|row| row[key].as_u64().unwrap_or(0)).sum::<u64>();

        let text =
            scratch.sh(&format!("perf script --force -i {PUBLIC}.{name} -F brstack 2> /dev/null"));
        let mut theirs = BTreeMap::<_, u64>::new();
        for entry in text
            .split_whitespace()
            .filter(|entry| entry.starts_with("0x") && !entry.starts_with("0x0/0x0/"))
        {
            let fields = Vec::from_iter(entry.split('/'));
            *theirs.entry("count").or_default() += 1;
            *theirs.entry("mispredicted").or_default() += u64::from(fields[2] == "M");
            *theirs.entry("cycles").or_default() += fields[5].parse::<u64>().unwrap();
        }
        assert_eq!(
            theirs,
            ["count", "mispredicted", "cycles"].map(|key| (key, sum(key))).into(),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn an_old_perf_s_kernel_does_not_take_the_branches_of_programs() {
    let view = format!("pmc-view branches {PUBLIC}.callgraph_and_branch-3.8 --format json");
    let table = scratch().run(&view).json();
    let from = |image: &str| -> u64 {
        let rows = table["rows"].as_array().unwrap().iter();
        let own =
            rows.filter(|row| row["from_image"].as_str().is_some_and(|own| own.ends_with(image)));
        own.map(|row| row["count"].as_u64().unwrap()).sum()
    };
    // As in `perf report -b --sort dso_from`.
    assert_eq!(["/chrome", "[kernel]"].map(from), [17_797, 9_698]);
}
