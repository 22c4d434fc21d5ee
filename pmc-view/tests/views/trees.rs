//! Functions have an identity, and trees start where the question does.

use serde_json::json;
use testkit::{LogBuilder, counts};

use crate::{BIAS, Fixture, scratch};

/// Two programs whose `main` calls a static `step`, and one of them has two such.
fn namesakes(flags: &str) -> testkit::Scratch {
    let scratch = scratch();
    scratch.write("x.c", "static void step(void) {} void from_x(void) { step(); }");
    let source = "static void step(void) {} int main(void) { step(); return 0; }";
    let one = scratch.link("root/one", &format!("-shared {flags} x.c"), source);
    let two = scratch.link("root/two", &format!("-shared {flags}"), source);
    let steps = scratch.sh("nm root/one | sed -n 's/ t step$//p'");
    let steps = steps.lines().map(|line| u64::from_str_radix(line, 16).unwrap());
    let mut log = LogBuilder::default();
    log.page_shift(12).map(BIAS + one.mapped_at(12), "/one");
    for step in steps {
        log.samples(30, &[BIAS + step + 1, BIAS + one.start("main") + 1]);
    }
    log.pid(800).map(BIAS + two.mapped_at(12), "/two");
    log.samples(40, &["step", "main"].map(|name| BIAS + two.start(name) + 1)).save(&scratch);
    scratch
}

#[test]
fn functions_of_one_name_are_kept_apart_and_told_apart() {
    for (flags, which) in [("-g", "x.c"), ("-g0", "0x")] {
        let scratch = namesakes(flags);
        let view = |view: &str| scratch.run(&format!("pmc-view {view} --sysroot root"));
        let top = view("top log --format json").json();
        let selves = top["rows"].as_array().unwrap().iter().map(|row| row["self"].clone());
        assert_eq!(json!(Vec::from_iter(selves)), json!([40, 30, 30, 0, 0]));
        view("top log").shows("40.0% two step 30.0%").shows(&format!("one step @ {which}"));
        view("callgraph log").shows("60.0% main @ one").shows("40.0% main @ two");
        view("flamegraph log")
            .shows("main @ one (60 samples")
            .shows(&format!("step @ one, {which}"));
        let listings = view("annotate log step").shows(&format!("step in one, {which}")).out;
        assert_eq!(listings.matches("step in ").count(), 3);
        assert_eq!(view("folded log").folded(), counts([("main;step", 100)]));
    }
    let scratch = namesakes("-g");
    for (which, count) in [("one, x.c", 1), ("x.c", 1), ("one", 2)] {
        let listings =
            scratch.sh(&format!("pmc-view annotate log 'step @ {which}' --sysroot root"));
        assert_eq!(listings.matches("step in ").count(), count, "{which}");
    }
    let diff = "pmc-view folded log --sysroot root > text; pmc-view diff text log --sysroot root";
    scratch.run(diff).shows("100 → 100 100.0% 100.0% ~ +0.00 step");
    assert!(!Fixture::busy().view("top").ok().out.contains('@'));
}

const CALLS: &str =
    "main;parse;alloc;refill 50\nmain;parse;alloc;alloc 40\nmain;render;alloc 10\nmain;other 100\n";

#[test]
fn a_root_starts_a_tree_of_callees_or_of_callers() {
    let scratch = scratch();
    scratch.write("f", CALLS);
    let view = |view: &str| scratch.run(&format!("pmc-view {view} f"));
    let under = counts([("alloc;refill", 50), ("alloc;alloc", 40), ("alloc", 10)]);
    assert_eq!(view("folded --root '^alloc$'").folded(), under);
    view("callgraph --callers --root '^alloc$'")
        .shows("Total Self Function 100.0% 50.0% alloc 90.0% ├ parse")
        .shows("40.0% 40.0% ├ alloc")
        .shows("10.0% 10.0% └ render");
    view("flamegraph --callers --root '^alloc$'")
        .shows("alloc (100 samples")
        .shows("parse (50 samples");
    view("flamegraph --callers").shows("other (100 samples").shows("callers above callees");
    view("top --sort total --limit 2").shows("100.0% main 50.0% 100 50.0% other");
    for tree in ["callgraph", "flamegraph"] {
        view(&format!("{tree} --callers --root alloc --hide alloc")).fails(1, "removes the frames");
    }
    view("top --root nothing").warns("the busiest functions are: other");
}

