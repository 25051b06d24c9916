"""What the measuring scripts share: the tools folder, a copy of the library, a command under limits, and tables."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TEST_TOOLS", "/var/tmp/tamer-tools"))
LIMITED = TOOLS / "bin/limited"
WIDEVM = ROOT / "tests/rig/widevm"


class Table:
    """A Markdown table, printed as it grows."""

    def __init__(self, *header: str) -> None:
        self.lines: list[str] = []
        print()
        self.add(*header)
        self.put("|---" * len(header) + "|")

    def add(self, *cells: object) -> None:
        self.put(f"| {' | '.join(map(str, cells))} |")

    def put(self, line: str) -> None:
        self.lines.append(f"{line}\n")
        print(line, flush=True)

    def write_into(self, page: str) -> None:
        """Replaces the table that has the same header, in that page of the manual."""
        path = ROOT / "docs" / page
        old = re.compile(rf"^{re.escape(self.lines[0])}(\|.*\n)*", re.MULTILINE)
        text, found = old.subn(lambda _: "".join(self.lines), path.read_text(), count=1)
        if not found:
            raise SystemExit(f"{path} has no table that starts with {self.lines[0]}")
        path.write_text(text)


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


def run(
    limits: str,
    command: Sequence[str],
    variables: Mapping[str, str],
    seconds: int,
    folder: Path | None = None,
    tool: Path = LIMITED,
) -> subprocess.CompletedProcess[str]:
    """Runs a command under `limits`, which are the tool's options. The variables reach the command, and not the tool.

    The environment is otherwise bare, so that a stray OMP_NUM_THREADS can't change a result.
    """
    timeout = ["timeout", "--kill-after=5", str(seconds)]
    env = ["env", f"HOME={folder or Path.home()}", *(f"{name}={value}" for name, value in variables.items())]
    return subprocess.run(
        [str(tool), *shlex.split(limits), "--", *timeout, *env, *command],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "HOME": str(Path.home())},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
