"""The part of the benchmark that times builds: those that fit their limits, and those that don't."""

import shutil
import statistics
import subprocess
from collections.abc import Callable
from functools import partial

from lib import rig
from lib.bench_rig import Bench, Variables, by_turns

MEMORY = "--memory 1G"
TASKS = "--pids 30"
COMPILE = "gcc -c small.c -o /dev/null"
# A name, the limits, the runner, its -j, the jobs, and the -j that are tried by hand.
TOO_LARGE = [
    ("16 compilers of 300 MiB under 1 GiB, `ninja -j16`", MEMORY, "ninja", 16, "16 './cc1plus 300 400'", [2, 3]),
    ("12 C++ compiles of 190 MB under 450 MiB, `make -j12`", "--memory 450M", "make", 12, "12 'g++ -c regex.cc'", [2]),
    ("12 jobs of 300 MiB under 1 GiB, `xargs -P8`", MEMORY, "xargs", 8, "12 './job 300 400'", [2, 3]),
    ("120 C compiles under `pids.max` 30, `make -j120`", TASKS, "make", 120, f"120 '{COMPILE}'", [2, 4, 8]),
]
FITTING = [
    ("200 of `true` under 1 GiB, `make -j8`", MEMORY, "make", 8, "200 /bin/true"),
    ("200 of `true` under 1 GiB, `ninja -j64`", MEMORY, "ninja", 64, "200 /bin/true"),
    ("200 C compiles under 1 GiB, `make -j8`", MEMORY, "make", 8, f"200 '{COMPILE}'"),
    ("100 C compiles under 1 GiB, each in a `make` of its own", MEMORY, "recursive-make", 8, f"100 '{COMPILE}'"),
    ("24 jobs of 50 MiB under 1 GiB, `xargs -P8`", MEMORY, "xargs", 8, "24 './job 50 200'"),
    ("100 sleeps of 0.5 s under 1 GiB, `make -j50`", MEMORY, "make", 50, "100 'sleep 0.5'"),
    ("8 C++ compiles of 190 MB under 4 GiB, `make -j4`", "--memory 4G", "make", 4, "8 'g++ -c regex.cc'"),
    ("200 C compiles under no limit, `make -j8`", "", "make", 8, f"200 '{COMPILE}'"),
    ("200 of `true` under no limit, `make -j8`", "", "make", 8, "200 /bin/true"),
]


def timer(bench: Bench, limits: str, runner: str, width: int, jobs: str, variables: Variables) -> Callable[[], float]:
    """The runner's files are written beforehand, so that only the runner is timed."""
    command = bench.output("", f"./run_jobs {runner} {width} {jobs}", {"TOOLS": str(rig.TOOLS), "LAUNCH": "echo"})
    return partial(bench.seconds, limits, command.replace("\\n", "'\\n'").strip() + " >/dev/null", variables)


def prepare(bench: Bench) -> None:
    shutil.copy(rig.ROOT / "tests/programs/run_jobs", bench.folder)
    subprocess.run(["gcc", "-O1", "-o", bench.folder / "job", rig.ROOT / "c-tests/job.c"], check=True)
    shutil.copy(bench.folder / "job", bench.folder / "cc1plus")
    (bench.folder / "small.c").write_text("int answer(void) { return 42; }\n")
    (bench.folder / "regex.cc").write_text(
        '#include <regex>\nbool is_one() { return regex_match("1", std::regex("."));}\n'
    )


def builds(bench: Bench) -> rig.Table:
    prepare(bench)
    table = rig.Table("Build", "Against", "Median", "Quartiles", "Target")
    for name, limits, runner, width, jobs, widths in TOO_LARGE:
        by_hand = {it: timer(bench, limits, runner, it, jobs, {}) for it in widths}
        best = min(widths, key=lambda it: statistics.median(by_hand[it]() for _ in range(3)) if widths[1:] else 0)
        pairs = by_turns(11, timer(bench, limits, runner, width, jobs, bench.tamer), by_hand[best])
        bench.ratio(name, f"the best by hand, `-j{best}`", pairs, 1.25, table)
    for name, limits, runner, width, jobs in FITTING:
        ours, theirs = (timer(bench, limits, runner, width, jobs, side) for side in (bench.tamer, bench.empty))
        rounds = 400 if "true" in name else 80 if COMPILE in jobs else 10
        bench.ratio(name, "an empty C library", by_turns(rounds, ours, theirs), 1.05, table)
    return table
