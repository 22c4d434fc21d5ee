//! Where periods differ, shares are of what the samples stand for.

use pmclog_format::Body;
use pmclog_format::extension::{Capture, CpuTime, EventInfo, Extension};
use serde_json::json;
use testkit::counts;

use crate::Fixture;

/// `a` has a tenth of the samples, and nine tenths of the events.
fn bursty() -> Fixture {
    let mut app = Fixture::new();
    app.log.period(81_000_000);
    app.samples(10, "main;a").log.period(1_000_000);
    app.samples(90, "main;b");
    app
}

#[test]
fn every_view_counts_events_and_says_so() {
    let app = bursty();
    app.view("top")
        .shows("cycles: 900000000 events in 100 samples")
        .shows("90.0% 810000000 90.0% app.so a");
    app.view("callgraph").shows("90.0% 90.0% ├ a");
    app.view("flamegraph").shows("a (810,000,000 events, 90.00%)");
    app.view("summary").shows("100.0% 100 900000000 cycles");
    app.view("timeline --by function --step 1 --format csv").shows("a,0.0,1.0,10,810000000,0");
    let events = counts([("main;a", 810_000_000), ("main;b", 90_000_000)]);
    assert_eq!(app.view("folded").warns("the counts are events").folded(), events);
    let top = app.view("top --format json").json();
    assert_eq!(
        json!([top["samples"], top["unit"], top["rows"][0]["self"]]),
        json!([100, "events", 810_000_000])
    );
    app.save();
    let annotation = app.scratch.run("pmc-view annotate log a --sysroot root");
    annotation.shows("a in app.so: 810000000 events of its own (90.0% of all)");
    assert_eq!(crate::html::tables(&app.view("html").ok().out)["events"][0]["unit"], "events");
    app.view("export --to callgrind").shows("events: cycles_events_0 summary: 900000000");
    let speedscope = app.view("export --to speedscope").json();
    assert_eq!(speedscope["profiles"][0]["weights"], json!([810_000_000, 90_000_000]));
    let firefox = app.view("export --to firefox").json();
    let weights = &firefox["threads"][0]["samples"]["weight"];
    assert_eq!(json!([weights[0], weights[99]]), json!([81_000_000, 1_000_000]));

    let samples = counts([("main;a", 10), ("main;b", 90)]);
    assert_eq!(app.view("folded --weight samples").quiet().folded(), samples);
}

#[test]
fn a_timer_s_weights_are_shown_as_time() {
    let mut app = Fixture::new();
    app.log.event("cpu-clock").period(250_000);
    app.samples(4000, "main;a").log.period(1_000_000);
    app.samples(200, "main;b");
    app.view("top")
        .shows("cpu-clock: 1.20 s in 4200 samples")
        .shows("Self Time Total")
        .shows("16.7% 200 ms");
    assert_eq!(app.view("top --format json").json()["unit"], "ns");
}

#[test]
fn logs_of_different_rates_are_merged_by_their_events() {
    let app = bursty();
    app.save();
    let mut other = Fixture::new();
    other.samples(100, "main;c");
    app.scratch.write("other", &other.log.bytes);
    let top = app.scratch.run("pmc-view top log other --sysroot root --format json").json();
    assert_eq!(json!([top["samples"], top["total"]]), json!([200, 900_100_000]));
}

#[test]
fn a_result_says_what_it_is_of() {
    let mut app = Fixture::new();
    let mut event = EventInfo::default();
    event.name = "own".into();
    event.user_only = true;
    let mut time = CpuTime::default();
    time.user = 30;
    time.kernel = 970;
    app.log.extension(&Extension::Capture(Capture::default())).event("own");
    event.pmc = app.log.counter();
    app.log.extension(&Extension::Event(event)).extension(&Extension::CpuTime(time));
    app.samples(10, "main;a").samples(5, "main;b");
    for view in ["top", "callgraph", "flamegraph", "timeline", "summary", "export --to speedscope"]
    {
        app.view(&format!("{view} --ignore 'b$' --pid 700"))
            .shows("filtered by --pid 700 --ignore 'b$'")
            .shows("user space only, which took 3.0% of the CPU time")
            .shows("the recorder was killed");
    }
    let notes = crate::html::tables(&app.view("html").ok().out)["events"][0]["notes"].to_string();
    assert!(notes.contains("user space only") && notes.contains("was killed"), "{notes}");
    app.view("folded").warns("user space only").warns("was killed");
    app.log.add(Body::CloseLog);
    assert!(!app.view("top").ok().out.contains("killed"));
}
