"""What recording waits costs a database, and a program that does nothing but switch."""

import os
import re
import statistics
import tempfile

from measure import REPOSITORY, Report, fastest, install, shell

PROGRAMS = f"{REPOSITORY}/tests/programs"
ROUNDS = int(os.environ.get("ROUNDS", "7"))
OURS = "pmcstat-rs -q --off-cpu -O log"
# perf needs tracefs, which not every machine has mounted.
PERF = (
    "unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing; $0 $@' "
    "perf record -q -N -B -e sched:sched_switch -g -o perf.data"
)


def throughput(recorder: str) -> float:
    output = shell(f"{recorder} {PROGRAMS}/real/pgbench -c 8 -T 4")
    return float(re.findall(r"tps = ([0-9.]+)", output)[0])


def run(report: Report) -> None:
    install("postgresql")
    work = os.getcwd()
    # PostgreSQL's user must reach the folder.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        os.chdir(folder)
        report.heading("Waits")
        recorders = ["", "pmcstat-rs -q -O log", OURS]
        rounds = [[throughput(recorder) for recorder in recorders] for _ in range(ROUNDS)]
        sampled, whole = (
            statistics.median(100 - 100 * own[at] / own[0] for own in rounds) for at in (1, 2)
        )
        report.at_most("pgbench, % of its throughput lost", whole, 5)
        report.note("the same for samples alone", sampled)

        shell(f"cc -O1 -pthread {PROGRAMS}/waits.c -o waits")
        load = "taskset -c 0 ./waits 500000 ping pong"
        alone, ours, perf = fastest(load, f"{OURS} {load}", f"{PERF} {load}", runs=3)
        report.ratio("pipe ping-pong / under perf", ours, perf, 1)
        report.note("pipe ping-pong / alone", ours / alone)
        os.chdir(work)
