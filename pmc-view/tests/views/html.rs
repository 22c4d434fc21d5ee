//! The pages of `html` and `diff`, and the script of the SVGs. `tests/browser` uses them in Chromium.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::interactive::with_two_events;
use crate::{Fixture, scratch};

const NODE: &str = "node $REPO/tests/browser";
const WAITS: &str = "$REPO/tests/logs/pmcstat-rs/waits.pmclog";
const GRAPHS: &str = "$SHARED/logs/public/netbenches/text";

/// What a page holds for its scripts.
pub fn tables(page: &str) -> Value {
    let packed = page.split(r#"id="tables">"#).nth(1).unwrap().split('<').next().unwrap();
    let packed = BASE64_STANDARD.decode(packed).unwrap();
    serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).unwrap()
}

#[test]
fn the_page_s_health_is_that_of_its_first_event() {
    let fixture = with_two_events();
    let (info, page) = (fixture.view("info").ok().out, fixture.view("html").ok().out);
    let unnamed = info.lines().find(|line| line.starts_with("Unnamed")).unwrap();
    assert!(page.contains(unnamed), "{unnamed}");
}

#[test]
fn damage_is_told_for_every_event_and_missing_names_only_for_their_own() {
    let fixture = with_two_events();
    let page = fixture.scratch.sh("head -c -9 log | pmc-view html - --sysroot root --cpu 1");
    let events = &tables(&page)["events"];
    let [first, second] = [0, 1].map(|at| events[at]["warnings"].to_string());
    assert!(
        first.contains("cut short") && first.contains("16.7% of samples have no name"),
        "{first}"
    );
    assert!(second.contains("cut short") && !second.contains("no name"), "{second}");
    assert_eq!(events[1]["notes"][0], "filtered by --cpu 1");
}

#[test]
fn a_page_names_all_its_inputs_and_knows_which_events_are_empty() {
    let run =
        |rest: &str| tables(&scratch().sh(&format!("cp {WAITS} a; cp a b; pmc-view html {rest}")));
    assert_eq!(run("a b")["events"][0]["notes"][0], "the sum of 2 inputs: a, b");
    let events = run("a --comm holder --time 0.05..0.1")["events"].as_array().unwrap().clone();
    assert_eq!([&events[0]["isEmpty"], &events[events.len() - 1]["isEmpty"]], [true, false]);
}

#[test]
fn an_empty_page_says_why_and_does_not_tell_what_was_filtered_out() {
    let outcome = Fixture::busy().view("html --label tenant=nobody").warns("tenant=acme");
    let tables = tables(&outcome.out);
    assert!(tables["emptiness"].as_str().unwrap().contains("filters"));
    assert!(!format!("{tables}{}", outcome.out).contains("acme"));
}

#[test]
fn source_text_is_included_only_when_asked_for_and_if_all_may_read_it() {
    let source = "int main(void) { return 0; /* a remark */ }";
    let mut fixture = Fixture::of("-g", source);
    let path = format!("root{}", fixture.scratch.path("source.c").display());
    fixture.scratch.write(&path, source);
    fixture.samples(5, "main");
    let code = |options: &str| {
        tables(&fixture.view(&format!("html {options}")).ok().out)["code"].to_string()
    };
    assert!(code("").contains("ret") && !code("").contains("a remark"));
    assert!(!code("--no-code").contains("ret"));
    assert!(code("--sources").contains("a remark"));

    fixture.scratch.sh("chmod 600 source.c");
    let private = fixture
        .scratch
        .run("pmc-view html log --debug-dir root/lib --sources")
        .warns("not every user may read it");
    assert!(!tables(&private.out).to_string().contains("a remark"));
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_page_answers_clicks_keys_and_its_address() {
    with_two_events().scratch.sh(&format!(
        "pmc-view html log --sysroot root -o page.html; {NODE}/controls.cjs page.html"
    ));
}

/// Returns the number of cases in which code was compared too.
fn compare(scratch: &testkit::Scratch, input: &str, cases: &[(&str, &str)]) -> usize {
    let cases = String::from_iter(
        cases.iter().map(|(address, options)| format!(" '{address}' \"{options}\"")),
    );
    let script = format!(
        "pmc-view html {input} -o page.html; {NODE}/figures.cjs page.html \"{input}\" {cases}"
    );
    scratch.sh(&script).lines().count()
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_page_has_the_figures_of_the_command_line() {
    let logs = "$REPO/tests/logs";
    let cases = [
        ("", ""),
        ("hide=hot", "--hide '^hot$'"),
        ("focus=main&hide=middle&hide=main", "--focus '^main$' --hide '^(middle|main)$'"),
        ("side=user", "--user --frames user"),
    ];
    let input = format!("{logs}/perf/plain.data --sysroot {logs}/perf/sysroot");
    assert_eq!(compare(&scratch(), &input, &cases), cases.len());
    let cases = [
        ("event=wall", "--event wall"),
        ("event=wall&time=0.05..0.1", "--event wall --time 0.05..0.1"),
        ("event=off-cpu&state=blocked&thread=pool", "--event off-cpu --state blocked --comm pool"),
        ("event=wall&side=kernel&cpu=1", "--event wall --kernel --frames kernel --cpu 1"),
    ];
    compare(&scratch(), WAITS, &cases);
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_page_of_a_large_log_has_them_too() {
    let mut fixture = Fixture::busy();
    fixture.samples(500_000, "main;a;b;c").save();
    let cases = [("", ""), ("function=a", "")];
    assert_eq!(compare(&fixture.scratch, "log --sysroot root", &cases), 2);
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_page_shows_states_and_wakers() {
    scratch().sh(&format!("pmc-view html {WAITS} -o page.html; {NODE}/waits.cjs page.html"));
}

#[test]
#[ignore = "needs Chromium, Playwright and ../shared"]
fn a_router_s_pages_and_pictures_can_be_searched_and_read() {
    let (scratch, rss) = (scratch(), format!("{GRAPHS}/fbsd16-amd-rss.graph"));
    let cases = [
        ("", ""),
        ("idle=no&focus=ip_input", "--no-idle --focus '^ip_input$'"),
        ("idle=no", "--no-idle"),
    ];
    compare(&scratch, &rss, &cases);
    let both = format!("{GRAPHS}/fbsd16-amd-norss.graph {rss}");
    scratch.sh(&format!(
        "{NODE}/router.cjs page.html
        pmc-view diff {both} -o diff.html; {NODE}/diff.cjs diff.html \"{both}\"
        pmc-view diff {both} -o diff.svg; pmc-view flamegraph {rss} -o flame.svg
        {NODE}/pictures.cjs flame.svg diff.svg"
    ));
}
