"""What a profile of plain samples gains a real program: Debian's source of Duktape."""

from measure import REPOSITORY, Report, check, fastest, install, shell

PROGRAMS = f"{REPOSITORY}/tests/programs/real"
SOURCE = "/usr/share/duktape"
BUILD = (
    "clang-19 -O2 -gline-tables-only -fdebug-info-for-profiling -Wl,--emit-relocs "
    f"-I {SOURCE} {SOURCE}/duktape.c {PROGRAMS}/duktape.c -lm"
)
BOLT = "llvm-bolt-19 -reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions"


def work(program: str) -> str:
    return f"./{program} < {PROGRAMS}/script.js"


def run(report: Report) -> None:
    install("clang-19 bolt-19 duktape-dev")
    report.heading("Duktape, rebuilt with a profile of its own work")
    shell(f"{BUILD} -o plain")
    shell(f"pmcstat-rs -q -O log sh -c 'for run in 1 2 3 4 5; do {work('plain')}; done'")
    shell("pmc-view export --to llvm-sample log -o plain.prof")
    shell("pmc-view export --to bolt log -o plain.fdata")
    shell(f"{BUILD} -fprofile-sample-use=plain.prof -o guided")
    shell(f"{BOLT} plain -data plain.fdata -o bolted")
    commands = [work(program) for program in ("plain", "guided", "bolted")]
    check(len({shell(command) for command in commands}) == 1, "the three checksums")
    plain, guided, bolted = fastest(*commands, runs=11)
    report.note("its time with clang's -fprofile-sample-use / without", guided / plain)
    report.note("its time after llvm-bolt / before", bolted / plain)
