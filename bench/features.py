"""Labels, instruction traces and the HTML page."""

import os
import statistics

import analysis
from measure import REPOSITORY, Report, check, fastest, make, shell

PROGRAMS = f"{REPOSITORY}/tests/programs"


def total(command: str, pattern: str = "") -> int:
    """The samples in the folded stacks that a command prints, of those that hold `pattern`."""
    lines = shell(command).splitlines()
    return sum(int(line.rsplit(" ", 1)[1]) for line in lines if pattern in line)


def labels(report: Report) -> None:
    report.heading("Labels, on two threads that change theirs about every 50 microseconds")
    shell(f"cc -O1 -DHASTY -pthread {PROGRAMS}/labels/*.c -o labelled")
    timed = "perf stat -x, -e duration_time --log-fd 1 ./labelled 20000"
    recorders = [
        f"pmcstat-rs -q -d --freq 1000 {option} -P cpu-clock -O log" for option in ("", "--labels")
    ]
    runs = [
        [int(shell(f"{recorder} {timed}").split(",")[0]) for recorder in recorders]
        for _ in range(11)
    ]
    work = "pmc-view folded log --focus work_"
    report.at_least(
        "% of samples labelled", 100 * total(f"{work} --label 'polar=*'") / total(work), 95
    )
    check(total(f"{work} --label polar=a", "work_b") == 0, "a wrong label")
    without, with_labels = (min(times) / 1e9 for times in zip(*runs))
    report.ratio("workload with --labels / without, at 1 kHz", with_labels, without, 1.02)
    alone, watched = map(float, shell(f"{REPOSITORY}/target/release/examples/cost").split())
    report.note("pmc-labels, ns for a change while nobody records", alone)
    report.note("the same while recorded", watched)


def tracing(report: Report) -> None:
    report.heading("Intel PT, 100 million instructions")
    make(
        "pt",
        f"mkdir -p pt; cd pt; {PROGRAMS}/trace/make 20; "
        "for _ in $(seq $((100000000 / $(wc -l < addresses) + 1))); do cat trace; done > long",
    )
    process = "pt/log --pid $(cat pt/pid)"
    ours = f"pmc-view trace pt/long --strict --folded --log {process}"
    theirs = f"pt/oracle count pt/long {shell(f'pmc-view maps {process} --ptxed --unpack pt').replace(chr(10), ' ')}"
    check(total(ours) == int(shell(theirs)) >= 10**8, "the number of instructions")
    own, libipt = fastest(ours, theirs, runs=5)
    report.ratio("trace --folded / libipt's block decoder", own, libipt, 1)


def page(report: Report) -> None:
    report.heading("The HTML page of the wide log, in headless Chromium")
    wide = analysis.generate("wide", analysis.IMAGES)
    report.note("seconds to write it", fastest(f"pmc-view html {wide} -o wide.html", runs=1)[0])
    report.at_most("its size, MB", os.path.getsize("wide.html") / 1e6, 10)
    look = f"node {REPOSITORY}/tests/browser/look.cjs wide.html"
    times: dict[str, list[float]] = {}
    for line in shell(f"{look}; {look}; {look}").splitlines():
        milliseconds, control = line.split(" ", 1)
        times.setdefault(control, []).append(float(milliseconds))
    medians = {control: statistics.median(own) for control, own in times.items()}
    report.at_most("ms to load it", medians.pop("load"), 2000)
    for control, median in medians.items():
        report.at_most(f"ms to answer: {control}", median, 100)
