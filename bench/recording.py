"""What recording costs, beside perf and samply."""

import json
import os
import pathlib
import re
import statistics

from measure import REPOSITORY, Report, check, fastest, install, make, shell

ROUNDS = 9
# It prints its own wall and CPU time, so the rest of the CPU time is the recorder's.
WORKLOAD = "./deep 400"
OURS = "pmcstat-rs -q -d --unwind fp --freq {rate} {mode} cpu-clock -O {log}"
PERF = "perf record -q -N -g -e cpu-clock -F {rate} {mode} -o perf.data"


def build(name: str, flags: str = "-O2 -fno-omit-frame-pointer") -> None:
    shell(f"cc -g {flags} -pthread {REPOSITORY}/tests/programs/{name}.c -o {name}")


def costs(recorders: list[str], workload: str) -> list[tuple[float, float]]:
    """For each recorder, the medians of the workload's seconds and of its own CPU seconds."""
    found: list[list[tuple[float, float]]] = [[] for _ in recorders]
    for _ in range(ROUNDS):
        for own, recorder in zip(found, recorders):
            before = os.times()
            lines = [line.split() for line in shell(f"{recorder} {workload}").splitlines()]
            after = os.times()
            used = after.children_user + after.children_system
            used -= before.children_user + before.children_system
            used -= sum(float(line[1]) for line in lines)
            own.append((max(float(line[0]) for line in lines), max(used, 0)))
    return [
        (statistics.median(c[0] for c in own), statistics.mean(c[1] for c in own)) for own in found
    ]


def compare(report: Report, rate: int, is_system_wide: bool) -> None:
    our_mode, their_mode = ("-S", "-a") if is_system_wide else ("-P", "")
    ours = OURS.replace("-d ", "" if is_system_wide else "-d ")
    workload = f"sh -c '{WORKLOAD} & {WORKLOAD}; wait'" if is_system_wide else WORKLOAD
    plain, packed = (ours.format(rate=rate, mode=our_mode, log=log) for log in ("log", "log.zst"))
    recorders = ["", plain, packed, PERF.format(rate=rate, mode=their_mode)]
    bare, own, zstd, perf = costs(recorders, workload)
    report.heading(
        f"{rate} Hz, {'system-wide with two busy CPUs' if is_system_wide else 'one process'}"
    )
    report.note("workload under pmcstat-rs / alone", own[0] / bare[0])
    report.ratio("workload under pmcstat-rs / under perf", own[0], perf[0], 1)
    report.ratio("recorder's CPU time / perf's", own[1], perf[1], 1)
    report.note("the same with -O log.zst", zstd[1] / perf[1])
    report.note("size of log / log.zst", os.path.getsize("log") / os.path.getsize("log.zst"))
    for log in ("log", "log.zst"):
        info = json.loads(shell(f"pmc-view info {log} --format json"))
        check(info["samples"] > rate * own[0] / 2, f"too few samples in {log}")
        report.at_most(
            f"samples lost from {log}", info["lost"], 0, f"of {info['samples']} {info['losses']}"
        )
    stats = shell("perf report -i perf.data --stats").partition("cpu-clock stats")[2]
    report.note(
        "samples that perf lost", sum(map(int, re.findall(r"LOST_SAMPLES events: +(\d+)", stats)))
    )


def to_flame_graph(report: Report) -> None:
    make("inferno", "cargo install -q --locked --root inferno inferno")
    pathlib.Path("out.svg").unlink(missing_ok=True)
    record = OURS.format(rate=4000, mode="-P", log="log")
    own = f"{record} {WORKLOAD}; pmc-view flamegraph log -o out.svg"
    ours, perf, alone = fastest(
        own,
        f"{PERF.format(rate=4000, mode='')} {WORKLOAD}; perf script -i perf.data "
        "| inferno/bin/inferno-collapse-perf | inferno/bin/inferno-flamegraph",
        WORKLOAD,
        runs=5,
    )
    check("descend" in pathlib.Path("out.svg").read_text(), "the flame graph lacks the workload")
    report.heading(f"From recording to a flame graph, with a workload of {alone:.2f} s")
    report.ratio("pmcstat-rs and pmc-view / perf and inferno", ours, perf, 1)
    if int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        report.heading("samply is not measured: it needs kernel.perf_event_paranoid of 1 or less")
        return
    make("samply", "micromamba create -q -y -p $PWD/samply -c conda-forge samply")
    theirs = f"samply/bin/samply record -r 4000 --save-only --unstable-presymbolicate {WORKLOAD}"
    ours, samply = fastest(own, theirs, runs=5)
    report.note("the same / samply, which leaves drawing to a browser", ours / samply)


def run(report: Report) -> None:
    install("linux-perf")
    build("deep")
    compare(report, 4000, is_system_wide=False)
    compare(report, 20_000, is_system_wide=True)
    report.heading("Start and finish, for a program of 5 ms")
    ours, system, perf, alone = fastest(
        f"{OURS.format(rate=4000, mode='-P', log='log')} ./deep 2",
        "pmcstat-rs -q -U -S cpu-clock -O log ./deep 2",
        f"{PERF.format(rate=4000, mode='')} ./deep 2",
        "./deep 2",
    )
    report.at_most("added by -P, ms", 1000 * (ours - alone), 100)
    report.at_most("added by -S, ms", 1000 * (system - alone), 100)
    report.note("added by perf, ms", 1000 * (perf - alone))
    report.note("reading /proc/kallsyms alone, ms", 1000 * fastest("cat /proc/kallsyms")[0])
    to_flame_graph(report)
