"""The benchmark's measures of the command. `folder` has the programs of scripts/bench, and `tamer` is the command."""

import re
import shlex
import sys
from pathlib import Path

from lib import rig

# Docker's json-file format, a million bytes for each 2,500 lines. Every line is another program's, which is the worst
# case for memory.
LOG = r"""BEGIN {
    record = "{'version':1,'level':'warn','event':'waited','cause':'pids_max','program':'%s','message':'%0213d'}\\n"
    gsub(/'/, "\\\"", record)
    for (line = 0; line < lines; line++) {
        name = sprintf("%c%c%c%c", 97 + line % 26, 97 + line / 26 % 26, 97 + line / 676 % 26, 97 + line / 17576 % 26)
        printf "{\"log\":\"" record "\",\"stream\":\"stderr\",\"time\":\"2026-01-01T00:00:00.000000000Z\"}\n", name, line
    }
}"""
LINES_IN_A_MEGABYTE = 2500


def output(limits: str, command: list[str], folder: Path) -> str:
    done = rig.run(limits, command, {}, 600, folder)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return done.stdout


def wake_up_delays(folder: Path, tamer: Path) -> list[tuple[float, float]]:
    """The 99th percentile in seconds, after `tamer confine` and before it, for eight busy threads under a quota of 1."""
    # The weight keeps whatever else runs on the machine out of the figures.
    rounds = map(str.split, output("--quota 1 --weight 102400", ["./wake", str(tamer)], folder).splitlines())
    return [(float(after), float(before)) for after, before in rounds]


def report_peaks(folder: Path, tamer: Path) -> list[tuple[float, float]]:
    """The peak KiB of `tamer report` on 1 GB and on 100 MB, which come through a pipe."""

    def peak(megabytes: int) -> float:
        lines = megabytes * LINES_IN_A_MEGABYTE
        pipeline = f"awk -v lines={lines} {shlex.quote(LOG)} | ./peak {shlex.quote(str(tamer))} report"
        report = output("--pids 16", ["sh", "-c", pipeline], folder)
        figures = re.search(rf"^{lines} events .*^peak -?\d+ (\d+)$", report, re.MULTILINE | re.DOTALL)
        assert figures, "the report lost events"
        return float(figures[1])

    return [(peak(1000), peak(100)) for _ in range(3)]
