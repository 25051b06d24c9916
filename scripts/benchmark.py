#!/usr/bin/env python3
"""Measures what tamer costs and gains, as ratios within one run, and writes the tables of docs/performance.md.

Needs root, cgroup v1, scripts/setup/runtimes, scripts/setup/workers, a release build and scripts/release.
It fails if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable

from lib import bench_builds, rig
from lib import bench_cost as cost
from lib import bench_gain as gain
from lib import bench_sharing as sharing
from lib.bench_rig import Bench

PARTS: list[Callable[[Bench], rig.Table | None]] = [
    cost.start,
    cost.shell_loop,
    cost.calls,
    cost.memory,
    cost.one_thread,
    cost.first_question,
    cost.queue,
    cost.analysis,
    cost.pinned_workers,
    cost.operator,
    bench_builds.builds,
    gain.gains,
    gain.arenas,
    sharing.balanced,
    sharing.unequal,
]


def main() -> int:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, help="run these parts, and leave the table of costs alone")
    parser.add_argument("--cost", action="store_true", help="run the parts of that table too, and rewrite it")
    rig.add_library_option(parser)
    options = parser.parse_args()
    with rig.library_copy(options.library) as library:
        bench = Bench(library)
        bench.build()
        costs = [name for name, part in parts.items() if options.cost and part.__module__ == cost.__name__]
        tables = [parts[name](bench) for name in costs + (options.only or []) or parts]
    for table in filter(None, tables if options.only and not costs else [bench.targets, *tables]):
        table.write_into("performance.md")
    return int(bench.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
