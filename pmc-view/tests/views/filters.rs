//! Each way to choose samples and frames, in each view.

use testkit::counts;

use crate::{Fixture, own_samples};

const FILTERS: [(&str, u64); 19] = [
    ("--pid 800", 30),
    ("--pid 700,800", 100),
    ("--tid 2", 30),
    ("--comm 'r?d,bl*'", 70),
    ("--cpu 1-3", 60),
    ("--time 1.5..3", 30),
    ("--time ..1 --time 4..", 70),
    ("--user", 90),
    ("--kernel", 10),
    ("--image 'app.*'", 90),
    ("--label tenant=acme", 40),
    ("--label tenant=acme --label 'tenant=b*'", 70),
    ("--invert --pid 800 --tid 2", 40),
    ("--focus ^b$", 60),
    ("--focus ^a$ --focus ^b$", 40),
    ("--ignore ^b$", 40),
    ("--hide .", 100),
    ("--focus ^b$ --hide ^b$ --cpu 1", 20),
    ("--no-idle", 100),
];

#[test]
fn each_filter_takes_the_same_samples_in_each_view() {
    let fixture = Fixture::busy();
    for (filter, samples) in FILTERS {
        let view = |view: &str| fixture.view(&format!("{view} {filter}"));
        for table in ["top", "top --by cpu", "callgraph", "timeline"] {
            assert_eq!(
                view(&format!("{table} --format json")).json()["samples"],
                samples,
                "{table} {filter}"
            );
        }
        assert_eq!(view("info --format json").json()["selected"], samples, "{filter}");
        assert_eq!(view("dump").ok().out.matches("CALLCHAIN").count() as u64, samples, "{filter}");
        view("flamegraph").shows(&format!("all ({samples} samples"));
        view("export --to callgrind").shows(&format!("summary: {samples} "));

        let stacks = view("folded").folded();
        assert_eq!(stacks.values().sum::<u64>(), samples, "{filter}");
        view("filter -o small").ok();
        let hide = filter
            .split_once("--hide ")
            .map_or(String::new(), |(_, rest)| format!("--hide {rest}"));
        assert_eq!(
            fixture
                .scratch
                .run(&format!("pmc-view folded small --sysroot root --strict {hide}"))
                .folded(),
            stacks,
            "{filter}"
        );
    }
}

#[test]
fn a_filtered_log_holds_no_other_labels() {
    let fixture = Fixture::busy();
    fixture.view("filter --label tenant=acme -o small").ok();
    let small = String::from_utf8_lossy(&fixture.scratch.read("small")).into_owned();
    assert!(small.contains("acme") && !small.contains("beta"));
}

#[test]
fn frames_are_hidden_grouped_pruned_and_weighted() {
    let fixture = Fixture::busy();
    let folded = |options: &str| fixture.view(&format!("folded --user {options}")).folded();
    assert_eq!(folded("--hide '^(a|b)$'"), counts([("main", 70), ("main;c", 20)]));
    assert_eq!(folded("--hide ."), counts([("[hidden]", 90)]));
    assert_eq!(
        folded("--hide '^.$' --group-by cpu --group-by label:tenant --tid 2,3"),
        counts([("cpu 1;tenant=beta;main", 30), ("cpu 1;tenant=[none];main", 20)])
    );
    assert_eq!(
        folded("--tid 1 --group-by thread --weight period"),
        counts([("red (1);main;a;b", 40_000)])
    );
    assert_eq!(
        own_samples(&fixture.view("top --by label:tenant --format json").json()),
        counts([("acme", 40), ("beta", 30), ("[none]", 30)])
    );

    let tree =
        |options: &str| fixture.view(&format!("callgraph --user --format csv {options}")).ok().out;
    assert!(tree("--depth 2").ends_with("1,a,30,70,/lib/app.so,false\n2,(1 more),0,40,,false\n1,b,0,20,/lib/app.so,false\n2,(1 more),0,20,,false\n"));
    assert!(
        tree("--min-percent 30").ends_with("2,b,40,40,/lib/app.so,false\n1,(1 more),0,20,,false\n")
    );
    fixture
        .view("summary --format csv")
        .shows("event,name,samples,events cycles,app.so,100,100000");
}

#[test]
fn a_filter_that_matches_nothing_says_what_there_was() {
    let fixture = Fixture::busy();
    for (filter, words) in [
        ("--pid 1", "app.so (700), app.so (800)"),
        ("--comm x", "red (1)"),
        ("--cpu 9", "cpu 1, cpu 0"),
        ("--time 60..", "--time 0.00"),
        ("--image x", "/lib/app.so"),
        ("--label tenant=x", "tenant=acme, tenant=beta"),
        ("--focus zz", "b, a, c"),
    ] {
        fixture.view(&format!("top {filter}")).warns("none of the 100 samples").warns(words);
    }
    fixture.view("top --time 3..1").fails(2, "1.5..4");
    fixture.view("top --focus '('").fails(2, "unclosed group");
}

#[test]
fn several_logs_keep_their_host() {
    let fixture = Fixture::busy();
    fixture.save();
    fixture.scratch.sh("cp log other");
    let hosts = fixture.view("top --by label:host --format json other").json();
    assert_eq!(own_samples(&hosts), counts([("log", 100), ("other", 100)]));
}

#[test]
fn health_is_of_the_whole_capture() {
    let app = Fixture::busy();
    let (whole, mut part) =
        (app.view("info --format json").json(), app.view("info --format json --focus c").json());
    assert_eq!(std::mem::replace(&mut part["selected"], 100.into()), 20);
    assert_eq!(part, whole);
    app.view("info --focus c").shows("Selected 20.0% (20) when filtered by --focus c");
}