#[test]
fn one_side_s_frames_can_be_kept_with_all_samples() {
    let mut app = Fixture::new();
    let user = |app: &Fixture, name| BIAS + app.library.start(name) + 1;
    for name in ["a", "b"] {
        let stack = [1 << 63, user(&app, name), user(&app, "main")];
        app.log.samples(10, &stack);
    }
    app.samples(5, "main;c");
    assert_eq!(
        app.view("folded --frames kernel").folded(),
        counts([("[unknown]", 20), ("[user]", 5)])
    );
    let in_user = counts([("main;a", 10), ("main;b", 10), ("main;c", 5)]);
    assert_eq!(app.view("folded --frames user").folded(), in_user);
}

#[test]
fn a_hidden_callee_stays_a_call_in_an_annotation() {
    let mut app = Fixture::new();
    app.samples(30, "main;a").samples(10, "main").save();
    let listing = app.scratch.run("pmc-view annotate log main --hide '^a$' --sysroot root");
    listing.shows("main in app.so: 10 samples of its own (25.0% of all), 30 in its calls");
}

#[test]
fn an_annotation_never_replaces_its_source() {
    let scratch = namesakes("-g");
    let source = scratch.read("x.c");
    let map = format!("--source-map {0}={0}", scratch.path("").display());
    scratch
        .run(&format!("pmc-view annotate log step --sysroot root {map} -o x.c"))
        .fails(1, "input");
    assert_eq!(scratch.read("x.c"), source);
}

#[test]
fn each_sample_has_a_line_in_the_order_of_time() {
    let app = Fixture::busy();
    let lines = app.view("samples").ok().out;
    assert_eq!(lines.lines().count(), 100);
    assert_eq!(
        lines.lines().next(),
        Some("0.005000000 [000] red 700/1 tenant=acme cycles 1000 main;a;b")
    );
    let lines = app.view("samples --tid 2 --format json").ok().out;
    let first: serde_json::Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    assert_eq!(lines.lines().count(), 30);
    let fields = ["seconds", "cpu", "thread", "period", "stack"].map(|field| &first[field]);
    assert_eq!(json!(fields), json!([2.0, 1, "blue", 1000, ["main", "a"]]));
}

#[test]
fn a_long_name_keeps_the_function_s_own() {
    let scratch = scratch();
    let name =
        format!("std::vector<{}>::_M_realloc_insert(int)", "std::pair<int, long>, ".repeat(700));
    scratch.write("f", format!("main;{name} 10\nmain 90\n"));
    let picture =
        scratch.run("pmc-view flamegraph f").shows("_M_realloc_insert(…) (10 samples").out;
    assert!(!picture.contains("pair"));
}

#[test]
fn a_picture_has_at_most_25000_frames() {
    let scratch = scratch();
    let mut random = 1u64;
    let mut name = || {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        format!("f{}", random >> 61)
    };
    let mut line = |_| Vec::from_iter((0..100).map(|_| name())).join(";") + " 1\n";
    scratch.write("f", String::from_iter((0..2000).map(&mut line)));
    let picture = scratch.sh("pmc-view flamegraph f");
    assert!(
        (100..=25_001).contains(&picture.matches("<title>").count()) && picture.len() < 8 << 20
    );
}

#[test]
fn inlined_copies_join_their_own_function_and_no_other() {
    let scratch = scratch();
    let inlined = |caller| {
        format!("static inline __attribute__((always_inline)) void step(void) {{ __asm__(\".fill 64, 1, 0\"); }}
            void {caller}(void) {{ step(); }}")
    };
    scratch.write("x/util.c", inlined("from_x") + "void (*out_of_line)(void) = step;");
    scratch.write("y/util.c", inlined("from_y"));
    scratch.write("bare.c", "__attribute__((used)) static void step(void) {}");
    scratch.sh("cc -c bare.c");
    let app = scratch.link("root/app", "-shared -g -O1 x/util.c y/util.c bare.o", "");
    let steps = scratch.sh("nm -n root/app | sed -n 's/ t step$//p'");
    let steps: Vec<_> = steps.lines().map(|line| u64::from_str_radix(line, 16).unwrap()).collect();
    let middle = |name| app.start(name) + 32;
    let mut log = LogBuilder::default();
    log.page_shift(12).map(BIAS + app.mapped_at(12), "/app");
    for (count, address) in
        [(1, steps[0]), (2, middle("from_x")), (4, middle("from_y")), (8, steps[1])]
    {
        log.samples(count, &[BIAS + address]);
    }
    log.save(&scratch);
    let tree =
        scratch.run("pmc-view callgraph log --root step --sysroot root --format json").json();
    let totals = tree["nodes"].as_array().unwrap().iter().map(|node| node["total"].clone());
    assert_eq!(json!(Vec::from_iter(totals)), json!([8, 4, 3]), "{tree}");
}
