//! Logs from real kernels, against counts that other means gave.

use std::path::Path;

use serde_json::{Value, json};
use testkit::{Counts, Scratch, in_repository, in_shared, read_text, stand_in_root, truth};

use crate::scratch;

/// Checks the total of each event, and the samples of each function in the images that `is_ours`.
fn check(scratch: &Scratch, folder: &Path, log: &str, root: &str, is_ours: impl Fn(&str) -> bool) {
    let rows = truth(&folder.join(format!("truth/{log}.txt")));
    let arguments =
        format!("{}/{log}.pmclog --sysroot {root} --no-inline --format json", folder.display());
    let total = scratch.run(&format!("pmc-view info {arguments}")).json()["samples"].as_u64();
    assert_eq!(total, Some(rows.iter().map(|row| row.0).sum()), "{log}");
    for event in std::collections::BTreeSet::from_iter(rows.iter().map(|row| &row.1)) {
        let rows = rows.iter().filter(|row| row.1 == *event);
        let top = scratch.run(&format!("pmc-view top {arguments} --event {event}")).json();
        assert_eq!(top["samples"], rows.clone().map(|row| row.0).sum::<u64>(), "{log}");
        let named = rows.filter(|row| is_ours(&row.2) && row.3 != "?");
        let expected: Counts = named.map(|row| (format!("{} {}", row.2, row.3), row.0)).collect();
        let ours = top["rows"].as_array().unwrap().iter().filter_map(|row| {
            let (image, name) = (row["image"].as_str()?.rsplit('/').next()?, row["name"].as_str()?);
            let is_function = !name.contains("+0x") && !name.ends_with("@plt");
            (is_ours(image) && is_function && row["self"] != 0)
                .then(|| (format!("{image} {name}"), row["self"].as_u64().unwrap()))
        });
        assert_eq!(ours.collect::<Counts>(), expected, "{log}");
    }
}

fn logs_in(folder: &Path) -> Vec<String> {
    let names =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter_map(|name| Some(name.strip_suffix(".pmclog")?.to_owned())).collect()
}

fn is_workload(image: &str) -> bool {
    !["kernel", "ld-elf.so.1", "libc.so.7", "libthr.so.3", "pmcstat", "marklog", "runcmds", "?"]
        .contains(&image)
}

