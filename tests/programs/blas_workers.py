"""blas_workers.py NAME: four workers, forked after the import, use OpenBLAS. Prints how many threads each had."""

import multiprocessing
import sys
import time

import numpy
import threadpoolctl

MATRIX = numpy.ones((200, 200))


def threads(seconds=0.2):
    """After a while of work, so that the count of busy workers is a fresh one."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        assert (MATRIX @ MATRIX == 200).all()
    return controller.info()[0]["num_threads"]


def limited():
    with controller.limit(limits=3):
        return threads()


def after_a_limit():
    with controller.limit(limits=3):
        assert threads() == 3
    return threads()


def work(index, first, later):
    start.wait()
    counts[index] = first()
    while not all(counts):
        pass
    if later and index == 0:
        alone.wait()
        threads(2.2)
        counts[index] = later()


controller = threadpoolctl.ThreadpoolController()
context = multiprocessing.get_context("fork")
start, alone, counts = context.Barrier(4), context.Event(), context.Array("i", 4, lock=False)
WAYS = {
    "all_busy": (threads, None),
    "alone_later": (threads, threads),
    "limited": (limited, None),
    "after_a_limit": (after_a_limit, None),
}
workers = [context.Process(target=work, args=(index, *WAYS[sys.argv[1]])) for index in range(4)]
for worker in workers:
    worker.start()
for worker in workers[1:]:
    worker.join()
alone.set()
workers[0].join()
print(*counts)
