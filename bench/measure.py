"""Runs commands, and reports their cost as ratios within one run."""

import os
import pathlib
import subprocess
import time
from dataclasses import dataclass

REPOSITORY = pathlib.Path(__file__).resolve().parent.parent
# Inputs are kept here between runs.
WORK = REPOSITORY / "target" / "bench"
RUNS = 7


def shell(command: str) -> str:
    """The output of a command that must succeed."""
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", command], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"{command}\nfailed with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def make(path: str, command: str) -> str:
    """Runs the command that makes `path`, unless an earlier run finished it."""
    stamp = pathlib.Path(f".{path}.made")
    if not stamp.exists() or stamp.read_text() != command:
        shell(command)
        stamp.write_text(command)
    return path


def fastest(*commands: str, runs: int = RUNS) -> list[float]:
    """Each command's least wall time in seconds. They take turns, to meet the same noise."""
    best = [float("inf")] * len(commands)
    for _ in range(runs):
        for index, command in enumerate(commands):
            start = time.perf_counter()
            shell(f"{{ {command}; }} >/dev/null")
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def heap_mib(command: str, piped: str | None = None) -> float:
    """The peak of a program's anonymous memory, polled. `piped` feeds its standard input."""
    source = f"< <({piped})" if piped else ""
    child = subprocess.Popen(["bash", "-c", f"exec {command} {source} >/dev/null 2>&1"])
    peak = 0
    while child.poll() is None:
        peak = max(peak, anonymous_kib(child.pid))
        time.sleep(0.001)
    if child.returncode:
        raise SystemExit(f"{command}\nfailed with status {child.returncode}")
    return peak / 1024


def anonymous_kib(pid: int) -> int:
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon:"))


def check(is_right: bool, what: str) -> None:
    """A fast wrong answer ends the benchmark."""
    if not is_right:
        raise SystemExit(f"wrong answer: {what}")


@dataclass
class Report:
    missed: int = 0

    def heading(self, text: str) -> None:
        print(f"\n{text}", flush=True)

    def note(self, what: str, value: float, detail: str = "") -> None:
        print(f"  {what:58}{value:8.2f}  {detail}", flush=True)

    def at_most(self, what: str, value: float, limit: float, detail: str = "") -> None:
        self._judge(what, value, f"<= {limit:g}", value <= limit, detail)

    def at_least(self, what: str, value: float, limit: float, detail: str = "") -> None:
        self._judge(what, value, f">= {limit:g}", value >= limit, detail)

    def ratio(self, what: str, ours: float, yardstick: float, limit: float) -> None:
        self.at_most(what, ours / yardstick, limit, f"{ours:.3f} s / {yardstick:.3f} s")

    def _judge(self, what: str, value: float, target: str, is_met: bool, detail: str) -> None:
        self.missed += not is_met
        self.note(what, value, f"{target:7}{'' if is_met else 'MISSED':7}{detail}")


def install(packages: str) -> None:
    """Installs Debian packages that are missing."""
    if shell(f"dpkg -s {packages} >/dev/null 2>&1 || echo missing"):
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        shell(f"apt-get install -qq -y --no-install-recommends {packages}")
