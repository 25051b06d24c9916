"""What the measuring scripts share: the tools folder, a copy of the library, and a command under limits."""

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("TEST_TOOLS", "/var/tmp/tamer-tools"))


def add_library_option(parser: argparse.ArgumentParser) -> None:
    default = ROOT / "target/release/libtamer.so"
    parser.add_argument("--library", type=Path, default=default, metavar="FILE", help="default: the release build")


@contextmanager
def library_copy(library: Path) -> Iterator[Path]:
    """A copy that every user can read, and that a rebuild can't change in mid-run."""
    with tempfile.TemporaryDirectory(prefix="tamer-") as folder:
        copy = Path(shutil.copyfile(library, Path(folder, "libtamer.so")))
        copy.chmod(0o755)
        copy.parent.chmod(0o755)
        yield copy


def preload(library: Path | None) -> dict[str, str]:
    return {"LD_PRELOAD": str(library)} if library else {}


def confined(limits: str, command: Sequence[str], variables: Mapping[str, str], seconds: int) -> list[str]:
    """The command under `limits`, which are confine's options. The variables reach it, and not the rig."""
    confine = [str(TOOLS / "bin/confine"), *shlex.split(limits), "--"]
    timeout = ["timeout", "--kill-after=5", str(seconds)]
    return [*confine, *timeout, "env", *(f"{name}={value}" for name, value in variables.items()), *command]


def run(
    limits: str, command: Sequence[str], variables: Mapping[str, str], seconds: int, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a confined command in a bare environment, so that a stray OMP_NUM_THREADS can't change a result."""
    return subprocess.run(
        confined(limits, command, variables, seconds),
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "HOME": str(folder or Path.home())},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
