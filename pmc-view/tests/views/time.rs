//! `timeline`, and the tables of IBS samples.

use pmclog_format::{Body, CallChain, PmcId, UserData};
use serde_json::json;

use crate::{BIAS, Fixture};

#[test]
fn the_busy_second_can_be_seen_and_passed_on() {
    let mut fixture = Fixture::busy();
    fixture.log.at(7000).add(Body::UserData(UserData::new(0xbeef, &[]))).cpu(0);
    fixture.samples(900, "main;c");
    let text = fixture
        .view("timeline --step 1")
        .shows("cpu 0 940 ▁ █")
        .shows("Marker 0xbeef at 6.000 s")
        .out;
    let busiest = text.lines().last().unwrap().strip_prefix("Busiest: ").unwrap();
    assert_eq!(fixture.view(&format!("top --format json {busiest}")).json()["samples"], 900);
    assert!(
        fixture
            .view("timeline --by thread")
            .ok()
            .out
            .lines()
            .all(|line| line.chars().count() <= 80)
    );
    fixture
        .view("timeline --by thread --step 1 --format csv")
        .shows("red (1),0.0,1.0,40,40,0 blue (2),2.0,3.0,30,30,0");
}

#[test]
fn functions_have_rows_and_idle_time_is_not_drawn() {
    let source = "void cpu_idle(void) {} void work(void) {}";
    let mut fixture = Fixture::of("", source);
    let kernel = fixture.scratch.link(
        "root/boot/kernel/kernel",
        "-shared -Wl,-z,max-page-size=0x1000",
        source,
    );
    let at = |name| (0xffff_8000 << 32) + kernel.start(name) + 1;
    fixture.log.map_kernel(0xffff_8000 << 32, "/boot/kernel/kernel");
    fixture.log.samples(100, &[at("work")]).at(2000).samples(100, &[at("cpu_idle")]);
    fixture.view("timeline --step 1").shows("Busy Idle all 100 100 █ cpu 0 100 100 █ seconds");
    fixture.view("timeline --step 1 --by function").shows("work 100 0 █ cpu_idle 0 100 seconds");
    fixture.view("timeline --step 0.000001").fails(1, "give at least --step");
}

#[test]
fn several_inputs_lie_on_one_clock() {
    let mut fixture = Fixture::new();
    fixture.samples(10, "main;a").save();
    let mut later = fixture.log.bytes.clone();
    let date = later.windows(8).position(|bytes| bytes == 1_700_000_000u64.to_le_bytes()).unwrap();
    later[date] += 5;
    fixture.scratch.write("later", later);
    let view =
        |view: &str| fixture.scratch.run(&format!("pmc-view {view} later log --sysroot root"));
    view("timeline --step 1 --format csv").shows("cpu 0,0.0,1.0,10,10,0 cpu 0,5.0,6.0,10,10,0");
    assert_eq!(view("top --time 4.. --format json").json()["samples"], 10);
}

#[test]
fn ibs_gives_latencies_and_misses_of_fetches_loads_and_stores() {
    let mut fixture = Fixture::new();
    let [a, b] = ["a", "b"].map(|name| BIAS + fixture.library.start(name));
    let fetch =
        |latency: u64, flags: u64| vec![0x0402, 1 << 49 | latency << 32 | flags, 0, a, 0, b];
    let op = |at, data3: u64| vec![0x0703, 0, at, 0, 0, data3, 0, 0, a];
    for words in [
        fetch(10, 0),
        fetch(90, 1 << 51 | 1 << 60),
        op(b, 1 | 1 << 7 | 200 << 32),
        op(b + 1, 1),
        op(b + 1, 1),
        op(a, 2 | 1 << 2),
    ] {
        let mut chain = CallChain::new(testkit::PID, 1, PmcId(7), 0, true, &words);
        chain.cpu_flags |= 2;
        fixture.log.add(Body::CallChain(chain));
    }
    let table = fixture.view("ibs --format json").json();
    let row = |index: usize| {
        json!(
            ["kind", "name", "samples", "latency", "l1_misses", "op_cache_misses", "l1_tlb_misses"]
                .map(|field| &table["rows"][index][field])
        )
    };
    assert_eq!(
        json!([0, 1, 2].map(row)),
        json!([
            ["fetch", "a", 2, 100, 1, 1, 0],
            ["load", "b", 3, 200, 1, null, 0],
            ["store", "a", 1, 0, 0, null, 1]
        ])
    );
    fixture
        .view("ibs --by address")
        .shows(&format!("200 1 100.0% 0.0% 0.0% 0.0% b app.so+{:#x}", b - BIAS));
    Fixture::busy().view("ibs").fails(1, "record ibs-fetch or ibs-op");
}
