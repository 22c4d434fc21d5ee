"""Frames and lines against llvm-symbolizer: whether they agree, and which is faster."""

import collections
import json
import pathlib
import random
import re
import struct

import make_log as m
from measure import REPOSITORY, Report, check, fastest, install, make, shell
from shapes import SHELL, Machine

LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
CEPH = "ceph/usr/lib/x86_64-linux-gnu/ceph/libceph-common.so.2"
DEBUG = "ceph/usr/lib/debug"
Frame = tuple[str, str, int]


def inputs() -> dict[str, str]:
    install("llvm libc6-dbg")
    make(
        "ceph",
        "apt-get -qq download librados2 librados2-dbg; "
        "for package in librados2*.deb; do dpkg-deb -x $package ceph; rm $package; done",
    )
    make(
        "rust",
        f"CARGO_PROFILE_RELEASE_DEBUG=2 cargo build -q --release --bin pmc-view "
        f"--manifest-path {REPOSITORY}/Cargo.toml --target-dir rust",
    )
    return {"Rust": "rust/release/pmc-view", "C++": CEPH, "libc": LIBC}


def code_addresses(path: str, count: int) -> list[int]:
    """Addresses drawn evenly from a file's text."""
    fields = shell(f"readelf -SW {path} | grep ' .text '").split("PROGBITS")[1].split()
    start, size = int(fields[0], 16), int(fields[2], 16)
    return random.Random(1).sample(range(start, start + size), count)


def llvm_command(path: str) -> str:
    folders = f"--debug-file-directory={DEBUG} --debug-file-directory=/usr/lib/debug"
    return f"llvm-symbolizer --no-demangle --output-style=JSON {folders} -e {path} < addresses"


def write_addresses(addresses: list[int]) -> None:
    pathlib.Path("addresses").write_text("".join(f"{address:#x}\n" for address in addresses))


def symbols(path: str) -> dict[str, list[range]]:
    """The addresses of each function, as nm finds them in a file and in its debug file."""
    build_id = shell(f"readelf -n {path} | grep 'Build ID'").split()[-1]
    debug = f"{{{DEBUG},/usr/lib/debug}}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    found = collections.defaultdict(list)
    for line in shell(f"nm -S --defined-only {path} {debug} 2>/dev/null || true").splitlines():
        if len(fields := line.split()) == 4:
            start, size = int(fields[0], 16), int(fields[1], 16)
            found[fields[3].split("@")[0]].append(range(start, start + size))
    return found


def explain(ours: list[Frame], theirs: list[Frame], is_our_symbol_right: bool) -> str:
    """The kind of difference between two lists of frames, innermost first."""
    if ours == theirs:
        return "equal"
    # For DWARF 5's first directory, LLVM 14 gives a relative one twice.
    theirs = [(name, re.sub(r"^(\./[^/]+)/\1/", r"\1/", file), line) for name, file, line in theirs]
    if ours == theirs:
        return "LLVM doubles the directory"
    if len(ours) == len(theirs):
        ours = [
            (their[0] if f"{their[0]}(" in our[0] else our[0], our[1], our[2])
            for our, their in zip(ours, theirs)
        ]
    if ours == theirs:
        return "ours adds the scopes and parameters of a plain name"
    if ours[:-1] == theirs[:-1] and ours[-1][1:] == theirs[-1][1:] and is_our_symbol_right:
        return "the outer name: ours nm's, LLVM's another"
    if len(theirs) == len(ours) == 1 and theirs[0][2] == ours[0][2] == 0:
        return "no line in either, so no DWARF to compare"
    return "unexplained"


def compare(report: Report, language: str, path: str) -> None:
    addresses = code_addresses(path, 10_000)
    write_addresses(addresses)
    bounds = symbols(path)
    example = f"{REPOSITORY}/target/release/examples/frames"
    lines = zip(
        shell(f"{example} $(realpath {path}) {DEBUG} < addresses").splitlines(),
        shell(llvm_command(path)).splitlines(),
        strict=True,
    )
    kinds: collections.Counter[str] = collections.Counter()
    with open(f"differences-{language}", "w") as differences:
        for address, (our_line, their_line) in zip(addresses, lines):
            ours = [(f["name"], f["file"], f["line"]) for f in json.loads(our_line)]
            frames = json.loads(their_line)["Symbol"]
            theirs = [(f["FunctionName"], f["FileName"], f["Line"]) for f in frames]
            kind = explain(ours, theirs, any(address in own for own in bounds[ours[-1][0]]))
            kinds[kind] += 1
            if kind != "equal":
                print(f"{address:#x} {kind}\n {ours}\n {theirs}", file=differences)
    for kind, count in kinds.most_common():
        report.note(f"{language}: {kind}", count)
    check("unexplained" not in kinds, f"see differences-{language}")


def race(report: Report, path: str) -> None:
    """20,000 samples, each with ten frames, all over one large library."""
    addresses = code_addresses(path, 20_000)
    after_calls = shell(f"objdump -d {path} | awk 'found {{ print $1 }} {{ found = /\\tcall/ }}'")
    returns = [int(word[:-1], 16) for word in after_calls.split() if word.endswith(":")]
    returns = random.Random(1).sample(returns, 10_000)
    write_addresses(addresses + [address - 1 for address in returns])
    with open("sparse", "wb") as file:
        machine, image = Machine(file, 1, 0), m.Image(path)
        machine.map_in(SHELL, image.text_start & -4096, image)
        for leaf in addresses:
            callers = machine.rng.choices(returns, k=9)
            stack = struct.pack("<10Q", leaf, *callers)
            machine.record(m.CALLCHAIN, "IIII80s", SHELL, SHELL, machine.pmc(0), 1, stack)
        machine.close()
    command = f"pmc-view top --by line sparse --debug-dir {DEBUG}"
    check(".cc:" in shell(command), "no source lines")
    ours, theirs = fastest(command, llvm_command(path), runs=3)
    report.ratio("20,000 samples in the C++ library / llvm-symbolizer", ours, theirs, 1)


def run(report: Report) -> None:
    report.heading("10,000 addresses each, against llvm-symbolizer")
    files = inputs()
    race(report, CEPH)
    for language, path in files.items():
        compare(report, language, path)
