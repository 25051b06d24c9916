#!/usr/bin/env python3
"""Runs other projects' tests and workloads without and with tamer, and compares them test by test. Needs root."""

import argparse
import os
import re
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from xml.etree import ElementTree

from lib import rig

Outcomes = dict[str, str]
NOBODY = 65534
# Against runaways. It is too high to lower the budget on up to 256 CPUs.
TASK_LIMIT = "--pids 4096"


@dataclass(frozen=True)
class Limit:
    name: str
    options: str
    budget: int | None
    tool: Path = rig.LIMITED
    settings: Sequence[tuple[str, str]] = ()


# A quota alone never lowers the count below 2, which would leave the hooks idle on a host of two CPUs.
QUOTA = Limit("quota", "--quota 1", 1, settings=[("TAMER_CPUS", "1")])
LIMITS = (Limit("unconfined", "", None), QUOTA, Limit("cpuset", "--cpuset 1", 1))
WIDE = Limit("wide quota", "--host-cpus 64 --quota 4", 4)
# The quota that pools divide. On a host of two CPUs it lowers no count, so both sides run the same tests.
TWO = Limit("quota of 2", "--cpuset 0-1 --quota 2", 2)
VM_LIMITS = tuple(replace(limit, options=f"--cpus 4 {limit.options}", tool=rig.WIDEVM) for limit in LIMITS)

# Patterns for "suite/limit/test: without -> with", and why each is expected.
EXPLAINED = {
    "cpython/cpuset/*.ThreadPoolExecutorTest.test_default_workers: pass -> fail": "an executor keeps its threads",
    "stress-ng/cpuset/affinity: pass -> fail": "it reads a moved pin back; the test with TAMER_PINS=off is the remedy",
    "joblib/*limitation_in_child_context*: pass -> fail": "it fails without tamer too, where its process has one thread",
    "pytorch/*quota/threads of *: fail* -> pass": "the purpose of tamer: PyTorch and MKL ignore a quota",
    "pytorch/cpuset/threads of inter-op: fail* -> pass": "the purpose of tamer: this pool ignores a cpuset",
}


@dataclass(frozen=True)
class Trial:
    """One side of a comparison."""

    limit: Limit
    library: Path | None
    folder: Path

    def run(self, command: Sequence[str], seconds: int = 60) -> CompletedProcess[str]:
        """Never as root: these are other projects' programs, and stress-ng would write kernel settings."""
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        variables = rig.preload(self.library) | dict(self.limit.settings) | {"TMPDIR": str(self.folder)}
        limits = f"{TASK_LIMIT} {self.limit.options}"
        return rig.run(limits, [*drop, *command], variables, seconds, self.folder, self.limit.tool)


def verdict(passed: object, result: CompletedProcess[str]) -> str:
    if passed and result.returncode == 0:
        return "pass"
    print(result.stdout[-1000:], result.stderr[-1000:], file=sys.stderr)
    return "fail"


def read_report(report: Path) -> Outcomes:
    outcomes = {}
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        outcomes[name] = "fail" if tags & {"error", "failure"} else "skip" if "skipped" in tags else "pass"
    return outcomes


def cpython(modules: Sequence[str], trial: Trial) -> Outcomes:
    report = trial.folder / "report.xml"
    command = ["/usr/bin/python3", "-m", "test", f"-j{len(modules)}", f"--junit-xml={report}", *modules]
    result = trial.run(command, 900)
    if not report.exists():
        print(result.stdout[-1000:], result.stderr[-1000:], file=sys.stderr)
        return {}
    outcomes = read_report(report)
    # A module that crashed or is not installed leaves no case behind.
    return outcomes if all(any(module in name for name in outcomes) for module in modules) else {}


def pytest(arguments: Sequence[str], trial: Trial) -> Outcomes:
    report = trial.folder / "report.xml"
    command = [str(rig.TOOLS / "workers/bin/python"), "-m", "pytest", "-pno:cacheprovider", f"--junit-xml={report}"]
    # joblib takes some parameters from sets, and xdist's workers must collect the tests in one order.
    result = trial.run(["env", "PYTHONHASHSEED=0", *command, "--timeout=300", *arguments], 1800)
    if not report.exists():
        print(result.stdout[-1000:], result.stderr[-1000:], file=sys.stderr)
        return {}
    return read_report(report)


def stress(test: str, options: Sequence[str], trial: Trial) -> str:
    name, *settings = test.split()
    result = trial.run(["env", *settings, "stress-ng", f"--{name}=2", *options, "--verify", "--metrics-brief"])
    return verdict(re.search(rf"\] {name} +[1-9]", result.stdout + result.stderr), result)


