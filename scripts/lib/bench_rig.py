"""What the parts of the benchmark share: a folder of built programs, ways to run them, and the table of targets."""

import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from lib import rig

Pairs = list[tuple[float, float]]
Variables = Mapping[str, str]
WIDE = "--host-cpus 64 --quota 2 --pids 4096"


class Bench:
    def __init__(self, library: Path) -> None:
        self.folder = library.parent
        self.tamer = {"LD_PRELOAD": str(library), "TAMER_LOG": "error"}
        self.empty = {"LD_PRELOAD": str(self.folder / "empty.so"), "TAMER_LOG": "error"}
        self.missed = 0

    def build(self) -> None:
        for source in (rig.ROOT / "scripts/bench").glob("*.c"):
            flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", *["-fopenmp"] * (source.stem == "loop")]
            subprocess.run(["gcc", *flags, "-o", self.folder / source.stem, source], check=True)
        subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", self.empty["LD_PRELOAD"]], check=True)
        shutil.copy(rig.ROOT / "target/package/x86_64/libtamer.so", self.folder / "portable.so")
        os.sync()  # A page that is not yet on disk would count as dirty.

    def output(self, limits: str, command: str, variables: Variables) -> str:
        done = rig.run(limits, shlex.split(command), variables, 600, self.folder)
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr}")
        return done.stdout + done.stderr

    def figures(self, limits: str, command: str, variables: Variables) -> list[list[float]]:
        return [[float(word) for word in line.split()] for line in self.output(limits, command, variables).splitlines()]

    def pairs(self, limits: str, command: str, variables: Variables) -> Pairs:
        return [(ours, theirs) for ours, theirs in self.figures(limits, command, variables)]

    def seconds(self, limits: str, script: str, variables: Variables) -> float:
        """How long a shell script takes, without the time that the rig takes to set up."""
        timed = f"TIMEFORMAT='took %R'; time {{ {script}\n}}"
        return float(re.findall(r"took ([\d.]+)", self.output(limits, f"bash -c {shlex.quote(timed)}", variables))[-1])

    @cached_property
    def targets(self) -> rig.Table:
        return rig.Table("Measure", "Against", "Median", "Quartiles", "Target")

    def row(
        self,
        measure: str,
        against: str,
        values: Sequence[float],
        unit: str,
        target: float,
        table: rig.Table | None = None,
    ) -> None:
        low, middle, high = statistics.quantiles(values, method="inclusive")
        verdict = f"≤ {target:g}{unit}{'' if middle <= target else ', **missed**'}"
        self.missed += middle > target
        (table or self.targets).add(measure, against, f"{middle:.4g}{unit}", f"{low:.4g} to {high:.4g}", verdict)

    def ratio(self, measure: str, against: str, pairs: Pairs, target: float, table: rig.Table | None = None) -> None:
        """For pairs of times."""
        theirs = statistics.median(theirs for _, theirs in pairs)
        self.row(
            measure, f"{against} ({duration(theirs)})", [ours / theirs for ours, theirs in pairs], "×", target, table
        )


def by_hand(threads: int) -> dict[str, str]:
    return {f"{name}_NUM_THREADS": str(threads) for name in ["OMP", "OPENBLAS", "MKL", "NUMBA"]}


def python(environment: str, script: str) -> str:
    return f"env ORT_DISABLE_TELEMETRY=1 {rig.TOOLS / environment}/bin/python {rig.ROOT}/tests/programs/{script}"


def by_turns(rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> Pairs:
    """Each side goes first in half of the rounds."""
    return [(ours(), theirs()) if turn % 2 else (theirs(), ours())[::-1] for turn in range(rounds)]


def duration(seconds: float) -> str:
    scale, unit = next(row for row in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "")] if seconds >= row[0])
    return f"{seconds / scale:.3g} {unit}" if scale else f"{seconds * 1e9:.3g} ns"
