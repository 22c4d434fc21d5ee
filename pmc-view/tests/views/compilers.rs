//! The profiles for compilers, with their real readers.
//!
//! No machine here records branch stacks, so a program is single-stepped and its true branches are
//! written as perf.data. llvm-profgen and perf2bolt read that file too.

use std::collections::{BTreeMap, HashSet};

use testkit::{PerfFile, Scratch};

use crate::{SPLIT, scratch};

const STACK_DEPTH: usize = 32;
const BUILD: &str =
    "clang-19 -O2 -g -fdebug-info-for-profiling -Wl,--emit-relocs $REPO/tests/programs/machine.c";

/// A folder with `app`, and its branches in `data`.
fn stepped(build: &str) -> Scratch {
    let scratch = scratch();
    let steps = scratch.sh(&format!("{build} -no-pie -o app; cc -O1 $REPO/tests/programs/trace/step.c -o step; ./step $PWD/app 1500"));
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap();
    let jumps =
        scratch.sh(r"objdump -d --no-show-raw-insn app | awk '/:\t(bnd )?jmp / { print $1 }'");
    let jumps: HashSet<_> = jumps.lines().map(|line| hex(line.trim_end_matches(':'))).collect();
    let steps = steps.lines().filter_map(|line| line.strip_prefix("0x")?.split_once(' '));
    let steps = Vec::from_iter(steps.map(|(address, rest)| (hex(address), &rest[..1])));
    let taken =
        steps.windows(2).filter(|pair| "!cCJr".contains(pair[0].1) || jumps.contains(&pair[0].0));
    let taken = Vec::from_iter(taken.map(|pair| [pair[0].0, pair[1].0, 2]));

    let pid = scratch.sh("cat pid").trim().parse().unwrap();
    let mut file = PerfFile::new(pid, &scratch.sh("cat maps"));
    for stack in taken.chunks(STACK_DEPTH) {
        file.add_branches(stack[stack.len() - 1][1], &Vec::from_iter(stack.iter().rev().copied()));
    }
    scratch.write("data", file.with_branches());
    scratch
}

/// Each line of a profile that has a count, after the lines that it is nested in.
fn counted_lines(scratch: &Scratch, file: &str) -> Vec<String> {
    let text = scratch.sh(&format!("llvm-profdata-19 merge --sample --text {file} -o -"));
    let (mut path, mut lines) = (Vec::new(), Vec::new());
    for line in text.lines() {
        path.truncate(line.len() - line.trim_start().len());
        path.push(line.trim());
        lines.extend((!line.ends_with(": 0")).then(|| path.join(" / ")));
    }
    lines.sort();
    lines
}

#[test]
fn a_stock_log_gives_lines_by_their_offsets_and_samples_by_their_symbols() {
    let export = |format| {
        scratch()
            .run(&format!("pmc-view export --to {format} {SPLIT}"))
            .warns("split, from plain samples")
            .out
    };
    let profile = export("llvm-sample");
    assert!(
        profile.starts_with("hot_sixty:")
            && profile.contains(": inline_outer:")
            && profile.contains("\n  3: inline_inner:"),
        "{profile}"
    );
    let fdata = export("bolt");
    let lines = fdata
        .strip_prefix("no_lbr cycles\n")
        .unwrap()
        .lines()
        .filter(|line| line.contains(" hot_sixty"));
    assert_eq!(
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>(),
        1622
    );

    let run = |rest: &str| {
        scratch().run(&format!("cd $REPO/tests/logs; pmc-view export --to llvm-sample {rest}"))
    };
    run("pmcstat-rs/linux-v1.pmclog --sysroot .")
        .fails(1, "/opt/w/split has samples, but its file is missing");
    run(&format!("{SPLIT} --image other")).fails(1, "split");
    run("pmcstat-rs/linux-v1.pmclog --sysroot . --image split").fails(1, "its file is missing");
    run(&format!("{SPLIT} --focus nosuch")).fails(1, "no chosen sample is in a program");
    run(&format!("{SPLIT} --hide hot")).fails(2, "--hide");
}

#[test]
#[ignore = "needs clang-19, llvm-19 and perf"]
fn branch_stacks_give_the_profile_of_llvm_profgen_and_clang_applies_it() {
    let scratch = stepped(BUILD);
    scratch.sh("pmc-view export --to llvm-sample data -o ours; llvm-profgen-19 --binary app --perfdata data --output theirs");
    let ours = counted_lines(&scratch, "ours");
    assert_eq!(ours, counted_lines(&scratch, "theirs"));
    for part in [": mix:", ": rotate:", " halve:", " triple:"] {
        assert!(ours.iter().any(|line| line.contains(part)), "{part} in {ours:?}");
    }
    scratch
        .run("perf record -q -N -e cpu-clock:u -o plain ./app 999999; pmc-view export --to llvm-sample data plain")
        .fails(2, "only some of the inputs have branch stacks");
    let rebuild = format!(
        "{BUILD} -fprofile-sample-use=ours -Rpass-analysis=sample-profile -Rpass=pgo-icall-prom -o fast"
    );
    scratch.run(&rebuild).warns("samples from profile").warns("Promote indirect call to halve");
    assert_eq!(scratch.sh("./fast 9999 2>&1"), scratch.sh("./app 9999 2>&1"));
}

