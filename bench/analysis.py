"""Five million samples: the views against cksum and against each other."""

import pathlib
import struct

from make_log import CALLCHAIN
from measure import REPOSITORY, Report, check, fastest, heap_mib, install, make, shell

GENERATOR = f"python3 {REPOSITORY}/bench/make_log.py -n 5000000"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
IMAGES = (
    f"--kernel {LIBRARIES}/libLLVM-14.so.1 /usr/bin/python3.11 "
    f"/usr/lib/gcc/x86_64-linux-gnu/12/cc1 {LIBRARIES}/libstdc++.so.6 {LIBRARIES}/libc.so.6"
)
WITH_DWARF = f"/usr/bin/python3.11 {LIBRARIES}/libc.so.6 {LIBRARIES}/libm.so.6"
FOLDED = "pmc-view folded --no-inline"
SUM = "awk '{ sum += $NF } END { print sum }'"


def generate(name: str, options: str) -> str:
    install("libllvm14 gcc python3.11-dbg libc6-dbg")
    return make(name, f"{GENERATOR} -o {name} --folded {name}.folded {options}")


def check_stacks(log: str) -> None:
    truth = pathlib.Path(f"{log}.folded").read_text()
    found = shell(f"{FOLDED} --no-demangle {log} | LC_ALL=C sort")
    check(found == truth, f"the stacks of {log}")


def views(report: Report, log: str, limit: float) -> None:
    """The targets that hold for every log."""
    others = ["top", "callgraph", "flamegraph", "info"]
    cksum, folded, alone, *times = fastest(
        f"cksum {log}",
        f"{FOLDED} --threads 2 {log}",
        f"{FOLDED} --threads 1 {log}",
        *(f"pmc-view {view} --no-inline --threads 2 {log}" for view in others),
    )
    report.ratio("folded --no-inline / cksum", folded, cksum, limit)
    for view, seconds in zip(others, times):
        report.ratio(f"{view} / folded", seconds, folded, 1.5)
    report.at_least("one thread / two", alone / folded, 1.6)
    sums = {shell(f"{FOLDED} --threads {threads} {log} | cksum") for threads in (1, 2)}
    check(len(sums) == 1, "one thread and two give different bytes")
    report.at_most("heap, MiB", heap_mib(f"{FOLDED} {log}"), 256)


def exports(report: Report, log: str) -> None:
    """The views that write much, or need more than the sum of each stack."""
    view, stat = "pmc-view {} --threads 2 " + log, f"RAYON_NUM_THREADS=2 pmcstat-rs -q -R {log}"
    limits = {
        "html": (view.format("html"), 4),
        "pprof": (view.format("export --to pprof"), 4),
        "pmcstat-rs -F": (f"{stat} -F -", 4),
        "pmcstat-rs -g": (f"mkdir -p gmon; {stat} -g -D gmon", 4),
        "dump": (view.format("dump"), 4),
        "firefox": (view.format("export --to firefox"), 6),
    }
    commands = [command for command, _ in limits.values()]
    folded, *times = fastest(view.format("folded"), *commands, runs=3)
    for (name, (_, limit)), seconds in zip(limits.items(), times):
        report.ratio(f"{name} / folded", seconds, folded, limit)
    report.at_most("heap with --threads 64, MiB", heap_mib(f"{FOLDED} --threads 64 {log}"), 256)


def many_logs(report: Report) -> None:
    report.heading("200 logs, with 128 descriptors and 512 MiB")
    log = generate("small", f"-n 25000 {IMAGES}")
    shell(f"mkdir -p many; for n in $(seq 200); do ln -f {log} many/$n; done")
    merge = f"{FOLDED} --threads 2 many/*"
    total = shell(f"ulimit -n 128 -d {512 << 10}; {merge} | {SUM}")
    check(total == f"{200 * 25000}\n", "the total of the merged logs")
    report.at_most("heap, MiB", heap_mib(merge), 512)


def samples_start(log: str) -> int:
    with open(log, "rb") as file:
        start, offset = file.read(1 << 20), 0
    while start[offset + 2] != CALLCHAIN:
        offset += struct.unpack_from("<H", start, offset)[0]
    return offset


def repeated(report: Report, log: str) -> None:
    # The last 16 bytes are the close record.
    again = f"tail -c +{samples_start(log) + 1} {log} | head -c -16"
    tenfold = make("tenfold", f"(cat {log}; for _ in $(seq 9); do {again}; done) > tenfold")
    total = shell(f"{FOLDED} {tenfold} | {SUM}")
    check(total == "50000000\n", "the total of the repeated samples")
    once, ten_times = fastest(f"{FOLDED} {log}", f"{FOLDED} {tenfold}", runs=3)
    report.ratio("ten times the samples / once, from a file", ten_times, once, 11)
    once, ten_times = fastest(*(f"cat {name} | {FOLDED} -" for name in (log, tenfold)), runs=2)
    report.ratio("the same from a pipe", ten_times, once, 11)
    once, ten_times = (heap_mib(f"{FOLDED} {name}") for name in (log, tenfold))
    report.at_most("their heap, from a file", ten_times / once, 1.2)
    once, ten_times = (heap_mib(f"{FOLDED} -", f"cat {name}") for name in (log, tenfold))
    report.at_most("their heap, from a pipe", ten_times / once, 1.2)
    shell("rm tenfold .tenfold.made")


def run(report: Report) -> None:
    wide = generate("wide", IMAGES)
    for log, limit in ((wide, 4.5), (generate("narrow", f"--stacks 2000 {IMAGES}"), 2.5)):
        report.heading(f"The {log} log")
        check_stacks(log)
        views(report, log, limit)

    report.heading("Other views of the wide log")
    exports(report, wide)
    many_logs(report)

    report.heading("Other work")
    cksum, dump = fastest(f"cksum {wide}", f"pmcstat-rs -R {wide}", runs=3)
    report.ratio("pmcstat-rs -R, wide log / cksum", dump, cksum, 24)
    log = generate("dwarf", WITH_DWARF)
    off, on = fastest(f"{FOLDED} {log}", f"pmc-view folded {log}")
    report.ratio("inline frames on / off, full DWARF", on, off, 2)
    real = REPOSITORY / "../shared/logs/public/netbenches/logs/fbsd15-pf-inet4.pmclog"
    report.at_most("a real 0.5 MB log, ms", 1000 * fastest(f"pmc-view callgraph {real}")[0], 30)


def run_repeated(report: Report) -> None:
    report.heading("The wide log, ten times over")
    repeated(report, generate("wide", IMAGES))
