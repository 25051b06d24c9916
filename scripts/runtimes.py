#!/usr/bin/env python3
"""Measures each runtime's pool without and with tamer, and writes the table in docs/runtimes.md. Needs root."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import rig

PAGE = rig.ROOT / "docs/runtimes.md"
TABLE = re.compile(r"^\| Runtime \| Pool \|.*\n(\|.*\n)*", re.MULTILINE)
LIMITS = {"cpuset 8-11": "--cpuset 8-11", "quota 2.5": "--quota 2.5", "pids 128": "--pids 128"}
PATHS = {"TOOLS": str(rig.TOOLS), "ROOT": str(rig.ROOT)}
SECONDS = 30


@dataclass(frozen=True)
class Probe:
    """A table of runtimes.toml, which describes the fields."""

    name: str
    pool: str
    run: str
    askers: list[str]
    source: str = ""
    build: str = ""


def pool_size(probe: Probe, limits: str, variables: dict[str, str], folder: Path) -> str:
    result = rig.run(f"--host-cpus 64 {limits}", ["sh", "-c", probe.run], PATHS | variables, SECONDS, folder)
    if result.returncode == 0 and (number := re.search(r"^\d+\Z", result.stdout.strip(), re.MULTILINE)):
        return number[0]
    print(f"{probe.name}, {limits}: status {result.returncode}: {result.stderr[-300:]}", file=sys.stderr)
    return "hangs" if result.returncode == 124 else "fails"


def routes(probe: Probe, log: Path) -> str:
    events = map(json.loads, log.read_text().splitlines())
    calls = {
        event["call"]
        for event in events
        if event["event"] == "question" and any(fnmatch(event["caller"], asker) for asker in probe.askers)
    }
    return ", ".join(f"`{call}`" for call in sorted(calls)) or "none seen"


def measure(probe: Probe, library: Path, folder: Path) -> tuple[str, bool]:
    """The probe's row, and whether it ran with tamer wherever it ran without."""
    (folder / "probe").write_text(probe.source)
    subprocess.run(["sh", "-c", probe.build], cwd=folder, env=os.environ | PATHS, check=True)
    log = folder / "log"
    log.touch()
    tamed = rig.preload(library) | {"TAMER_LOG": "debug", "TAMER_LOG_FORMAT": "json", "TAMER_LOG_FILE": str(log)}
    sizes = [[pool_size(probe, limits, variables, folder) for variables in ({}, tamed)] for limits in LIMITS.values()]
    cells = [probe.name, probe.pool, *map(" → ".join, sizes), routes(probe, log)]
    return row(cells), all(after.isdigit() or not before.isdigit() for before, after in sizes)


def row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def main() -> int:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    rig.add_library_option(parser)
    parser.add_argument("names", nargs="*", metavar="RUNTIME", help="print these rows only, and leave the page alone")
    options = parser.parse_args()
    if unknown := set(options.names) - set(tables):
        parser.error(f"no probe for {', '.join(sorted(unknown))}; there are: {'; '.join(tables)}")

    header = ["Runtime", "Pool", *LIMITS, "Asks by"]
    table, broken = row(header) + "|---" * len(header) + "|\n", []
    with rig.library_copy(options.library) as library:
        for name in options.names or tables:
            with tempfile.TemporaryDirectory() as folder:
                line, ran = measure(Probe(name, **tables[name]), library, Path(folder))
            print(line, end="", flush=True)
            table += line
            if not ran:
                broken.append(name)
    if not options.names:
        PAGE.write_text(TABLE.sub(lambda _: table, PAGE.read_text(), count=1))
    if broken:
        print(f"failed only with tamer: {'; '.join(broken)}", file=sys.stderr)
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
