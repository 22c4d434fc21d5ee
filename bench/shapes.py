"""Logs of shapes that make_log.py lacks, each with its true stacks."""

import collections
import io
import itertools
import pathlib
import random
import struct
import sys
from collections.abc import Callable
from typing import BinaryIO

import make_log as m
from analysis import FOLDED, LIBRARIES, check_stacks, views
from measure import Report, fastest, make

PROCFORK, SYSEXIT, MAP_OUT = 11, 12, 15
PAGE = 4096
FIRST_LIBRARY = 1 << 45
SHELL = 1000


class Stacks:
    """Some stacks of one image, drawn with Zipf weights."""

    def __init__(self, rng: random.Random, path: str, count: int, depth: int = 20) -> None:
        self.rng, self.image = rng, m.Image(path)
        graph = m.CallGraph(rng, [self.image], [])
        self.workload = m.Workload(graph, self.image, True, count, depth, 1.0)
        self.encoded: dict[tuple[int, int], m.Encoded] = {}

    def draw(self, count: int, bias: int) -> list[m.Encoded]:
        workload = self.workload
        picks = self.rng.choices(workload.indices, cum_weights=workload.weights, k=count)
        workload.hits.update(picks)
        if len(self.encoded) > 500_000:
            self.encoded.clear()
        for index in picks:
            if (index, bias) not in self.encoded:
                self.encoded[index, bias] = workload.encode(index, {self.image: bias})
        return [self.encoded[index, bias] for index in picks]


class Machine(m.Log):
    """Gives each CPU a buffer, which reaches the log only when it is full."""

    def __init__(self, file: BinaryIO, cpus: int, buffer_size: int) -> None:
        super().__init__(file, 12)
        self.file, self.buffer_size, self.cpu = file, buffer_size, 0
        self.rng = random.Random(1)
        self.stacks: list[Stacks] = []
        self.record(m.INITIALIZE, "IIQqq64s", m.ABI_VERSION, m.CPU_AMD_K8, m.TSC_HZ, 0, 0, b"")
        for cpu in range(cpus):
            self.record(m.PMCALLOCATEDYN, "III4xQ56s", self.pmc(cpu), m.EVENT_SOFT, 0, 1, b"tick")
        self.buffers = [io.BytesIO() for _ in range(cpus)]
        self.move()

    def pmc(self, cpu: int) -> int:
        return cpu << 20 | m.CLASS_SOFT << 8

    def load(self, path: str, count: int, depth: int = 20) -> Stacks:
        self.stacks.append(Stacks(self.rng, path, count, depth))
        return self.stacks[-1]

    def move(self) -> None:
        """Goes on with another CPU."""
        if self.buffers[self.cpu].tell() >= self.buffer_size:
            self.file.write(self.buffers[self.cpu].getvalue())
            self.buffers[self.cpu] = io.BytesIO()
        self.cpu = self.rng.randrange(len(self.buffers))
        self.out = self.buffers[self.cpu]

    def map(self, pid: int, stacks: Stacks, bias: int) -> None:
        self.map_in(pid, bias + (stacks.image.text_start & -PAGE), stacks.image)

    def sample(self, pid: int, stacks: Stacks, bias: int, count: int) -> None:
        pmc, flags = self.pmc(self.cpu), self.cpu << 16 | 1
        for word, start, size, hot, tail in stacks.draw(count, bias):
            self.tsc += 1000
            leaf = start + (hot + int(size * self.rng.random() ** 4)) % size
            self.out.write(struct.pack("<IIQIIIIQ", word, 0, self.tsc, pid, pid, pmc, flags, leaf))
            self.out.write(tail)
        self.move()

    def close(self) -> None:
        self.record(m.CLOSELOG)
        self.file.writelines(buffer.getvalue() for buffer in self.buffers)


