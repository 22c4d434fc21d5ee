"""Whole stacks by default: how many, and what they cost, on programs that others wrote."""

import json
import os
import pathlib
import re
import shutil
import statistics
import tempfile
from dataclasses import dataclass

from measure import REPOSITORY, Report, install, shell

PROGRAMS = f"{REPOSITORY}/tests/programs"
ROUNDS = int(os.environ.get("ROUNDS", "7"))
WORKLOADS = {
    "PostgreSQL under pgbench": f"{PROGRAMS}/real/pgbench -c 2 -t 4000 >/dev/null",
    "python3": f"/usr/bin/python3 {PROGRAMS}/real/parse.py 100",
    "a C++ build": f"g++ -std=c++20 -O1 -c {PROGRAMS}/real/templates.cc",
    "Rust: ripgrep": "rg -c '\\w+ \\w+\\(' $(yes /usr/share/go/src/ | head -20)",
    "Go: gofmt": "./gofmt -l $(yes /usr/share/go/src/{net,runtime,crypto} | head -8) || true",
}
RECORDERS = {
    "auto": "pmcstat-rs -q -O log",
    "fp": "pmcstat-rs -q --unwind fp --freq 1999 -O fp.log",
    "perf": "perf record -q -N -B --call-graph dwarf -e cpu-clock -o perf.data",
}
# The outermost frame of a stripped program has no name, but what it calls has.
ENTRY = re.compile(
    r"([^;\[]*;)?(_start|__libc_start_main|_dl_start_user|_dl_start|_*clone3?|start_thread"
    r"|runtime\.(goexit|mstart|mcall|morestack|rt0_go|clone))(\.abi0)?(;|$)"
)
# A process has no user side in its first and last moments, and in an exec.
KERNEL_ONLY = re.compile(r"(entry_SYSCALL|asm_|ret_from_fork)")


@dataclass
class Cost:
    seconds: float
    workload_cpu: float
    recorder_cpu: float


def measure(recorder: str, workload: str) -> Cost:
    pathlib.Path("workload").write_text(
        f"TIMEFORMAT='%R %U %S'; {{ time {{ {workload}; }} >/dev/null 2>&1; }} 2>&1"
    )
    before = os.times()
    seconds, user, system = map(float, shell(f"{recorder} bash workload").split())
    after = os.times()
    used = sum(after[2:4]) - sum(before[2:4])
    return Cost(seconds, user + system, used - user - system)


def reaching_entry() -> float:
    """The percentage of the samples with a user side in `log` that reach their thread's entry."""
    lines = [line.rsplit(" ", 1) for line in shell("pmc-view folded --no-inline log").splitlines()]
    stacks = [(stack, int(count)) for stack, count in lines if not KERNEL_ONLY.match(stack)]
    whole = sum(count for stack, count in stacks if ENTRY.match(stack))
    return 100 * whole / sum(count for _, count in stacks)


def samples_and_lost() -> tuple[int, int]:
    info = json.loads(shell("pmc-view info log --format json"))
    return info["samples"], info["lost"]


def compare(report: Report, name: str, workload: str) -> None:
    report.heading(name)
    measure("", workload)
    rounds = [
        {kind: measure(recorder, workload) for kind, recorder in RECORDERS.items()}
        for _ in range(ROUNDS)
    ]

    def slower_than(other: str) -> float:
        return statistics.median(own["auto"].seconds / own[other].seconds for own in rounds)

    ours = [own["auto"] for own in rounds]
    report.at_least("% of samples that reach their thread's entry", reaching_entry(), 99)
    report.at_most("workload / under --unwind fp", slower_than("fp"), 1.03)
    report.at_most("workload / under perf --call-graph dwarf", slower_than("perf"), 1)
    share = statistics.median(cost.recorder_cpu / cost.workload_cpu for cost in ours)
    report.at_most("recorder, % of a core for each busy CPU", 100 * share, 5)
    samples, lost = samples_and_lost()
    each = 1e6 * ours[-1].recorder_cpu / samples
    report.note(
        "recorder, microseconds a sample, start included", each, f"{lost} of {samples} lost"
    )
    report.note("bytes of log a sample", os.path.getsize("log") / samples)


def interrupts(report: Report) -> None:
    report.heading("A loop that times its own interruptions, under a full copy of stack")
    shell(f"cc {PROGRAMS}/gaps.c -o gaps")
    recorders = {**RECORDERS, "fast": "pmcstat-rs -q --freq 3997 -O log"}
    rounds = [
        {kind: float(shell(f"{recorder} ./gaps")) for kind, recorder in recorders.items()}
        for _ in range(ROUNDS)
    ]
    left = {kind: 1 - statistics.median(own[kind] for own in rounds) for kind in recorders}
    report.at_most("its time / under --unwind fp", left["fp"] / left["auto"], 1.03)
    report.at_most("its time / under perf --call-graph dwarf", left["perf"] / left["auto"], 1)
    report.note("its time at 3,997 Hz / at the default rate", left["auto"] / left["fast"])


def crowded(report: Report) -> None:
    report.heading("32 busy threads")
    shell(f"cc -O1 -fomit-frame-pointer -pthread {PROGRAMS}/frameless/crowd.c -o crowd")
    shutil.copy(f"{REPOSITORY}/target/release/pmcstat-rs", ".")
    nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
    for who, prefix in [("root", ""), ("an ordinary user", nobody)]:
        shell(f"rm -f log; {prefix} ./pmcstat-rs -q -O log ./crowd 32 500")
        samples, lost = samples_and_lost()
        report.at_most(f"% lost, as {who}", 100 * lost / (samples + lost), 0.2, f"of {samples}")


def run(report: Report) -> None:
    install("g++ golang-go libc6-dbg linux-perf postgresql python3 ripgrep")
    work = os.getcwd()
    # PostgreSQL's user must be able to get there.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        os.chdir(folder)
        # Debian's own has no symbols to tell its entries by.
        shell("go build -o gofmt cmd/gofmt")
        for name, workload in WORKLOADS.items():
            compare(report, name, workload)
        interrupts(report)
        crowded(report)
        os.chdir(work)
