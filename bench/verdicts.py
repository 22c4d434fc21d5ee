"""How often `diff` raises a false alarm, and whether it finds a tenth more work."""

import json
import pathlib
import random

from measure import REPOSITORY, Report, shell

COMPARISONS = 1000
ROWS = 200
TRIALS = 10
RUNS = 5


def verdict(before: list[str], after: list[str], options: str = "") -> tuple[str, list[str]]:
    """That on the total, and the rows that changed beyond noise."""
    sides = f"--before {' '.join(before)} --after {' '.join(after)}"
    table = json.loads(shell(f"pmc-view diff {sides} {options} --format json"))
    return table["verdict"], [row["name"] for row in table["rows"] if not row["noise"]]


def made_up_run(path: str, spread: float, chance: random.Random) -> str:
    """About 3,000 samples of functions whose times fall as 1, 1/2, 1/3 and so on."""
    speed, lines = chance.lognormvariate(0, spread), []
    for row in range(ROWS):
        time, count = 500 / (row + 1) * speed * chance.lognormvariate(0, spread), -1
        while time > 0:
            time, count = time - chance.expovariate(1), count + 1
        lines += [f"main;f{row} {count}\n"] if count else []
    pathlib.Path(path).write_text("".join(lines))
    return path


def run(report: Report) -> None:
    report.heading(f"Verdicts: {COMPARISONS} made-up comparisons of one program")
    chance = random.Random(1)
    for runs, spread, options in [
        (1, 0, "--per 1"),
        (RUNS, 0.1, "--per 1"),
        (RUNS, 0.1, "--total"),
    ]:
        alarms = 0
        for _ in range(COMPARISONS):
            paths = [made_up_run(f"run{index}", spread, chance) for index in range(2 * runs)]
            total, rows = verdict(paths[:runs], paths[runs:], options)
            alarms += total in ("grew", "shrank") or bool(rows)
        report.at_most(
            f"% with a false alarm, {runs} a side, {options}", 100 * alarms / COMPARISONS, 1
        )

    report.heading(f"Verdicts: {TRIALS} comparisons of real runs, {RUNS} a side")
    programs = f"{REPOSITORY}/tests/programs"
    shell(f"cc -g {programs}/split.c -o old; cp old same")
    shell(f"sed 's/SPIN(6)/SPIN(6.6)/' {programs}/split.c | cc -g -I {programs} -x c - -o new")
    found = alarms = 0
    for _ in range(TRIALS):
        logs = {name: [f"{name}{run}" for run in range(RUNS)] for name in ["old", "new", "same"]}
        for index in range(RUNS):
            for name, own in logs.items():
                shell(f"pmcstat-rs -q -O {own[index]} ./{name} 700")
        found += "hot" in verdict(logs["old"], logs["new"])[1]
        alarms += verdict(logs["old"], logs["same"]) != ("within noise", [])
    report.at_least("those that name the function with 10% more work", found, TRIALS)
    report.at_most("those of one program with a false alarm", alarms, 0)
