//! `diff`, and ratios of events.

use serde_json::json;

use crate::{Fixture, scratch};

#[test]
fn a_rebuild_is_compared_by_shares_and_noise_is_marked() {
    let mut before = Fixture::new();
    before.samples(500, "main;a").samples(300, "main;b").samples(200, "main;c").save();
    let mut after = Fixture::of(
        "",
        r#"void fresh(void) {} void a(void) {} void b(void) __asm__("b.isra.7"); void b(void) {} int main(void) {}"#,
    );
    after.samples(1020, "main;a").samples(180, "main;b.isra.7").samples(800, "main;fresh").save();
    let (before, after) = (before.scratch.path("").display().to_string(), &after.scratch);
    let diff = |options: &str| {
        after.run(&format!("pmc-view diff --shares {before}/log log --before-sysroot {before}/root --after-sysroot root {options}"))
    };

    let table = diff("--format json").json();
    let row = |index: usize| {
        json!(
            ["name", "before", "after", "noise", "only"].map(|field| &table["rows"][index][field])
        )
    };
    assert_eq!(
        json!([0, 1, 2, 3].map(row)),
        json!([
            ["fresh", 0, 800, false, "after"],
            ["b", 300, 180, false, null],
            ["c", 200, 0, false, "before"],
            ["a", 500, 1020, true, null]
        ])
    );
    diff("").shows("- 40.0% +40.00 fresh").shows("50.0% 51.0% ~ +1.00 a");
    diff("--by image").shows("100.0% 100.0% ~ +0.00 app.so");
    let picture = diff("--flamegraph")
        .shows("<title>c (20.0% before, 0.0% after, -20.00)</title>")
        .shows("+1.00, within noise)")
        .out;
    let colour = |name: &str| {
        picture
            .split(&format!("<title>{name} ("))
            .nth(1)
            .unwrap()
            .split("fill=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        ["fresh", "c", "a"].map(colour),
        ["rgb(245,70,60)", "rgb(70,130,245)", "rgb(220,220,220)"]
    );
    assert!(!picture.contains('\u{e000}'));
}

#[test]
fn a_ratio_is_a_column_and_a_colour() {
    let mut fixture = Fixture::new();
    fixture.samples(100, "main;a").samples(24, "main;b").log.event("instructions");
    fixture.samples(25, "main;a").samples(99, "main;b");
    fixture
        .view("top --ratio cycles/instructions")
        .shows("is 1.00 overall")
        .shows("80.6% 100 80.6% 4.00 app.so a")
        .shows("~ 0.242 app.so b");
    let rows = &fixture.view("top --ratio instructions/cycles --format json").json()["rows"];
    assert_eq!(rows[0]["ratio"], 4.125);
    assert_eq!([&rows[0]["rough"], &rows[1]["rough"]], [true, false]);
    fixture
        .view("flamegraph --ratio cycles/instructions")
        .shows("<title>a (80.6%, cycles/instructions 4.00)</title>")
        .shows("rgb(245,70,60)");
    fixture.view("top --ratio cycles/misses").fails(1, "the events are: cycles, instructions");
}

#[test]
#[ignore = "needs ../shared"]
fn the_public_pairs_show_their_change() {
    let first = |pair: &str| {
        let table = scratch()
            .run(&format!(
                "cd $SHARED/logs/public/netbenches; pmc-view diff --no-idle --format json {pair}"
            ))
            .json();
        json!(["name", "noise"].map(|field| &table["rows"][0][field]))
    };
    assert_eq!(
        first("logs/fbsd15-simpletx-off.graph logs/fbsd15-simpletx-on.graph"),
        json!(["iflib_completed_tx_reclaim", false])
    );
    assert_eq!(
        first("text/fbsd16-amd-norss.graph text/fbsd16-amd-rss.graph"),
        json!(["toeplitz_hash", false])
    );
}

#[test]
fn inlined_frames_that_only_one_side_can_have_are_no_change() {
    let source = "static inline __attribute__((always_inline)) void b(void) { __asm__(\".fill 64, 1, 0\"); } void a(void) { b(); }";
    let mut app = Fixture::of("-g", source);
    app.log.samples(50, &[crate::BIAS + app.library.start("a") + 32]);
    app.view("folded").shows("a;b 50");
    app.scratch.sh("cp -R root bare; strip -g bare/lib/app.so");
    let outcome = app
        .view("diff --before-sysroot bare --format json log")
        .warns("only one side has DWARF for app.so");
    let rows = outcome.json()["rows"].take();
    assert_eq!((rows.as_array().unwrap().len(), &rows[0]["change"]), (1, &0.0.into()));
}

#[test]
fn a_ratio_that_rests_on_few_samples_is_marked() {
    let mut app = Fixture::new();
    app.samples(60, "a").samples(40, "b").log.event("instructions");
    let top = app.samples(30, "a").samples(2, "b").view("top --ratio cycles/instructions");
    top.shows("60.0% 2.00 app.so a").shows("40.0% ~ 20.0 app.so b");
}
