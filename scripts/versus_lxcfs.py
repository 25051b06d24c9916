#!/usr/bin/env python3
"""Runs the same probes under lxcfs and under tamer, on real CPUs, and writes the table in docs/runtimes.md.

Needs root, cgroup v1, two CPUs and scripts/setup/lxcfs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lib import probe, rig

# On cgroup v1, lxcfs looks for the quota under the path of the cpuset, so the job needs both.
LIMITS = "--quota 1 --cpuset 0-1 --memory 1G"
# A quota alone never lowers tamer's count below 2, which would hide its reach on two CPUs.
SETTINGS = {"TAMER_CPUS": "1", "TAMER_MEMORY": "limit", "TAMER_LOG": "off"}
# What LXC mounts in a container. For /proc/stat, lxcfs wants that path in cpuacct too.
MOUNTS = """set -e; lxcfs=$1; shift
for file in $(cd "$lxcfs"; echo proc/* sys/devices/system/cpu); do
    [ ! -e /$file ] || mount --bind "$lxcfs/$file" /$file
done
usage=/sys/fs/cgroup/cpuacct$(cat /proc/self/cpuset); mkdir -p "$usage"; trap 'rmdir "$usage"' EXIT
(echo 0 >"$usage/cgroup.procs"; exec "$@")
"""


@contextmanager
def lxcfs() -> Iterator[list[str]]:
    """Runs the daemon in a mount namespace of its own. Gives a command prefix that puts its files in place."""
    home = rig.TOOLS / "lxcfs/usr"
    with tempfile.TemporaryDirectory() as folder:
        private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "-"]
        command = [*private, str(home / "bin/lxcfs"), "--foreground", "--enable-cfs", folder]
        libraries = {"LD_LIBRARY_PATH": str(home / "lib/x86_64-linux-gnu/lxcfs")}
        with subprocess.Popen(command, env=os.environ | libraries, stderr=subprocess.DEVNULL) as daemon:
            try:
                while not os.path.exists(f"/proc/{daemon.pid}/root{folder}/proc"):
                    if daemon.poll() is not None:
                        sys.exit("lxcfs did not start: are you root, and has scripts/setup/lxcfs been run?")
                    time.sleep(0.1)
                enter = ["nsenter", f"--target={daemon.pid}", "--mount", "--wd=."]
                yield [*enter, "unshare", "--mount", "sh", "-c", MOUNTS, "-", folder]
            finally:
                daemon.terminate()


def is_lowered(bare: str, helped: str) -> bool:
    return bare.isdigit() and helped.isdigit() and int(helped) < int(bare)


def compare(probes: Sequence[probe.Probe], prefix: list[str], tamed: dict[str, str], table: rig.Table) -> Counter[str]:
    """Adds a row for each probe on which the two differ. Counts the probes that each of them lowers."""
    lowered: Counter[str] = Counter()
    for runtime in probes:
        with runtime.built() as folder:
            bare = runtime.size(folder, LIMITS, {})
            sizes = {"lxcfs": runtime.size(folder, LIMITS, {}, prefix), "tamer": runtime.size(folder, LIMITS, tamed)}
        lowered.update(side for side, size in sizes.items() if is_lowered(bare, size))
        if sizes["lxcfs"] != sizes["tamer"]:
            table.add(runtime.name, runtime.pool, bare, *sizes.values())
    return lowered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    rig.add_library_option(parser)
    options = parser.parse_args()
    kinds = {"CPUs": probe.load(probe.CPU_FILES), "Memory": probe.load(["memory"])}
    differences = rig.Table("Probe", "Number", "No help", "lxcfs", "tamer")
    with rig.library_copy(options.library) as library, lxcfs() as prefix:
        tamed = rig.preload(library) | SETTINGS
        lowered = {kind: compare(probes, prefix, tamed, differences) for kind, probes in kinds.items()}
    totals = rig.Table("Kind", "Probes", "Lowered by lxcfs", "Lowered by tamer")
    for kind, probes in kinds.items():
        totals.add(kind, len(probes), lowered[kind]["lxcfs"], lowered[kind]["tamer"])
    for table in (differences, totals):
        table.write_into("runtimes.md")


if __name__ == "__main__":
    main()
