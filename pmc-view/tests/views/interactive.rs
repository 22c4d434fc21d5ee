//! The browser and the progress bar.

use testkit::Terminal;

use crate::Fixture;

pub fn with_two_events() -> Fixture {
    let mut fixture = Fixture::busy();
    fixture.log.event("</script><script>alert(1)</script>");
    fixture.samples(7, "main;c").save();
    fixture
}

#[test]
#[ignore = "needs tmux"]
fn the_browser_takes_its_keys() {
    let terminal = Terminal::new(with_two_events().scratch);
    terminal
        .press("'echo before; pmc-view browse log --sysroot root && echo after$?' Enter")
        .shows("cycles: 100 samples, all threads");
    terminal.shows("40.0%  *40.0%  a  *20.0%  *20.0%  c");
    terminal.press("Tab Enter").shows("30.0%  *70.0%  main  *40.0%  *40.0%  b");
    terminal
        .press("z")
        .shows("70 samples, all threads, in a")
        .press("u t")
        .shows("40 samples, thread red");
    terminal
        .press("T e")
        .shows("7 samples, all threads")
        .press("e / m a i")
        .shows("Find: mai")
        .shows("30.0%  *70.0%  a");
    terminal
        .press("Enter a")
        .shows("call .*<a@plt>")
        .shows("^main──")
        .press("x ?")
        .shows("Show the call tree")
        .press("x w")
        .shows("has no waits")
        .press("x c")
        .shows("▾ main")
        .shows("20.0% .*    c$")
        .press("Down Left")
        .shows("70.0% .* ▸ a")
        .press("Right Right")
        .shows("Callers")
        .press("q")
        .shows("after0")
        .shows("^before");
    terminal.0.run("pmc-view browse log").fails(1, "needs a terminal");
}

#[test]
#[ignore = "needs tmux"]
fn the_browser_shows_waits() {
    let terminal = Terminal::new(crate::scratch());
    terminal
        .press("'pmc-view browse $REPO/tests/logs/pmcstat-rs/waits.pmclog' Enter")
        .shows("all threads");
    terminal.press("w").shows("lock: 1 thread of waits").shows("woken by .*holder");
}

#[test]
#[ignore = "needs tmux"]
fn slow_input_shows_progress_only_on_a_terminal() {
    let terminal = Terminal::new(with_two_events().scratch);
    let slowly = "(cat log; sleep 2) | pmc-view folded - --sysroot root --event cycles --user";
    terminal.press(&format!("'{slowly}' Enter")).shows("^reading").shows("^main;a 30");
    assert!(!terminal.0.sh("cat screen").contains("reading"));
    terminal.0.run(slowly).quiet();
}
