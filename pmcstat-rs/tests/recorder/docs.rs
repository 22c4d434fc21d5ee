//! The commands that the README, the docs, the manual pages and `--help` show.

use testkit::{Scratch, in_repository, read_text};

use crate::with_programs;

/// `.ci/run` builds, tests and installs for real, so here cargo only starts what is built.
const CARGO: &str =
    r#"cargo() { if [ "$1" = run ]; then shift 3; program=$1; shift 2; "$program" "$@"; fi; }"#;

fn pages() -> Vec<(String, String)> {
    let files =
        ["docs", "man"].into_iter().flat_map(|folder| in_repository(folder).read_dir().unwrap());
    let paths = files.map(|entry| entry.unwrap().path()).chain([in_repository("README.md")]);
    paths
        .filter(|path| path.is_file())
        .map(|path| (path.display().to_string(), read_text(&path)))
        .collect()
}

/// A folder with what the examples take for granted.
fn workplace() -> Scratch {
    let scratch = with_programs("split");
    scratch.write("program", "#!/bin/sh\nexec ./split 100\n");
    scratch.write("Makefile", "all:\n\t./program\n");
    scratch.sh("chmod +x program; cp program server; ln -s $REPO/tests tests");
    scratch
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A block of text that directly follows commands is their output, unless `<!-- varies -->` parts them.
#[test]
#[ignore = "needs root, PostgreSQL and clang-19"]
fn each_block_of_commands_runs_and_prints_what_its_page_shows() {
    let mut compared = 0;
    for (page, text) in pages() {
        let (mut script, mut shown, mut count) = (CARGO.to_owned(), Vec::new(), 0);
        let parts: Vec<_> = text.split("```").collect();
        for index in (1..parts.len()).step_by(2) {
            let (language, block) = parts[index].split_once('\n').unwrap();
            let command = match language {
                "sh" => block,
                "text" if parts[index - 1].trim().is_empty() => {
                    shown.push((count, block));
                    continue;
                }
                _ => continue,
            };
            count += 1;
            script += &format!("\n{{\n{command}}} > output{count} 2>&1");
        }
        let scratch = workplace();
        let outcome = scratch.run(&script);
        assert!(
            outcome.status == Some(0),
            "{page}:\n{}",
            scratch.sh("tail $(ls -t output* | head -n 1)")
        );
        for (number, block) in shown {
            let output = String::from_utf8(scratch.read(&format!("output{number}"))).unwrap();
            for line in block.lines() {
                assert!(
                    words(&output).contains(&words(line)),
                    "{page} shows\n{line}\nbut it is\n{output}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 50, "only {compared} lines were compared");
}

/// The whole commands in a text's prose, tables and console listings.
fn sketches(text: &str) -> Vec<String> {
    let text = text.replace(r"\(aq", "'").replace(r"\(ha", "^");
    let is_outside =
        |part: &(usize, &str)| part.0.is_multiple_of(2) || part.1.starts_with("console");
    let parts = text.split("```").enumerate().filter(is_outside);
    let pieces = parts.flat_map(|part| part.1.split(['`', '\n']));
    let commands = pieces.filter_map(|piece| {
        let command =
            ["$ ", "# ", ".Dl ", "Example: "].iter().find_map(|lead| piece.strip_prefix(lead));
        let command = command.unwrap_or(piece).trim().split("  ").next()?;
        let operands =
            [".pmclog", ".tar.gz", "LOG", "pt.bin", "perf.data", " cycles", "./program", " -t "];
        let is_whole = operands.iter().any(|operand| command.contains(operand))
            && !command.contains("[OPTIONS]");
        (is_whole && (command.starts_with("pmc-view ") || command.starts_with("pmcstat-rs -")))
            .then_some(command)
    });
    let fill = |word| match word {
        "LOG" | "$LOG" => "out.pmclog",
        "N" | "PID" | "1234" => "$target",
        "FORMAT" => "pprof",
        word => word,
    };
    commands.map(|command| command.split(' ').map(fill).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
#[ignore = "needs root and make"]
fn each_other_command_works_or_lacks_only_what_this_machine_does() {
    // Counters, processes, functions and traces that the reader has, and a terminal.
    let lacks = [
        "no such counter",
        "cpi.pmclog: No such",
        "has no mappings",
        "has no waits",
        "called ip_input",
        "no sample is an IBS",
        "pt.bin",
        "perf.data: No such",
        "maps.txt: No such",
        "app: No such",
        "needs a terminal",
    ];
    let scratch = workplace();
    scratch.sh("cp split nginx; pmcstat-rs -q -P cycles -O kept ./program; pmc-view archive kept -o out.tar.gz");
    let help = "pmcstat-rs --help; for view in $(pmc-view --help | grep -o '^  [a-z]*'); do pmc-view help $view; done";
    let texts = pages().into_iter().map(|page| page.1).chain([scratch.sh(help)]);
    let commands: std::collections::BTreeSet<_> = texts.flat_map(|text| sketches(&text)).collect();
    assert!(commands.len() > 40, "{commands:#?}");
    for command in commands {
        // Some record until they are interrupted.
        let limit =
            if command.starts_with("pmcstat-rs") { "timeout --preserve-status 1" } else { "" };
        let outcome = scratch.run(&format!(
            "for name in out before after router big; do cp kept $name.pmclog; done
             ./nginx 100000 & target=$!; trap 'kill $target' EXIT; {limit} {command}"
        ));
        let is_excused = matches!(outcome.status, Some(1 | 71))
            && lacks.iter().any(|lack| outcome.err.contains(lack));
        assert!(outcome.status == Some(0) || is_excused, "{command}: {}", outcome.err);
    }
}