/// What BOLT has made of a profile: the counts of the blocks and edges of each function.
fn flow_in_bolt(scratch: &Scratch, profile: &str) -> BTreeMap<String, Vec<u64>> {
    let text = scratch.sh(&format!(
        "llvm-bolt-19 app -data {profile} -o fast -print-cfg -reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions 2>&1"
    ));
    assert!(!text.contains("stale"), "{text}");
    assert_eq!(scratch.sh("./fast 9999 2>&1"), scratch.sh("./app 9999 2>&1"));
    let functions = text.split("Binary Function \"").skip(1).map(|part| {
        let part = part.replace("Exec Count : ", ", count: ");
        let counts = part.split(", count: ").skip(1);
        let counts = counts.filter_map(|rest| rest.split([')', '\n']).next()?.parse().ok());
        (part.split(['"', '/', '.']).next().unwrap().into(), counts.collect())
    });
    functions.collect()
}

#[test]
#[ignore = "needs clang-19, bolt-19 and perf"]
fn branch_stacks_give_bolt_the_edges_of_perf2bolt() {
    for build in [
        BUILD,
        "gcc -O2 -fno-reorder-blocks-and-partition -Wl,--emit-relocs $REPO/tests/programs/machine.c",
    ] {
        let scratch = stepped(build);
        scratch.sh("pmc-view export --to bolt data -o ours; perf2bolt-19 app -p data --ignore-build-id -aggregate-only -o theirs");
        let [ours, theirs] = ["ours", "theirs"].map(|profile| flow_in_bolt(&scratch, profile));
        let (ours, theirs) = (&ours["run"], &theirs["run"]);
        // After a call we count the return and perf2bolt the run, which the end of a stack may cut off.
        let agree = |(ours, theirs): (&u64, &u64)| ours.abs_diff(*theirs) <= ours / 20;
        assert!(ours.len() > 20 && ours.len() == theirs.len(), "{ours:?} from {build}");
        assert!(ours.iter().zip(theirs).all(agree), "{ours:?} and {theirs:?} from {build}");
    }
}

#[test]
#[ignore = "needs root, perf, clang-19 and bolt-19"]
fn plain_samples_serve_clang_rustc_and_bolt() {
    let scratch = scratch();
    let record = "perf record -q -N -e cpu-clock:u -o data";
    scratch.sh(&format!(
        "{BUILD} -o app; {record} ./app 9000000; pmc-view export --to llvm-sample data -o ours"
    ));
    assert!(
        counted_lines(&scratch, "ours")
            .iter()
            .any(|line| line.starts_with("run:") && line.contains(": mix:"))
    );
    scratch
        .run(&format!("{BUILD} -fprofile-sample-use=ours -Rpass-analysis=sample-profile -o fast"))
        .warns("samples from profile");
    scratch.sh("pmc-view export --to bolt data -o fdata");
    assert!(flow_in_bolt(&scratch, "fdata")["run"].iter().any(|&count| count > 0));

    scratch.sh(&format!("pmc-view export --to llvm-sample {SPLIT} -o stock"));
    assert!(counted_lines(&scratch, "stock").iter().any(|line| line.contains(": inline_inner:")));

    scratch.write("clear.c", "#include <string.h>\nchar all[1 << 24]; int main(void) { for (volatile int n = 0; n < 1 << 24; n++) if (n % 65536 == 0) memset(all, n, sizeof all); }");
    scratch
        .run(&format!("cc -g clear.c -o clear; {record} ./clear; cc -g -O clear.c -o clear; pmc-view export --to bolt data"))
        .fails(1, "/clear has samples, but its file is missing or another build");

    scratch.write("sum.rs", "fn main() { let mut sum = 1u64; for n in 0..300_000_000 { sum = std::hint::black_box(sum * 3 % 1009 + n % 2) } }");
    let rustc = "RUSTC_BOOTSTRAP=1 rustc -O -g sum.rs";
    scratch.sh(&format!("{rustc}; {record} ./sum; pmc-view export --to llvm-sample data -o ours"));
    scratch
        .run(&format!("{rustc} -Zprofile-sample-use=ours -Cremark=sample-profile"))
        .warns("sample-profile (success): most popular destination");
}
