"""What recording for months costs, and reading a day of it."""

import datetime
import gzip
import json
import os
import pathlib
import shutil
import struct
import subprocess
import tempfile

from measure import REPOSITORY, Report, check, fastest, heap_mib, install, shell

DAY = 1440
# Where the first record has its Unix seconds.
SECONDS_AT = 32


def record(folder: str, load: str) -> tuple[pathlib.Path, float]:
    """The one whole minute of a recording beside `load`, and the recorder's share of a core."""
    shutil.rmtree(folder, ignore_errors=True)
    recorder = subprocess.Popen(f"pmcstat-rs -q --all --rotate 60s -O {folder}".split())
    shell("sleep 3")
    stat = pathlib.Path(f"/proc/{recorder.pid}/stat")
    before = sum(map(int, stat.read_text().split()[13:15]))
    seconds = 122 - datetime.datetime.now(datetime.UTC).second
    with tempfile.TemporaryDirectory() as place:
        # PostgreSQL's user must reach it.
        os.chmod(place, 0o755)
        shell(f"cd {place}; {load} {seconds}")
    ticks = sum(map(int, stat.read_text().split()[13:15])) - before
    recorder.terminate()
    check(recorder.wait() == 0, "the recorder failed")
    return sorted(pathlib.Path(folder).iterdir())[1], 100 * ticks / os.sysconf(
        "SC_CLK_TCK"
    ) / seconds


def repeat(segment: pathlib.Path, folder: pathlib.Path) -> list[str]:
    """Makes a day of one segment."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    log = gzip.decompress(segment.read_bytes())
    (start,), rest = struct.unpack_from("=Q", log, SECONDS_AT), gzip.compress(log[SECONDS_AT + 8 :])
    for seconds in range(start, start + 60 * DAY, 60):
        time = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
        head = gzip.compress(log[:SECONDS_AT] + struct.pack("=Q", seconds))
        (folder / f"{time:%Y%m%dT%H%M%S}.000Z-day.pmclog.gz").write_bytes(head + rest)
    return sorted(map(str, folder.iterdir()))


def samples(arguments: str) -> int:
    return int(json.loads(shell(f"pmc-view top {arguments} --format json"))["samples"])


def run(report: Report) -> None:
    install("postgresql")
    report.heading("Segments, with PostgreSQL keeping every CPU busy")
    segment, share = record("minute", f"{REPOSITORY}/tests/programs/real/pgbench -c 8 -T")
    report.at_most("MB in a day", segment.stat().st_size * DAY / 1e6, 250)
    report.at_most("% of one core", share, 1)

    five = " ".join(repeat(segment, pathlib.Path("day"))[-5:])
    one = samples(str(segment))
    check(samples("day --last 5m") == 5 * one and samples("day") == DAY * one, "samples of a day")
    last, alone = fastest("pmc-view top day --last 5m", f"pmc-view top {five}")
    report.ratio("the last five minutes of a day / their segments alone", last, alone, 2)
    for view in ["top", "timeline"]:
        report.at_most(f"{view} of the day, heap in MiB", heap_mib(f"pmc-view {view} day"), 512)
    report.note("seconds for top of the day", fastest("pmc-view top day", runs=1)[0])
