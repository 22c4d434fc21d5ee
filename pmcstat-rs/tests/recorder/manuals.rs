//! The manual pages and `--help` keep up with the programs.

use testkit::{in_repository, read_text};

use crate::scratch;

/// The options that begin the lines of a `--help`, as mdoc's `Fl` takes them.
fn options(help: &str) -> Vec<&str> {
    let lines = help.lines().filter(|line| !line.starts_with("        "));
    let words =
        lines.flat_map(|line| line.split_whitespace().map_while(|word| word.strip_prefix('-')));
    words.map(|word| word.trim_end_matches([',', '.'])).collect()
}

#[track_caller]
fn assert_in_page(page: &str, r#macro: &str, names: &[&str]) {
    let text = read_text(&in_repository(page));
    let words: Vec<_> = text
        .split_whitespace()
        .map(|word| word.trim_start_matches('.').replace("\\&", ""))
        .collect();
    let is_missing =
        |name: &&&str| !words.windows(2).any(|pair| pair[0] == r#macro && pair[1] == **name);
    let missing: Vec<_> = names.iter().filter(is_missing).collect();
    assert!(!names.is_empty() && missing.is_empty(), "{page} lacks {missing:?} of {names:?}");
}

#[test]
fn every_option_and_view_is_in_its_page_and_every_view_has_an_example() {
    let scratch = scratch();
    assert_in_page("man/pmcstat-rs.8", "Fl", &options(&scratch.sh("pmcstat-rs --help")));
    let help = scratch.sh("pmc-view --help");
    let listed = help.split_once("Views:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let views: Vec<_> = listed
        .filter_map(|line| line[2..].split(' ').next())
        .filter(|view| !["", "help"].contains(view))
        .collect();
    assert_in_page("man/pmc-view.1", "Cm", &views);
    for view in views {
        let help = scratch.sh(&format!("pmc-view {view} --help"));
        assert_in_page("man/pmc-view.1", "Fl", &options(&help));
        assert!(
            help.split_once("Example")
                .is_some_and(|(_, rest)| rest.contains(&format!("pmc-view {view}"))),
            "{view}"
        );
    }
}

#[test]
#[ignore = "needs mandoc"]
fn the_pages_are_clean_mdoc() {
    assert_eq!(scratch().run("mandoc -Tlint $REPO/man/*").quiet().out, "");
}
