#!/usr/bin/env python3
"""Measures each runtime's pool without and with tamer, and writes the table in docs/runtimes.md. Needs root.

The exit status is 1 if, under any limit, a pool is larger with tamer or a probe fails only with it.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from lib import probe, rig
from lib.probe import Probe


@dataclass(frozen=True)
class Limit:
    name: str
    options: str
    in_table: bool = False
    # In a container, the job's own cgroup is the top of each hierarchy.
    in_container: bool = False


LIMITS = (
    Limit("cpuset 8-11", "--cpuset 8-11", in_table=True),
    Limit("quota 2.5", "--quota 2.5", in_table=True),
    Limit("pids 128", "--pids 128", in_table=True),
    Limit("quota 2.5 in a container", "--quota 2.5", in_container=True),
    Limit("cpuset of two cores with two threads each", "--smt 2 --cpuset 8-9,40-41"),
    Limit("quota 40 on 32 cores with two threads each", "--smt 2 --quota 40"),
)


def size(runtime: Probe, folder: Path, limit: Limit, variables: dict[str, str]) -> str:
    wrapper = ["unshare", "--mount", *["--cgroup"] * limit.in_container, str(probe.FOLDER / "cgroup_view")]
    return runtime.size(folder, f"--host-cpus 64 {limit.options}", variables, wrapper)


def is_harm(before: str, after: str) -> bool:
    return before.isdigit() and (not after.isdigit() or int(after) > int(before))


def routes(runtime: Probe, log: Path) -> str:
    events = map(json.loads, log.read_text().splitlines())
    calls = {
        event["call"]
        for event in events
        if (event["event"], event["cause"]) == ("question", "view")
        and any(fnmatch(event["caller"], asker) for asker in runtime.askers)
    }
    return ", ".join(f"`{call}`" for call in sorted(calls)) or "none seen"


def measure(runtime: Probe, library: Path) -> tuple[list[str], list[str]]:
    """The probe's row, and the harms that it shows."""
    with runtime.built() as folder:
        log = folder / "log"
        log.touch()
        tamed = rig.preload(library) | {"TAMER_LOG": "debug", "TAMER_LOG_FORMAT": "json", "TAMER_LOG_FILE": str(log)}
        sizes = {limit: [size(runtime, folder, limit, variables) for variables in ({}, tamed)] for limit in LIMITS}
        cells = [" → ".join(pair) for limit, pair in sizes.items() if limit.in_table]
        harms = [f"{runtime.name}, {limit.name}: {' → '.join(pair)}" for limit, pair in sizes.items() if is_harm(*pair)]
        return [runtime.name, runtime.pool, *cells, routes(runtime, log)], harms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    rig.add_library_option(parser)
    parser.add_argument("names", nargs="*", metavar="RUNTIME", help="print these rows only, and leave the page alone")
    options = parser.parse_args()

    table = rig.Table("Runtime", "Pool", *(limit.name for limit in LIMITS if limit.in_table), "Asks by")
    is_harmful = False
    with rig.library_copy(options.library) as library:
        for runtime in probe.load(probe.CPU_FILES, options.names):
            if not runtime.real_cpus:
                cells, harms = measure(runtime, library)
                table.add(*cells)
                print(*(f"WORSE WITH TAMER: {harm}\n" for harm in harms), sep="", end="", file=sys.stderr)
                is_harmful |= bool(harms)
    if not options.names:
        table.write_into("runtimes.md")
    return is_harmful


if __name__ == "__main__":
    sys.exit(main())
