//! The outputs of `-R`, against those of FreeBSD 12.1's own pmcstat and their real readers.

use std::collections::BTreeMap;

use regex::Regex;
use testkit::{LogBuilder, Scratch, in_shared, read_text, stand_in_root};

use crate::scratch;

/// The logs for which pmcstat is right, and the program of each.
const LOGS: [(&str, &str); 7] = [
    ("split", "split"),
    ("split-nochain", "split"),
    ("tree", "tree"),
    ("faults", "faults"),
    ("two-events", "faults"),
    ("overload", "faults"),
    ("userdata", "phases"),
];
const BIAS: u64 = 0x8_0040_0000;
const KEPT: &str =
    "-R $REPO/tests/logs/freebsd-12.1/split.pmclog -r $REPO/tests/logs/freebsd-12.1/sysroot";

fn expected(log: &str, output: &str) -> String {
    read_text(&in_shared(&format!("logs/freebsd-12.1/expected/{log}.{output}.txt")))
}

/// What we print for `log`, with the paths as they were on its machine.
fn ours(scratch: &Scratch, log: &str, flags: &str) -> String {
    stand_in_root(scratch, log);
    scratch
        .sh(&format!("pmcstat-rs -R $SHARED/logs/freebsd-12.1/{log}.pmclog -r root {flags}"))
        .replace("root/", "/")
}

/// For each section and path of names, its whole line: the trees whose leaf is in `program`.
fn graph_lines(graph: &str, program: &str) -> BTreeMap<Vec<String>, String> {
    let (mut lines, mut section, mut path, mut is_own) = (BTreeMap::new(), 0, Vec::new(), false);
    for line in graph.lines().filter(|line| !line.is_empty()) {
        if line.starts_with("@ ") {
            section += 1;
            continue;
        }
        let depth = line.len() - line.trim_start().len();
        is_own = if depth == 0 { line.ends_with(&format!("/{program}")) } else { is_own };
        path.truncate(depth);
        path.push(format!("{section} {}", line.split_whitespace().nth(2).unwrap()));
        // pmcstat leaves unmapped samples out of the total that a leaf's share is of.
        lines.extend(is_own.then(|| (path.clone(), line[if depth == 0 { 5 } else { 0 }..].into())));
    }
    lines
}