def stress_ng(operations: int, trial: Trial) -> Outcomes:
    bounds = ["--timeout=20", "--pthread-max=64", "--open-max=256"]
    tests = ("pthread", "fork", "affinity", "affinity TAMER_PINS=off", "open")
    return {test: stress(test, [f"--{test.split()[0]}-ops={operations}", *bounds], trial) for test in tests}


def stress_ng_procfs(trial: Trial) -> Outcomes:
    """It is made to find kernel bugs in /proc, and a panic would take the machine along, so it runs only in the VM."""
    return {"procfs": stress("procfs", ["--timeout=10"], trial)}


# Debian's redis-check-rdb is the server, which goes by the name it is called by. The server's own package would
# start a service. The save forks while the I/O threads and jemalloc's are running.
REDIS = """
set -e
(exec -a redis-server redis-check-rdb --bind 127.0.0.1 --port "$1" --io-threads 2 --save '' --logfile log) &
trap 'kill $!; wait' EXIT
until grep -qs 'Ready to accept' log; do sleep 0.02; done
redis-benchmark -p "$1" -n "$2" -P 16 --threads 2 --csv -t "$3"
echo "counter $(redis-cli -p "$1" get counter:__rand_int__)"
redis-cli -p "$1" bgsave
until grep -q 'Background saving terminated' log; do sleep 0.02; done
redis-check-rdb dump.rdb
"""


def redis(commands: Sequence[str], trial: Trial) -> Outcomes:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    requests = 16000
    result = trial.run(["bash", "-c", REDIS, "redis", str(port), str(requests), ",".join(commands)])
    counter = re.search(r"^counter (\d+)", result.stdout, re.MULTILINE)
    checks = {name: f'"{name.upper()}' in result.stdout for name in commands}
    checks |= {"counter": int(counter[1]) >= requests if counter else False, "save": "RDB looks OK" in result.stdout}
    return {name: verdict(passed, result) for name, passed in checks.items()}


JAVA = """
import java.util.concurrent.*;
import java.util.stream.*;
class Work {
    public static void main(String[] arguments) throws Exception {
        long sum = LongStream.range(0, 1_000_000).parallel().mapToObj(Long::toString).mapToLong(Long::parseLong).sum();
        var pool = Executors.newFixedThreadPool(32);
        var jobs = IntStream.range(0, 200).mapToObj(i -> pool.submit(() -> new byte[1 << 20].length)).toList();
        for (var job : jobs) sum += job.get();
        pool.shutdown();
        System.gc();
        System.out.print(sum + new ProcessBuilder("true").start().waitFor());
    }
}
"""


def jvm(collectors: Sequence[str], trial: Trial) -> Outcomes:
    (trial.folder / "Work.java").write_text(JAVA)
    expected = str(sum(range(1_000_000)) + (200 << 20))
    results = {name: trial.run(["java", "-Xmx256m", f"-XX:+Use{name}GC", "Work.java"]) for name in collectors}
    return {name: verdict(result.stdout == expected, result) for name, result in results.items()}


# The product comes first, so the threads that it leaves behind are MKL's. The references use no BLAS.
TORCH = """
import os, re, numpy, torch
a = numpy.random.default_rng(0).integers(0, 8, (2048, 2048)).astype("f")
t = torch.from_numpy(a)
before = len(os.listdir("/proc/self/task"))
product = t @ t
print("threads of a product:", len(os.listdir("/proc/self/task")) - before + 1)
print("threads of MKL:", re.search(r"mkl_get_max_threads\\(\\) : (\\d+)", torch.__config__.parallel_info())[1])
print("threads of intra-op:", torch.get_num_threads())
print("threads of inter-op:", torch.get_num_interop_threads())
print("product:", (product.numpy().sum(1, dtype=int) == a.astype(int) @ a.sum(1, dtype=int)).all())
print("sum:", t.double().sum().item() == a.sum(dtype=int))
print("sort:", (t.sort().values.numpy() == numpy.sort(a)).all())
print("fft:", numpy.allclose(torch.fft.rfft(t.double()).numpy(), numpy.fft.rfft(a.astype("d"))))
windows = numpy.lib.stride_tricks.sliding_window_view(a, (3, 3)).sum((2, 3))
print("convolution:", numpy.allclose(torch.conv2d(t[None, None], torch.ones(1, 1, 3, 3))[0, 0].numpy(), windows))
print("data loader:", sum(map(sum, torch.utils.data.DataLoader(range(100), 10, num_workers=2))).item() == 4950)
"""


def pytorch(trial: Trial) -> Outcomes:
    result = trial.run([str(rig.TOOLS / "torch/bin/python"), "-c", TORCH], 180)
    outcomes = {"exit status": verdict(True, result)}
    for name, value in re.findall(r"^(.+): (\w+)$", result.stdout, re.MULTILINE):
        if not name.startswith("threads"):
            outcomes[name] = verdict(value == "True", result)
        elif trial.limit.budget:
            outcomes[name] = "pass" if int(value) == trial.limit.budget else f"fail ({value})"
        else:
            outcomes[name] = value
    return outcomes


