"""The parts of the benchmark that measure TAMER_SHARE=cpus, on the jobs of scripts/bench/sharing.toml."""

import statistics
import tomllib
from collections.abc import Callable
from functools import partial

import rig
from bench_rig import Bench, Variables, by_hand, by_turns, duration, python

JOBS: dict[str, dict[str, str]] = tomllib.loads((rig.ROOT / "scripts/bench/sharing.toml").read_text())
PATHS = {"POOL": python("current", "blas_pool.py"), "ROOT": str(rig.ROOT)}
SHARE = {"TAMER_SHARE": "cpus"}
BUDGET_OF_FOUR = "--host-cpus 64 --quota 4 --pids 4096"
# A thread too few shows only on CPUs that are real.
TWO_REAL_CPUS = "--cpuset 0-1"


def timer(bench: Bench, limits: str, job: str, settings: Variables) -> Callable[[], float]:
    return partial(bench.seconds, limits, job, {**PATHS, **bench.tamer, **settings})


def nested_pool(bench: Bench) -> tuple[Callable[[], float], Callable[[], float]]:
    """Timers of the first winner: with sharing, and with one thread for each worker set by hand."""
    job = next(iter(JOBS["winners"].values()))
    return timer(bench, BUDGET_OF_FOUR, job, SHARE), timer(bench, BUDGET_OF_FOUR, job, by_hand(1))


def medians(rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> list[float]:
    return [statistics.median(side) for side in zip(*by_turns(rounds, ours, theirs), strict=True)]


def winners(bench: Bench) -> rig.Table:
    table = rig.Table("Four workers", "`*_NUM_THREADS=1`", "tamer's default", "`TAMER_SHARE=cpus`")
    for name, job in JOBS["winners"].items():
        default, shared, manual = (timer(bench, BUDGET_OF_FOUR, job, side) for side in ({}, SHARE, by_hand(1)))
        ours, theirs = medians(3, shared, manual)
        table.add(name, duration(theirs), f"{default() / theirs:.2f}×", f"{ours / theirs:.2f}×")
    return table


def losers(bench: Bench) -> rig.Table:
    table = rig.Table("Unequal copies", "tamer's default", "`TAMER_SHARE=cpus`")
    (bench.folder / "text").write_text("".join(f"{number * number}\n" for number in range(1_000_000)))
    for name, job in JOBS["losers"].items():
        ours, theirs = medians(5, *(timer(bench, TWO_REAL_CPUS, job, side) for side in (SHARE, {})))
        table.add(name, duration(theirs), f"{ours / theirs:.2f}×")
    return table
