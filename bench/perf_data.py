"""Reads large perf.data files, beside perf's own tools."""

import json

from measure import REPOSITORY, Report, check, fastest, heap_mib, make, shell

SIZE = "500M"
# A compiler has deep stacks and many functions, and Go's has frame pointers.
LOAD = "sh -c 'while :; do GOCACHE=$PWD/go-cache go build -a std; done'"
KINDS = {
    "frame pointers": ("chains.data", "-g -F 20000"),
    "DWARF copies": ("copies.data", "--call-graph dwarf -F 2000"),
}


def run(report: Report) -> None:
    tools = REPOSITORY / "target" / "tools"
    inferno = tools / "bin" / "inferno-collapse-perf"
    if not inferno.exists():
        shell(f"cargo install -q --root {tools} inferno --bin {inferno.name}")
    for kind, (path, options) in KINDS.items():
        # perf ends with a signal at that size.
        record = (
            f"perf record -q -N -e cpu-clock {options} -m 32M --max-size {SIZE} -o {path} {LOAD}"
        )
        make(path, f"{record} || test -s {path}")
        # perf ends the shell, but its last build goes on.
        shell("while pgrep -fx 'go build -a std'; do sleep 1; done")
        report.heading(f"perf.data of 500 MB with {kind}")
        # perf would start addr2line for inlined frames, and take far longer. We still find them.
        # Its trees of callers would need more than 24 GB.
        theirs = {
            "top": f"perf report -i {path} --stdio --no-inline -g none 2>/dev/null",
            "folded": f"perf script -i {path} --no-inline 2>/dev/null | {inferno}",
        }
        check_counts(path)
        for view, yardstick in theirs.items():
            ours = f"pmc-view {view} {path}"
            (own,), (other,) = fastest(f"{ours} 2>/dev/null", runs=3), fastest(yardstick, runs=1)
            report.ratio(f"{view} / {yardstick.split(' -')[0]}", own, other, 0.2)
            report.at_most(f"{view}, heap in MiB", heap_mib(ours), 256)


def check_counts(path: str) -> None:
    table = f"perf report -i {path} -q --no-children -g none -F sample,sym 2>/dev/null"
    rows = [line.split(None, 2) for line in shell(table).splitlines() if line.strip()]
    top = json.loads(shell(f"pmc-view top {path} --no-inline --weight samples --format json"))
    check(top["samples"] == sum(int(row[0]) for row in rows), f"the samples of {path}")
    # perf has no names for a stripped Go program.
    for name in [row[2].strip() for row in rows if row[1] == "[k]"][:5]:
        ours = sum(row["self"] for row in top["rows"] if row["name"] == name)
        other = sum(int(row[0]) for row in rows if row[2].strip() == name)
        check(ours == other > 0, f"{name} in {path}: {ours} and {other}")
