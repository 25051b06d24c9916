#!/usr/bin/env python3
"""Measures what tamer costs and gains, as ratios within one run, and prints Markdown tables.

Needs root, cgroup v1, scripts/setup/tests and scripts/release. The exit status is 1 if a target is missed.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import rig

Pairs = list[tuple[float, float]]
WIDE = "--host-cpus 64 --quota 2 --pids 4096"
BY_HAND = {f"{name}_NUM_THREADS": "2" for name in ["OMP", "OPENBLAS", "MKL", "NUMBA"]}
IDEAL_QUEUE_SECONDS = 0.55


class Bench:
    def __init__(self, library: Path) -> None:
        self.folder = library.parent
        self.tamer = {"LD_PRELOAD": str(library), "TAMER_LOG": "off"}
        self.empty = {"LD_PRELOAD": str(self.folder / "empty.so"), "TAMER_LOG": "off"}
        self.missed = 0

    def build(self) -> None:
        for source in (rig.ROOT / "scripts/bench").glob("*.c"):
            flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", *["-fopenmp"] * (source.stem == "loop")]
            subprocess.run(["gcc", *flags, "-o", self.folder / source.stem, source], check=True)
        subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", self.empty["LD_PRELOAD"]], check=True)
        shutil.copy(rig.ROOT / "target/package/x86_64/libtamer.so", self.folder / "portable.so")
        os.sync()  # A page that is not yet on disk would count as dirty.

    def output(self, limits: str, command: str, variables: Mapping[str, str]) -> str:
        done = rig.run(limits, command.split(), variables, 600, self.folder)
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr}")
        return done.stdout + done.stderr

    def figures(self, limits: str, command: str, variables: Mapping[str, str]) -> list[list[float]]:
        return [[float(word) for word in line.split()] for line in self.output(limits, command, variables).splitlines()]

    def pairs(self, command: str, variables: Mapping[str, str]) -> Pairs:
        return [(ours, theirs) for ours, theirs in self.figures("--cpuset 1", command, variables)]

    def row(self, measure: str, against: str, values: Sequence[float], unit: str, target: float) -> None:
        low, middle, high = statistics.quantiles(values, method="inclusive")
        verdict = f"≤ {target:g}{unit}{'' if middle <= target else ', **missed**'}"
        self.missed += middle > target
        print(f"| {measure} | {against} | {middle:.4g}{unit} | {low:.4g} to {high:.4g} | {verdict} |", flush=True)

    def ratio(self, measure: str, against: str, pairs: Pairs, target: float) -> None:
        theirs = statistics.median(theirs for _, theirs in pairs)
        self.row(measure, f"{against} ({duration(theirs)})", [ours / theirs for ours, theirs in pairs], "×", target)

    def start(self) -> None:
        for name, file, target in [
            ("`cargo build --release`", "libtamer.so", 1.05),
            ("the portable file", "portable.so", 1.20),
        ]:
            pairs = self.pairs(f"./start {self.folder / file} {self.empty['LD_PRELOAD']}", {})
            self.ratio(f"Start of `true`: {name}", "an empty C library", pairs, target)

    def calls(self) -> None:
        for measure, call, target in [
            ("`sysconf(_SC_NPROCESSORS_ONLN)`", "sysconf", 0.02),
            ("`sched_getaffinity`", "sched_getaffinity", 1.15),
            ("`pthread_create` and join", "pthread_create", 1.05),
            ("`open` of another file", "open", 1.05),
            ("`syscall` of another number", "syscall", 1.05),
        ]:
            self.ratio(measure, "glibc", self.pairs(f"./calls {call}", self.tamer), target)
        extra = [(ours - theirs) * 1e9 for ours, theirs in self.pairs("./calls sched_getcpu", self.tamer)]
        self.row("`sched_getcpu`", "glibc", extra, " ns more", 5)

    def memory(self) -> None:
        def dirty(variables: Mapping[str, str]) -> float:
            return self.figures("--cpuset 1", "./question", variables)[0][1]

        extra = [ours - theirs for ours, theirs in by_turns(41, lambda: dirty(self.tamer), lambda: dirty(self.empty))]
        self.row("Private dirty memory, after a question", "an empty C library", extra, " KiB more", 16)

    def first_question(self) -> None:
        def crowded(mounts: int, processes: int) -> list[float]:
            # The limit binds, so that /proc is scanned for sharers.
            crowd = f"unshare -mpf --mount-proc ./crowd {mounts} {processes}"
            question = f"setarch -R env LD_PRELOAD={self.tamer['LD_PRELOAD']} TAMER_LOG=off {self.folder}/question"
            (figures,) = self.figures(f"--pids {processes + 12}", f"{crowd} {question}", {})
            assert figures[2] == 1
            return figures

        runs = [(crowded(1000, 2000), crowded(100, 200)) for _ in range(15)]
        measure = "The first question, with 1,000 mounts and 2,000 processes"
        self.ratio(measure, "a tenth of each", [(large[0], small[0]) for large, small in runs], 10)
        self.row("Its memory", "a tenth of each", [large[1] - small[1] for large, small in runs], " KiB more", 0)

    def queue(self) -> None:
        runs = [self.figures("--pids 21", "./queue", self.tamer)[0] for _ in range(11)]  # `timeout` is the 21st.
        pairs = [(seconds, IDEAL_QUEUE_SECONDS) for seconds, _ in runs]
        self.ratio("200 threads of 50 ms under `pids.max` 20", "the ideal", pairs, 1.05)
        self.row("CPU time while they wait", "a core", [100 * share for _, share in runs], "%", 2)

    def analysis(self) -> None:
        def seconds(variables: Mapping[str, str]) -> float:
            return float(self.output(WIDE, python("current", "analysis.py"), variables).split()[0])

        def mean_of_ten() -> tuple[float, float]:
            # A single run's time varies twofold on either side.
            ours, theirs = zip(*by_turns(10, lambda: seconds(self.tamer), lambda: seconds(BY_HAND)), strict=True)
            return statistics.mean(ours), statistics.mean(theirs)

        pairs = [mean_of_ten() for _ in range(15)]
        self.ratio("`analysis.py` on 64 CPUs under a quota of 2", "`*_NUM_THREADS=2`", pairs, 1.10)

    def gains(self) -> None:
        print("\n| Job | With | Whole run | Most threads | Peak memory |\n|---|---|---|---|---|")
        for name, command in [
            ("`analysis.py`", python("current", "analysis.py")),
            ("JAX", python("jax", "jax_step.py")),
            ("onnxruntime", python("current", "onnx_step.py")),
            ("An OpenMP loop", "./loop"),
        ]:
            sides = {"no help": {}, "`*_NUM_THREADS=2`": BY_HAND, "tamer": self.tamer}
            rounds = [{side: self.watch(command, variables) for side, variables in sides.items()} for _ in range(3)]
            for side in sides:
                seconds, threads, kib = map(statistics.median, zip(*(each[side] for each in rounds), strict=True))
                print(f"| {name} | {side} | {duration(seconds)} | {threads} | {kib / 1024:.0f} MiB |", flush=True)

    def watch(self, command: str, variables: Mapping[str, str]) -> tuple[float, float, float]:
        """The seconds, the most threads and the peak KiB of a run on the wide host."""
        began = time.perf_counter()
        figures = re.search(r"^peak (\d+) (\d+)$", self.output(WIDE, f"./peak {command}", variables), re.MULTILINE)
        assert figures
        return time.perf_counter() - began, int(figures[1]), int(figures[2])


def python(environment: str, script: str) -> str:
    return f"env ORT_DISABLE_TELEMETRY=1 {rig.TOOLS / environment}/bin/python {rig.ROOT}/tests/programs/{script}"


def by_turns(rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> Pairs:
    """Each side goes first in half of the rounds."""
    return [(ours(), theirs()) if turn % 2 else (theirs(), ours())[::-1] for turn in range(rounds)]


def duration(seconds: float) -> str:
    scale, unit = next(row for row in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "")] if seconds >= row[0])
    return f"{seconds / scale:.3g} {unit}" if scale else f"{seconds * 1e9:.3g} ns"


def main() -> int:
    parts = ["start", "calls", "memory", "first_question", "queue", "analysis", "gains"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    rig.add_library_option(parser)
    options = parser.parse_args()
    with rig.library_copy(options.library) as library:
        bench = Bench(library)
        bench.build()
        print("| Measure | Against | Median | Quartiles | Target |\n|---|---|---|---|---|")
        for part in options.only:
            getattr(bench, part)()
    return int(bench.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
