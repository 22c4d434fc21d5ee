"""A long recording of the whole machine under a storm of forks."""

import json
import os
import pathlib
import subprocess
import time

from measure import Report, anonymous_kib, check, shell
from recording import build

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
PERIOD = 97
# A timer skips ticks, so only an event that is also counted shows whether samples are missing.
RECORDERS = {
    "timer": "-U -S cpu-clock",
    "faults": f"--rotate 1s -n {PERIOD} -S page-faults -C -s page-faults -w {2 * SECONDS} -o counts",
}


def watch(recorders: list[subprocess.Popen[bytes]]) -> list[list[tuple[int, int]]]:
    """Each recorder's heap in KiB and its open files, once a second."""
    readings: list[list[tuple[int, int]]] = [[] for _ in recorders]
    end = time.monotonic() + SECONDS - 2
    while time.monotonic() < end:
        time.sleep(1)
        for own, recorder in zip(readings, recorders):
            check(recorder.poll() is None, "a recorder ended early")
            files = len(os.listdir(f"/proc/{recorder.pid}/fd"))
            own.append((anonymous_kib(recorder.pid), files))
    return readings


def run(report: Report) -> None:
    build("storm")
    shell(f"rm -rf {' '.join(RECORDERS)}")
    recorders = [
        subprocess.Popen(f"pmcstat-rs -q {flags} -O {log} ./storm forks {SECONDS}".split())
        for log, flags in RECORDERS.items()
    ]
    readings = watch(recorders)
    check(all(recorder.wait() == 0 for recorder in recorders), "a recorder failed")
    for log, own in zip(RECORDERS, readings):
        report.heading(f"{SECONDS} s of pmcstat-rs {RECORDERS[log]}")
        fifth = len(own) // 5
        early, late = (
            [max(part) for part in zip(*span)] for span in (own[: 2 * fifth], own[-fifth:])
        )
        report.at_most(
            "heap in the last fifth / in the first two", late[0] / early[0], 1.1, f"{late[0]} KiB"
        )
        report.at_most("open files, the same", late[1] / early[1], 1.1, f"{late[1]}")
        start = time.perf_counter()
        text = shell(f"pmc-view info {log} --format json")
        infos = json.loads("[" + text.replace("}\n{", "},{") + "]")
        check(all(own["closed"] and not own["warnings"] for own in infos), f"{log} is damaged")
        size = int(shell(f"du -sb {log}").split()[0])
        report.note("seconds to read it", time.perf_counter() - start, f"{size / 1e6:.0f} MB")
        stored, lost = (sum(own[key] for own in infos) for key in ["samples", "lost"])
        forks = sum(own["records"].get("PROCFORK", 0) for own in infos)
        report.heading(
            f"  {len(infos)} log(s), {forks} forks; {stored} samples stored, {lost} lost"
        )
        if log == "faults":
            counts = pathlib.Path("counts").read_text().splitlines()[-1].split()
            due = sum(int(count) // PERIOD for count in counts)
            lost -= sum(own["losses"].get("task_records", 0) for own in infos)
            # The counters start and stop one after another.
            report.at_most(
                "samples neither stored nor counted as lost",
                abs(due - stored - lost),
                len(counts),
                f"of {due}",
            )
        shell(f"rm -r {log}")
