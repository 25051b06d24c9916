"""The probes of scripts/probes: small programs, each of which prints how a runtime has sized itself."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lib import rig

FOLDER = rig.ROOT / "scripts/probes"
PATHS = {"TOOLS": str(rig.TOOLS), "ROOT": str(rig.ROOT)}
CPU_FILES = ("python", "libraries", "languages", "tools")
SECONDS = 30


@dataclass(frozen=True)
class Probe:
    """A table of a file in scripts/probes. Its commands run in an empty folder, with $TOOLS and $ROOT set."""

    name: str
    # What the number is.
    pool: str
    # A shell command. The last line that it prints is the number.
    run: str
    # Patterns for the programs and libraries whose questions count as this runtime's.
    askers: Sequence[str] = ()
    # Written to the file "probe" first.
    source: str = ""
    # A shell command, run once without limits.
    build: str = ""
    # It reads /proc/self/status, which the simulated host leaves real.
    real_cpus: bool = False

    @contextmanager
    def built(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe").write_text(self.source)
            subprocess.run(["sh", "-c", self.build], cwd=folder, env=os.environ | PATHS, check=True)
            yield Path(folder)

    def size(self, folder: Path, limits: str, variables: Mapping[str, str], wrapper: Sequence[str] = ()) -> str:
        """The number, or "fails" or "hangs". The variables reach the probe, and not the wrapper."""
        env = ["env", *(f"{name}={value}" for name, value in variables.items())]
        result = rig.run(limits, [*wrapper, *env, "sh", "-c", self.run], PATHS, SECONDS, folder)
        if result.returncode == 0 and (number := re.search(r"^\d+\Z", result.stdout.strip(), re.MULTILINE)):
            return number[0]
        print(f"{self.name}, {limits}: status {result.returncode}: {result.stderr[-300:]}", file=sys.stderr)
        return "hangs" if result.returncode == 124 else "fails"


def load(files: Sequence[str], names: Sequence[str] = ()) -> list[Probe]:
    """The probes of those files; with names, only these."""
    tables = {name: table for file in files for name, table in tomllib.loads(read(file)).items()}
    if unknown := set(names) - set(tables):
        sys.exit(f"no probe for {'; '.join(sorted(unknown))}. There are: {'; '.join(tables)}")
    return [Probe(name, **tables[name]) for name in names or tables]


def read(file: str) -> str:
    return (FOLDER / f"{file}.toml").read_text()
