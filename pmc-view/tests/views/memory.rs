//! `memory`.

use std::collections::BTreeMap;

use pmclog_format::{Body, CallChain, PmcId};
use serde_json::{Value, json};
use testkit::PID;

use crate::branches::perf_file;
use crate::{BIAS, Fixture, scratch};

const SOURCE: &str = "
    _Alignas(64) long counters[8], alone[8];
    long get(void) { return counters[0]; }
    void put(void) { counters[1]++; }
    int main(void) { return 0; }";
/// Parts of a `perf_mem_data_src`.
const LOAD: u64 = 2;
const STORE: u64 = 4;
const L1_HIT: u64 = (2 | 8) << 5;
const L3_HIT: u64 = (2 | 0x40) << 5;
const MODIFIED: u64 = 0x10 << 19;

fn columns<const N: usize>(table: &Value, keys: [&str; N]) -> Value {
    table["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!(keys.map(|key| &row[key]).to_vec()))
        .collect()
}

#[test]
fn accesses_are_told_by_code_level_and_data_and_a_shared_line_is_found() {
    let fixture = Fixture::of("", SOURCE);
    let [get, put, counters, alone] =
        ["get", "put", "counters", "alone"].map(|name| BIAS + fixture.library.start(name));
    let mut file = perf_file(&fixture);
    file.add_access(7, 0, [get, counters, 200, LOAD | L3_HIT | MODIFIED]);
    file.add_access(8, 1, [put, counters + 8, 0, STORE | L1_HIT]);
    // One thread that moves to another CPU contends with nobody.
    file.add_access(7, 0, [put, alone, 0, STORE | L1_HIT]);
    file.add_access(7, 1, [get, alone, 4, LOAD | L1_HIT]);
    file.add_access(7, 1, [get, 0x7000_0000, 300, LOAD | 13 << 33 | 1 << 37]);
    fixture.scratch.write("data", file.with_accesses());
    let run = |options: &str| {
        fixture.scratch.run(&format!("pmc-view memory data --sysroot root {options}"))
    };
    let table = |options: &str| run(&format!("{options} --format json")).json();

    assert_eq!(table("")["samples"], 5);
    assert_eq!(
        columns(&table(""), ["name", "loads", "stores", "latency", "level"]),
        json!([["get", 3, 0, 504, "remote RAM"], ["put", 0, 2, null, "L1"]])
    );
    assert_eq!(
        columns(&table("--by level"), ["name", "samples"]),
        json!([["remote RAM", 1], ["L3", 1], ["L1", 3]])
    );
    assert_eq!(
        columns(&table("--by data"), ["name", "samples", "hitm"]),
        json!([["[heap, stack or mapping]", 1, 0], ["counters", 2, 1], ["alone", 2, 0]])
    );
    assert_eq!(table("--by cache-line")["rows"].as_array().unwrap().len(), 3);
    run("--contended").shows(&format!("{counters:#x} +0,8 counters: 2 CPUs, in get, put"));
    assert_eq!(columns(&table("--contended"), ["variables"]), json!([[["counters"]]]));
    run("--contended --tid 8").shows("No cache line");
    Fixture::busy().view("memory").fails(1, "perf mem record");
}

#[test]
fn ibs_fills_the_same_tables() {
    let mut fixture = Fixture::of("", SOURCE);
    let [get, counters] = ["get", "counters"].map(|name| BIAS + fixture.library.start(name));
    let (load, store, has_address, misses) = (1, 2, 1 << 17, 1 << 7 | 1 << 20);
    for (data2, data3) in [(3, load | misses | 250 << 32), (0, load | store), (0, 0)] {
        let words = [0x0703, 0, get, 0, data2, data3 | has_address, counters, 0, get];
        let mut chain = CallChain::new(PID, 1, PmcId(7), 0, true, &words);
        chain.cpu_flags |= 2;
        fixture.log.add(Body::CallChain(chain));
    }
    let table = fixture.view("memory --by data --format json").json();
    assert_eq!(
        columns(&table, ["name", "samples", "loads", "stores", "latency", "levels"]),
        json!([["counters", 2, 2, 1, 250, {"L1": 1, "RAM": 1}]])
    );
}

#[test]
#[ignore = "needs ../shared and perf"]
fn real_loads_have_the_levels_and_latencies_of_perf_mem_report() {
    let (scratch, file) =
        (scratch(), "$SHARED/logs/public/perf/perf_data_converter/perf.data.weight_struct");
    let report = scratch.sh(&format!(
        "perf mem report --force -i {file} --stdio -q --sort mem,local_weight -t load -- -t '|' 2> /dev/null"
    ));
    let mut theirs = BTreeMap::<_, [u64; 2]>::new();
    for line in report.lines().filter(|line| line.contains('|')) {
        let fields = Vec::from_iter(line.split('|').map(str::trim));
        let [samples, weight] = [1, 3].map(|at| fields[at].parse::<u64>().unwrap());
        let level = fields[2].split(' ').next().unwrap().replace("LFB/MAB", "fill buffer");
        let sums = theirs.entry(level).or_default();
        *sums = [sums[0] + samples, sums[1] + samples * weight];
    }
    let table = scratch.run(&format!("pmc-view memory {file} --by level --format json")).json();
    assert_eq!(table["samples"], 14);
    let ours = table["rows"].as_array().unwrap().iter().map(|row| {
        (
            row["name"].as_str().unwrap().to_owned(),
            ["samples", "latency"].map(|key| row[key].as_u64().unwrap()),
        )
    });
    assert_eq!(BTreeMap::from_iter(ours), theirs);
}

#[test]
#[ignore = "needs root and perf"]
fn the_addresses_of_real_page_faults_have_their_variables() {
    let scratch = scratch();
    scratch.write(
        "touch.c",
        "#include <stdlib.h>
        _Alignas(4096) char zeros[40 << 12], ones[20 << 12] = {1};
        int main(void) {
            char *heap = malloc(1 << 20);
            for (int page = 0; page < 40; page++) zeros[page << 12] = ones[page / 2 << 12] = heap[page << 12] = 1;
        }",
    );
    scratch.sh("cc touch.c -o touch; perf record -q -N -d -c 1 -e page-faults:u -o data ./touch");
    let table = scratch.run("pmc-view memory data --by data --image touch --format json").json();
    let rows = columns(&table, ["name", "samples"]);
    for wanted in [json!(["zeros", 40]), json!(["ones", 20])] {
        assert!(rows.as_array().unwrap().contains(&wanted), "{rows}");
    }
}