@dataclass(frozen=True)
class Suite:
    name: str
    full: Callable[[Trial], Outcomes]
    quick: Callable[[Trial], Outcomes] | None = None
    limits: Sequence[Limit] = LIMITS
    # Whether a test may fail both ways, as some do on some kernels and file systems.
    may_fail: bool = False


SUITES = (
    Suite(
        "cpython",
        partial(cpython, ["test_threading", "test_os", "test_posix", "test_subprocess", "test_concurrent_futures"]),
        partial(cpython, ["test_os", "test_posix"]),
        may_fail=True,
    ),
    Suite(
        "multiprocessing",
        partial(cpython, [f"test_multiprocessing_{method}" for method in ("fork", "forkserver", "spawn")]),
        limits=[QUOTA],
        may_fail=True,
    ),
    Suite("stress-ng", partial(stress_ng, 5000), partial(stress_ng, 200)),
    Suite("procfs", stress_ng_procfs, limits=VM_LIMITS),
    Suite(
        "redis",
        partial(redis, ["set", "get", "incr", "lpush", "lpop", "sadd", "hset", "zadd", "mset"]),
        partial(redis, ["set", "incr"]),
    ),
    Suite("jvm", partial(jvm, ["G1", "Parallel", "Serial", "Z", "Shenandoah"]), partial(jvm, ["G1"])),
    Suite("pytorch", pytorch, limits=(*LIMITS, WIDE)),
    # Two processes run these tests, so that their pools are divided.
    Suite("numpy", partial(pytest, ["-n2", "--pyargs", "numpy.linalg"]), limits=[TWO], may_fail=True),
    Suite("joblib", partial(pytest, ["-n2", "--pyargs", "joblib"]), limits=[TWO], may_fail=True),
    Suite("threadpoolctl", partial(pytest, [str(rig.TOOLS / "threadpoolctl/tests")]), limits=[TWO], may_fail=True),
)


def run_side(tests: Callable[[Trial], Outcomes], limit: Limit, library: Path | None) -> Outcomes:
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        trial = Trial(limit, library, Path(folder))
        # The loader only warns of a library that it can't load, and the two sides would then agree.
        if library and trial.run(["grep", "-qF", str(library), "/proc/self/maps"]).returncode:
            sys.exit("can't run a program with the library: are you root, and has scripts/setup/compat been run?")
        return tests(trial)


def compare(suite: Suite, limit: Limit, bare: Outcomes, tamed: Outcomes) -> tuple[int, int]:
    """Prints whatever is not a plain agreement. Returns how many comparisons passed and failed; skips are neither."""
    if any(set(side.values()) <= {"skip"} for side in (bare, tamed)):
        print(f"FAILED {suite.name}/{limit.name}: the suite, or a part of it, ran no test")
        return 0, 1
    passed = failed = 0
    for test in sorted(bare | tamed):
        before, after = bare.get(test, "absent"), tamed.get(test, "absent")
        line = f"{suite.name}/{limit.name}/{test}: {before} -> {after}"
        if before == after and not after.startswith("fail"):
            passed += after != "skip"
        elif before == after and suite.may_fail:
            print(f"fails both ways {line}")
        elif reason := next((why for pattern, why in EXPLAINED.items() if fnmatch(line, pattern)), None):
            print(f"explained {line} ({reason})")
            passed += 1
        else:
            print(f"FAILED {line}")
            failed += 1
    return passed, failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    rig.add_library_option(parser)
    parser.add_argument("--quick", action="store_true", help="the part for CI: a minute, and Debian's packages only")
    parser.add_argument("--suite", action="append", choices=[suite.name for suite in SUITES], help="run only this")
    options = parser.parse_args()

    all_passed = all_failed = 0
    with rig.library_copy(options.library) as library:
        for suite in SUITES:
            tests = suite.quick if options.quick else suite.full
            if not tests or (options.suite and suite.name not in options.suite):
                continue
            for limit in suite.limits:
                start = time.monotonic()
                bare, tamed = run_side(tests, limit, None), run_side(tests, limit, library)
                passed, failed = compare(suite, limit, bare, tamed)
                all_passed, all_failed = all_passed + passed, all_failed + failed
                counts = f"{len(tamed)} tests, {passed} passed, {failed} failed"
                print(f"{suite.name}/{limit.name}: {counts} ({time.monotonic() - start:.0f} s)", flush=True)
    print(f"{all_passed} passed, {all_failed} failed")
    return all_failed > 0 or all_passed == 0


if __name__ == "__main__":
    sys.exit(main())
