"""The parts of the benchmark that show what tamer gains on a wide host. Each gives a table of its own."""

import re
import statistics
import time

from lib import rig
from lib.bench_rig import WIDE, Bench, Variables, by_hand, duration, python

# A run that takes longer than this is not repeated.
SLOW_SECONDS = 10


def watch(bench: Bench, command: str, variables: Variables) -> tuple[float, float, float]:
    """The seconds, the most threads and the peak KiB of a run."""
    began = time.perf_counter()
    figures = re.search(r"^peak (\d+) (\d+)$", bench.output(WIDE, f"./peak {command}", variables), re.MULTILINE)
    assert figures
    return time.perf_counter() - began, int(figures[1]), int(figures[2])


def gains(bench: Bench) -> rig.Table:
    table = rig.Table("Job", "With", "Whole run", "Most threads", "Peak memory")
    for name, command in [
        ("`analysis.py`", python("current", "analysis.py")),
        ("JAX", python("jax", "jax_step.py")),
        ("onnxruntime", python("current", "onnx_step.py")),
        ("An OpenMP loop", "./loop"),
    ]:
        for side, variables in {"no help": {}, "`*_NUM_THREADS=2`": by_hand(2), "tamer": bench.tamer}.items():
            runs = [watch(bench, command, variables)]
            runs += [watch(bench, command, variables) for _ in range(2) if runs[0][0] < SLOW_SECONDS]
            seconds, threads, kib = map(statistics.median, zip(*runs, strict=True))
            table.add(name, side, duration(seconds), threads, f"{kib / 1024:.0f} MiB")
    return table


def arenas(bench: Bench) -> rig.Table:
    table = rig.Table("With", "Arenas", "Resident memory")
    caps = {f"`MALLOC_ARENA_MAX={cap}`": {"MALLOC_ARENA_MAX": str(cap)} for cap in (16, 2)}
    for side, variables in {"no help": {}, "tamer": bench.tamer, **caps}.items():
        ((count, kib, _),) = bench.figures(WIDE, "./heap 100", variables)
        table.add(side, f"{count:.0f}", f"{kib / 1024:.0f} MiB")
    return table