#[test]
#[ignore = "needs ../shared"]
fn call_graphs_and_statistics_equal_pmcstat_s() {
    let scratch = scratch();
    for (log, program) in LOGS {
        let statistics = ours(&scratch, log, "-G graph");
        let graph = String::from_utf8(scratch.read("graph")).unwrap().replace("root/", "/");
        let mut ours = graph_lines(&graph, program);
        let mut theirs = graph_lines(&expected(log, "callgraph"), program);
        assert!(!theirs.is_empty());
        if log == "tree" {
            // pong is sampled before it has a frame, so pmcstat skips the ping that called it.
            let truth = ["1 pong", "1 ping", "1 pong", "1 ping", "1 main"].map(String::from);
            assert!(ours[&truth[..]].contains("[305]"));
            for lines in [&mut ours, &mut theirs] {
                lines.retain(|path, _| path[0] != "1 pong" || path.len() == 1);
            }
        }
        assert_eq!(ours, theirs, "{log}");
        let head = |text: &str| text.lines().take(3).collect::<Vec<_>>().join("\n");
        assert_eq!(head(&statistics), head(&expected(log, "stats")), "{log}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn dumps_equal_pmcstat_s_but_for_the_changes_of_freebsd_14() {
    let (event_name, second_address) =
        (r#"(?m)^(allocatedyn \S+) "[^"]*""#, r"(?m)^(exec +\S+ \S+ \S+) 0x0");
    let without =
        |pattern, text: &str| Regex::new(pattern).unwrap().replace_all(text, "$1").into_owned();
    for (log, _) in LOGS {
        let ours = without(second_address, &without(event_name, &ours(&scratch(), log, "")));
        let theirs = without(event_name, &expected(log, "dump"));
        let difference = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
        assert_eq!((difference, ours.len()), (None, theirs.len()), "{log}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn leaves_and_histograms_equal_pmcstat_s() {
    let scratch = scratch();
    for log in ["split", "tree", "two-events"] {
        let in_program = |text: String| -> Vec<String> {
            text.lines()
                .filter(|line| line.find(' ') == Some("0x201000".len()))
                .map(Into::into)
                .collect()
        };
        let theirs = in_program(expected(log, "annotate"));
        assert!(
            theirs.len() > 1000 && in_program(ours(&scratch, log, "-q -m -")) == theirs,
            "{log}"
        );
    }
    for log in ["split", "tree"] {
        ours(&scratch, log, "-g");
        let theirs =
            std::fs::read(in_shared(&format!("logs/freebsd-12.1/expected/{log}.gmon"))).unwrap();
        let histogram_end = u32::from_le_bytes(*theirs[16..].first_chunk().unwrap()) as usize;
        assert_eq!(
            scratch.read(&format!("CLOCK.HARD/{log}.gmon"))[..histogram_end],
            theirs[..histogram_end]
        );
    }
}

/// The costs of each function of `program` and of each call among them, summed over addresses.
fn tree_costs(tree: &str, program: &str) -> BTreeMap<String, Vec<u64>> {
    let (mut costs, mut image, mut function, mut callee) =
        (BTreeMap::<_, Vec<u64>>::new(), "", "", None);
    // The peer found no DWARF, and so has inlined code in the function that holds it.
    fn outer(name: &str) -> &str {
        name.rsplit('@').next().unwrap()
    }
    let mut leaves_program = false;
    for line in tree.lines().skip(5) {
        match line.split_once('=') {
            Some(("ob", path)) => image = path,
            Some(("fn", name)) => function = outer(name),
            Some(("cob", path)) => leaves_program = path != image,
            Some(("cfn", name)) => callee = Some(name),
            Some((key, _)) => assert!(["fl", "cfi", "calls"].contains(&key), "{line}"),
            None => {
                let (numbers, callee) = (line.split(' ').skip(2), callee.take().unwrap_or("self"));
                let is_inside = !std::mem::take(&mut leaves_program) && !callee.contains('@');
                if image.ends_with(&format!("/{program}")) && is_inside {
                    let sums = costs.entry(format!("{function} {callee}")).or_default();
                    sums.resize(numbers.clone().count(), 0);
                    sums.iter_mut()
                        .zip(numbers)
                        .for_each(|(sum, cost)| *sum += cost.parse::<u64>().unwrap());
                }
            }
        }
    }
    costs
}

#[test]
#[ignore = "needs ../shared"]
fn call_trees_equal_pmcstat_s() {
    let unnamed = Regex::new("fn=0x20[0-9a-f]{4}").unwrap();
    for (log, program) in [("split", "split"), ("tree", "tree"), ("two-events", "faults")] {
        let (ours, theirs) = (ours(&scratch(), log, "-q -F -"), expected(log, "calltree"));
        assert!(ours.lines().take(3).eq(theirs.lines().take(3)));
        // pmcstat has no name for the return address of the call that ends this function.
        let theirs = unnamed.replace_all(&theirs, "fn=start_c");
        let (ours, mut theirs) = (tree_costs(&ours, program), tree_costs(&theirs, program));
        assert!(theirs.len() > 4);
        // pmcstat skips the ping between two pongs.
        if let Some(skipped) = theirs.remove("pong pong") {
            theirs.get_mut("ping pong").unwrap()[0] += skipped[0];
            theirs.insert("pong ping".into(), skipped);
        }
        for (key, costs) in theirs {
            assert_eq!(ours.get(&key), Some(&costs), "{log}: {key}");
        }
    }
}

#[test]
#[ignore = "needs callgrind_annotate and gprof"]
fn callgrind_annotate_and_gprof_read_our_files() {
    let scratch = scratch();
    let top = scratch.run("cd $REPO/tests/logs/freebsd-12.1; pmc-view top split.pmclog --sysroot sysroot --format json").json();
    let hot = top["rows"][0]["self"].as_u64().unwrap();
    let listing = scratch
        .sh(&format!("pmcstat-rs {KEPT} -F tree -g; callgrind_annotate --auto=no tree | tr -d ,"));
    assert!(
        listing
            .lines()
            .any(|line| line.starts_with(&format!("{hot} (")) && line.contains(":hot_sixty")),
        "{listing}"
    );
    let listing = scratch.sh(
        "gprof -bp $REPO/tests/logs/freebsd-12.1/sysroot/opt/w/bin/split CLOCK.HARD/split.gmon",
    );
    let share =
        listing.lines().find(|line| line.ends_with("hot_sixty")).unwrap().split_whitespace().next();
    assert!((58.0..62.0).contains(&share.unwrap().parse::<f64>().unwrap()), "{listing}");
}

#[test]
fn the_flags_that_shape_a_report_take_effect() {
    let scratch = scratch();
    let run = |flags: &str| scratch.run(&format!("pmcstat-rs {KEPT} {flags}")).ok().out;
    assert!(run("-G -").contains("_start") && !run("-z 1 -G -").contains("_start"));
    assert!(run("-G graph").contains("#samples/total") && run("-q -G graph").is_empty());
    assert_eq!(run("-v -G graph").lines().count(), 10);
    assert_eq!([run("-q -i 1 -G -"), run("-q -c 7 -G -")], ["", ""]);
    assert!(run("-q -a -").contains(" hot_sixty ./src/split.c:"));
    assert!(run("-q -T").contains("split      hot_sixty"));

    scratch.sh("mkdir narrow wide");
    assert!(run("-q -g -D narrow -M -").contains("/split\" => \"split.gmon\" CLOCK.HARD/"));
    run("-g -e -D wide");
    let size = |folder| scratch.read(&format!("{folder}/CLOCK.HARD/split.gmon")).len();
    assert!(size("wide") > 2 * size("narrow"));
}

#[test]
fn counts_are_in_proportion_to_the_weights_and_add_up_to_the_samples() {
    let scratch = scratch();
    let library = scratch.link("root/app", "-shared", "void burst(void) {} void trickle(void) {}");
    let mut log = LogBuilder::default();
    log.page_shift(12).map(BIAS + library.mapped_at(12), "/app");
    for _ in 0..10 {
        log.period(81).samples(1, &[BIAS + library.start("burst")]);
        log.period(1).samples(9, &[BIAS + library.start("trickle")]);
    }
    log.save(&scratch);
    let run = |flags: &str| scratch.run(&format!("pmcstat-rs -q -R log -r root {flags}"));
    run("-G -").shows("@ cycles [100 samples] 90.00% [90] burst").shows("10.00% [10] trickle");
    run("-T").shows("Samples: 100").shows("90.0 app burst");
    let costs = tree_costs(&run("-F -").ok().out, "app");
    assert_eq!([&costs["burst self"], &costs["trickle self"]], [&[90], &[10]]);
    run("-g").ok();
    let gmon = scratch.read("cycles/app.gmon");
    let counters = gmon[40..].as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
    assert_eq!(Vec::from_iter(counters.filter(|&count| count > 0)), [90, 10]);
}

#[test]
fn the_top_screen_refuses_the_files_that_other_reports_refuse() {
    let scratch = scratch();
    let source = r#"void hot(void) { __asm__(".fill 400, 1, 0x90"); }"#;
    let library = scratch.link("root/app", "-shared", source);
    let mut log = LogBuilder::default();
    log.page_shift(12).map(BIAS + library.mapped_at(12), "/app");
    // No return address follows a call, and many samples lie past the end of its code.
    for offset in 0..40 {
        let inside = BIAS + library.start("hot") + 20 + offset;
        log.samples(1, &[inside, inside + 100]).samples(1, &[inside + (1 << 16)]);
    }
    log.save(&scratch);
    for report in ["-G -", "-T"] {
        let outcome = scratch.run(&format!("pmcstat-rs -R log -r root {report}"));
        assert!(!outcome.warns("its names are not used").out.contains("hot"), "{report}");
    }
}