#[test]
fn the_kept_logs_give_their_true_counts() {
    let folder = in_repository("tests/logs/freebsd-12.1");
    assert_eq!(logs_in(&folder).len(), 9);
    for log in logs_in(&folder) {
        check(&scratch(), &folder, &log, "$REPO/tests/logs/freebsd-12.1/sysroot", is_workload);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn idle_time_is_unknown_without_names_or_processes() {
    let info = "pmc-view info $SHARED/logs/public/netbenches/logs/fbsd12-atom-r311848.pmclog";
    scratch().run(info).shows("Idle unknown");
    assert!(scratch().run(&format!("{info} --format json")).json()["idle"].is_null());
}

#[test]
fn our_log_from_freebsd_15_is_named_and_mended_without_its_files() {
    let folded =
        "mkdir none; pmc-view folded $REPO/tests/logs/pmcstat-rs/freebsd-15.pmclog --sysroot none";
    let stacks = scratch().run(folded).folded();
    // The skipped caller is main, which libc calls through a pointer.
    let of = |leaf| stacks[&format!("_start;__libc_start1;[gap];{leaf}")];
    assert_eq!(["hot", "warm", "cool"].map(of), [1107, 527, 180]);
    assert_eq!(stacks.values().sum::<u64>(), 2093);
}

#[test]
fn info_says_what_was_inferred_and_what_is_missing() {
    let info = |log: &str| {
        scratch().run(&format!(
            "cd $REPO/tests/logs/freebsd-12.1; pmc-view info {log}.pmclog --sysroot sysroot"
        ))
    };
    info("pie-aslr").shows("its base is inferred from the samples");
    info("lost-tail").shows("no close record");
    let text = info("system-kldload").shows("--kernel-dir DIR").out;
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

#[test]
fn a_log_from_our_recorder_on_freebsd_gives_its_split() {
    let arguments = "$REPO/tests/logs/pmcstat-rs/freebsd-12.1.pmclog --sysroot $REPO/tests/logs/freebsd-12.1/sysroot";
    let top = scratch().run(&format!("pmc-view top {arguments} --format json")).json();
    testkit::assert_split(
        &top,
        &[("lib_crunch", 0.4), ("app_major", 0.3), ("lib_private", 0.2), ("app_minor", 0.1)],
    );
    let info = scratch().run(&format!("pmc-view info {arguments} --format json")).json();
    assert!(
        info["closed"] == true
            && info["page_size_source"] == "recorded"
            && info["cpus"].as_object().unwrap().len() == 2
    );
}

#[test]
#[ignore = "needs ../shared"]
fn every_log_of_freebsd_12_gives_its_true_counts() {
    let (folder, scratch) = (in_shared("logs/freebsd-12.1"), scratch());
    assert_eq!(logs_in(&folder).len(), 35);
    for log in logs_in(&folder) {
        check(&scratch, &folder, &log, "$SHARED/logs/freebsd-12.1/sysroot", is_workload);
        stand_in_root(&scratch, &log);
        // The system's libraries have aliases, among which the truth chooses otherwise.
        check(&scratch, &folder, &log, "root", |image| {
            is_workload(image) || image == "ld-elf.so.1"
        });
        for view in ["info", "dump", "callgraph", "folded", "flamegraph"] {
            scratch.sh(&format!(
                "pmc-view {view} {}/{log}.pmclog --sysroot root -o out",
                folder.display()
            ));
        }
    }
}

fn public(view: &str, log: &str) -> testkit::Outcome {
    scratch().run(&format!("pmc-view {view} $SHARED/logs/public/netbenches/logs/{log}.pmclog"))
}

#[test]
#[ignore = "needs ../shared"]
fn the_public_logs_give_the_totals_cpus_and_images_of_their_readme() {
    let readme = read_text(&in_shared("logs/public/README.md"));
    let rows = readme.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let rows: Vec<_> =
        rows.filter(|cells| cells.len() == 11 && cells[1].starts_with("`fbsd")).collect();
    assert_eq!(rows.len(), 9);
    let pairs = |cell: &str, separator| -> Value {
        let pairs = cell.split(", ").map(|pair| pair.split_once(separator).unwrap());
        pairs.map(|(name, count)| (name.to_owned(), json!(count.parse::<u64>().unwrap()))).collect()
    };
    for cells in rows {
        let log = cells[1].trim_matches('`');
        let info = public("info --format json", log).json();
        assert_eq!(
            (info["samples"].to_string(), &info["cpus"]),
            (cells[3].into(), &pairs(cells[4], ':')),
            "{log}"
        );
        let top = public("top --by image --format json", log).json();
        let images = top["rows"].as_array().unwrap().iter().filter(|row| row["self"] != 0);
        let images = images.map(|row| {
            (row["name"].as_str().unwrap().rsplit('/').next().unwrap(), row["self"].clone())
        });
        assert_eq!(Value::from_iter(images), pairs(cells[8], ' '), "{log}");
        let stacks = public("folded", log).folded();
        let deepest = stacks.keys().map(|stack| stack.split(';').count()).max().unwrap();
        assert!(cells[6].starts_with(&format!("{deepest} /")), "{log}");
        assert_eq!(stacks.values().sum::<u64>(), info["samples"]);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn info_describes_the_public_logs() {
    let info = public("info", "fbsd15-pf-inet4").shows("0x6a (GenuineIntel-6-4D-8): 3994 samples");
    info.shows("samples on 2 of 8 CPUs")
        .shows("Time span 1.7 s")
        .shows("1369 missing* /boot/kernel/pf.ko");
    public("info", "fbsd12-atom-r311848").shows("4.2 s, from 0.0 to 4.2 s");
}

#[test]
fn a_stock_log_s_stacks_at_the_kernel_s_limit_hang_under_cut() {
    let logs = "$REPO/tests/logs/freebsd-12.1";
    let stacks =
        scratch().run(&format!("pmc-view folded {logs}/tree.pmclog --sysroot {logs}/sysroot"));
    let stacks = stacks.folded();
    let cut: Vec<_> = stacks.iter().filter(|(stack, _)| stack.starts_with("[cut]")).collect();
    assert!(cut.iter().all(|(stack, _)| stack.starts_with("[cut];abyss;")), "{cut:?}");
    assert_eq!(cut.iter().map(|(_, samples)| **samples).sum::<u64>(), 149);
}
