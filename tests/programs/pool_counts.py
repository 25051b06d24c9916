"""pool_counts.py METHOD: prints the count that each of four workers is told."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor


def keep(barrier):
    global together
    together = barrier


def count(_):
    together.wait()
    cpus = len(os.sched_getaffinity(0))
    together.wait()
    return cpus


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with ProcessPoolExecutor(4, context, keep, [context.Barrier(4)]) as pool:
        print(os.cpu_count(), *pool.map(count, range(4)))