def build(machine: Machine, scale: int) -> None:
    """100,000 short processes that fork and exec, from a parent with 1,000 mappings."""
    compiler = machine.load("/usr/lib/gcc/x86_64-linux-gnu/12/cc1", 20_000)
    libc = machine.load(f"{LIBRARIES}/libc.so.6", 2000)
    for index in range(1000):
        machine.map(SHELL, libc, FIRST_LIBRARY + (index << 24))
    for pid in itertools.islice(itertools.cycle(range(2000, 32_000)), 100_000 // scale):
        machine.record(PROCFORK, "II", SHELL, pid)
        machine.sample(pid, libc, FIRST_LIBRARY, 2)
        machine.record(m.PROCEXEC, "IIQQ", pid, m.NO_ID, 0, 0, path=compiler.image.log_path)
        bias = FIRST_LIBRARY + machine.rng.randrange(1 << 20) * PAGE
        machine.map(pid, libc, bias)
        machine.sample(pid, libc, bias, 8)
        machine.sample(pid, compiler, 0, 40)
        machine.record(SYSEXIT, "I4x", pid)


def mappings(machine: Machine, scale: int) -> None:
    """10,000 mappings in one process."""
    library = machine.load(f"{LIBRARIES}/libstdc++.so.6", 200)
    biases = [FIRST_LIBRARY + (index << 24) for index in range(10_000 // scale)]
    for bias in biases:
        machine.map(SHELL, library, bias)
    for bias in machine.rng.choices(biases, cum_weights=m.zipf(len(biases), 1), k=100_000 // scale):
        machine.sample(SHELL, library, bias, 50)


def reloads(machine: Machine, scale: int) -> None:
    """Two libraries that replace each other 100,000 times."""
    libraries = [machine.load(f"{LIBRARIES}/{name}", 2000) for name in ("libc.so.6", "libm.so.6")]
    for library in itertools.islice(itertools.cycle(libraries), 100_000 // scale):
        machine.map(SHELL, library, FIRST_LIBRARY)
        machine.sample(SHELL, library, FIRST_LIBRARY, 50)
        machine.record(MAP_OUT, "I4xQQ", SHELL, FIRST_LIBRARY, FIRST_LIBRARY + library.image.end)


def deep(machine: Machine, scale: int) -> None:
    """Stacks of up to 512 frames, in as many bytes as the other logs have."""
    program = machine.load("/usr/bin/python3.11", 3000, depth=320)
    machine.map(SHELL, program, 0)
    for _ in range(7500 // scale):
        machine.sample(SHELL, program, 0, 50)


def delayed(machine: Machine, scale: int) -> None:
    """256 CPUs whose buffers are megabytes late, while 64 processes keep mapping code."""
    library = machine.load(f"{LIBRARIES}/libstdc++.so.6", 20_000)
    biases: dict[int, int] = collections.defaultdict(int)
    for _ in range(100_000 // scale):
        pid = SHELL + machine.rng.randrange(64)
        if not biases[pid] or machine.rng.random() < 0.01:
            biases[pid] = FIRST_LIBRARY + machine.rng.randrange(1 << 10) * PAGE
            machine.map(pid, library, biases[pid])
        machine.sample(pid, library, biases[pid], 50)


SHAPES: dict[str, Callable[[Machine, int], None]] = {
    shape.__name__: shape for shape in (build, mappings, reloads, deep, delayed)
}


def generate(name: str, scale: int) -> str:
    log = f"{name}-{scale}"
    return make(log, f"python3 {pathlib.Path(__file__).resolve()} {name} {scale} {log}")


def run(report: Report) -> None:
    for name, shape in SHAPES.items():
        report.heading(shape.__doc__ or name)
        log, quarter = generate(name, 1), generate(name, 4)
        check_stacks(log)
        views(report, log, 10)
        whole, part = fastest(f"{FOLDED} {log}", f"{FOLDED} {quarter}", runs=3)
        report.ratio("this / a quarter of it (16 if quadratic)", whole, part, 5)


def main() -> None:
    name, scale, path = sys.argv[1:]
    with open(path, "wb") as file:
        machine = Machine(file, *((256, 2 << 20) if name == "delayed" else (8, 128 << 10)))
        SHAPES[name](machine, int(scale))
        machine.close()
    m.write_folded(f"{path}.folded", [stacks.workload for stacks in machine.stacks])


if __name__ == "__main__":
    main()
