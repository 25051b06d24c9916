"""The parts of the benchmark that measure pools of workers, on the jobs of scripts/bench/sharing.toml."""

import shlex
import statistics
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape

from lib import rig
from lib.bench_rig import Bench, Variables, by_hand, by_turns, duration, python

JOBS: dict[str, dict[str, str]] = tomllib.loads((rig.ROOT / "scripts/bench/sharing.toml").read_text())
PATHS = {
    "POOL": python("workers", "worker_pool.py"),
    "PROGRAMS": str(rig.ROOT / "tests/programs"),
    "TOOLS": str(rig.TOOLS),
    "BUILDS": str(next(rig.TOOLS.glob("blas_builds/usr/lib/*-linux-gnu"), "")),
    "PYTHONDONTWRITEBYTECODE": "1",
}
# The rig's options for each number of CPUs. A thread too few shows only on CPUs that are real.
REAL, SIMULATED = 2, 4
LIMITS = {REAL: "--cpuset 0-1 --quota 2 --pids 4096", SIMULATED: "--host-cpus 64 --quota 4 --pids 4096"}
BALANCED_TARGET, UNEQUAL_TARGET = 1.25, 1.10
# One busy process may instead take this many seconds more.
UNEQUAL_ALLOWANCE = 0.2
SHARES = ["auto", "tasks", "cpus"]
CHARTED = ["NumPy SVD", "scikit-learn boosting", "LightGBM", "XGBoost", "PyTorch", "R `mclapply`"]
# A run without tamer is stopped after this long.
CHARTED_SECONDS = 40
BARS = {"without tamer": "#c8553d", "with tamer": "#2a7f62", "tuned by hand (one thread each)": "#8b949e"}


def timer(bench: Bench, cpus: int, job: str, variables: Variables) -> Callable[[], float]:
    return partial(bench.seconds, LIMITS[cpus], job, {**PATHS, "N": str(cpus), **variables})


def medians(rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> list[float]:
    return [statistics.median(side) for side in zip(*by_turns(rounds, ours, theirs), strict=True)]


def judged(bench: Bench, ratio: float, target: float) -> str:
    bench.missed += ratio > target
    return f"{ratio:.2f}×{', **missed**' * (ratio > target)}"


def balanced(bench: Bench) -> rig.Table:
    table = rig.Table("Equal workers", "By hand", "Without tamer", "With tamer", "With tamer, simulated host")
    charted = {}
    for name, job in JOBS["balanced"].items():
        real, simulated = (
            medians(3, timer(bench, cpus, job, bench.tamer), timer(bench, cpus, job, by_hand(1))) for cpus in LIMITS
        )
        limit = CHARTED_SECONDS if name in CHARTED else 3 * real[1]
        bare = min(limit, timer(bench, REAL, f"timeout {limit:.1f} bash -c {shlex.quote(job)} || (($? == 124))", {})())
        ratios = [judged(bench, ours / manual, BALANCED_TARGET) for ours, manual in (real, simulated)]
        table.add(name, duration(real[1]), f"{'over ' * (bare > limit - 0.1)}{bare / real[1]:.1f}×", *ratios)
        if name in CHARTED:
            charted[name] = [bare, *real]
    (rig.ROOT / "docs/pools.svg").write_text(chart(charted))
    return table


def unequal(bench: Bench) -> rig.Table:
    table = rig.Table("One busy process", "`TAMER_SHARE=tasks`", "The default", "`TAMER_SHARE=cpus`")
    (bench.folder / "text").write_text("".join(f"{number * number}\n" for number in range(1_000_000)))
    for name, job in JOBS["unequal"].items():
        auto, tasks, cpus = (timer(bench, REAL, job, bench.tamer | {"TAMER_SHARE": it}) for it in SHARES)
        ours, theirs = medians(7, auto, tasks)
        target = max(UNEQUAL_TARGET, 1 + UNEQUAL_ALLOWANCE / theirs)
        table.add(name, duration(theirs), judged(bench, ours / theirs, target), f"{cpus() / theirs:.2f}×")
    return table


def chart(times: Mapping[str, Sequence[float]]) -> str:
    """A group of bars for each job, all on one scale."""
    left, widest, top, bar, group = 170, 480, 64, 14, 54
    scale, height = widest / max(map(max, times.values())), top + group * len(times)
    title = "Time of a pool of two workers on two CPUs, in seconds (shorter is better)"
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" viewBox="0 0 720 {height}"'
            ' font-family="sans-serif" font-size="13" fill="#1f2328">'
        ),
        f'<title>{title}</title><rect width="720" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="16" y="24" font-size="15" font-weight="bold">{title}</text>',
    ]
    for place, (label, color) in enumerate(BARS.items()):
        x = left + 130 * place
        parts.append(
            f'<rect x="{x}" y="37" width="12" height="12" fill="{color}"/><text x="{x + 17}" y="48">{label}</text>'
        )
    for row, (name, seconds) in enumerate(times.items()):
        y = top + group * row
        parts.append(f'<text x="{left - 10}" y="{y + 25}" text-anchor="end">{escape(name.replace("`", ""))}</text>')
        for place, (time, color) in enumerate(zip(seconds, BARS.values(), strict=True)):
            width, at = time * scale, y + bar * place
            parts.append(f'<rect x="{left}" y="{at}" width="{width:.1f}" height="{bar - 2}" fill="{color}"/>')
            label = f"{time:.1f}" if time < CHARTED_SECONDS else f"over {CHARTED_SECONDS}"
            parts.append(f'<text x="{left + width + 5:.1f}" y="{at + 10}" font-size="11">{label}</text>')
    return "\n".join([*parts, "</svg>\n"])
