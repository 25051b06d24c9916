"""The parts of the benchmark that have a target. Each adds rows to one table."""

import statistics
from functools import partial

from lib import bench_operator, rig
from lib.bench_rig import WIDE, Bench, Variables, by_hand, by_turns, python

# Where the hooks have work to do.
ONE_CPU = "--cpuset 1"
EMPTY = "an empty C library"
IDEAL_QUEUE_SECONDS = 0.55


def against_empty(bench: Bench, runs: int, library: str, command: str) -> str:
    return f"./start {runs} {bench.folder / library} {bench.empty['LD_PRELOAD']} {command}"


def start(bench: Bench) -> None:
    for name, file, target in [
        ("`cargo build --release`", "libtamer.so", 1.05),
        ("the portable file", "portable.so", 1.20),
    ]:
        pairs = bench.pairs(ONE_CPU, against_empty(bench, 101, file, "/bin/true"), {})
        bench.ratio(f"Start of `true`: {name}", EMPTY, pairs, target)


def shell_loop(bench: Bench) -> None:
    command = against_empty(bench, 1, "libtamer.so", "/bin/sh -c 'for i in $(seq 500); do /bin/true; done'")
    bench.ratio("A shell loop of 500 `/bin/true` under a quota", EMPTY, bench.pairs("--quota 1", command, {}), 1.10)


def calls(bench: Bench) -> None:
    for measure, call, target in [
        ("`sysconf(_SC_NPROCESSORS_ONLN)`", "sysconf", 0.02),
        ("`sched_getaffinity`", "sched_getaffinity", 1.15),
        ("`pthread_create` and join", "pthread_create", 1.05),
        ("`open` of another file", "open", 1.05),
        ("`syscall` of another number", "syscall", 1.05),
    ]:
        bench.ratio(measure, "glibc", bench.pairs(ONE_CPU, f"./calls {call}", bench.tamer), target)
    extra = [(ours - theirs) * 1e9 for ours, theirs in bench.pairs(ONE_CPU, "./calls sched_getcpu", bench.tamer)]
    bench.row("`sched_getcpu`", "glibc", extra, " ns more", 5)


def memory(bench: Bench) -> None:
    def dirty(variables: Variables) -> float:
        return bench.figures(ONE_CPU, "./question", variables)[0][1]

    extra = [ours - theirs for ours, theirs in by_turns(41, lambda: dirty(bench.tamer), lambda: dirty(bench.empty))]
    bench.row("Private dirty memory, after a question", EMPTY, extra, " KiB more", 16)


def one_thread(bench: Bench) -> None:
    """To cap the arenas, tamer must read the limits. A process that starts no thread must not pay for that."""

    def reads(variables: Variables) -> float:
        return bench.figures(WIDE, "./heap 0", variables)[0][2]

    extra = [ours - theirs for ours, theirs in by_turns(5, lambda: reads(bench.tamer), lambda: reads(bench.empty))]
    bench.row("Reads by a process that allocates in one thread, under a quota", EMPTY, extra, " more", 0)


def first_question(bench: Bench) -> None:
    def crowded(mounts: int, processes: int) -> list[float]:
        # The limit binds, so that /proc is scanned for sharers.
        crowd = f"unshare -mpf --mount-proc ./crowd {mounts} {processes}"
        question = f"setarch -R env LD_PRELOAD={bench.tamer['LD_PRELOAD']} TAMER_LOG=off {bench.folder}/question"
        (figures,) = bench.figures(f"--pids {processes + 12}", f"{crowd} {question}", {})
        assert figures[2] == 1
        return figures

    runs = [(crowded(1000, 2000), crowded(100, 200)) for _ in range(15)]
    measure = "The first question, with 1,000 mounts and 2,000 processes"
    bench.ratio(measure, "a tenth of each", [(large[0], small[0]) for large, small in runs], 10)
    bench.row("Its memory", "a tenth of each", [large[1] - small[1] for large, small in runs], " KiB more", 0)


def queue(bench: Bench) -> None:
    runs = [bench.figures("--pids 21", "./queue", bench.tamer)[0] for _ in range(11)]  # `timeout` is the 21st.
    pairs = [(seconds, IDEAL_QUEUE_SECONDS) for seconds, _ in runs]
    bench.ratio("200 threads of 50 ms under `pids.max` 20", "the ideal", pairs, 1.05)
    bench.row("CPU time while they wait", "a core", [100 * share for _, share in runs], "%", 2)


def analysis(bench: Bench) -> None:
    def seconds(variables: Variables) -> float:
        return float(bench.output(WIDE, python("current", "analysis.py"), variables).split()[0])

    def means() -> tuple[float, float]:
        # A single run's time varies twofold on either side.
        ours, theirs = zip(*by_turns(25, lambda: seconds(bench.tamer), lambda: seconds(by_hand(2))), strict=True)
        return statistics.mean(ours), statistics.mean(theirs)

    pairs = [means() for _ in range(21)]
    bench.ratio("`analysis.py` on 64 CPUs under a quota of 2", "`*_NUM_THREADS=2`", pairs, 1.10)


def pinned_workers(bench: Bench) -> None:
    for method in ["fork", "spawn"]:
        job = f"{python('torch', 'pinned_workers.py')} torch {method} 1"
        bound, free = (partial(bench.seconds, "", job, it) for it in (bench.tamer | {"OMP_PROC_BIND": "close"}, {}))
        measure = f"Two workers by `{method}`, after `import torch` under `OMP_PROC_BIND`"
        bench.ratio(measure, "neither that nor tamer", by_turns(5, bound, free), 1.10)


def operator(bench: Bench) -> None:
    tamer = rig.ROOT / "target/release/tamer"
    delays = bench_operator.wake_up_delays(bench.folder, tamer)
    bench.ratio("99th-percentile wake-up delay after `tamer confine`", "before", delays, 0.2)
    peaks = [large / small for large, small in bench_operator.report_peaks(bench.folder, tamer)]
    bench.row("Peak memory of `tamer report` on 1 GB", "100 MB", peaks, "×", 1.05)
