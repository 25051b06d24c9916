"""Starts a process of 60 MiB for each CPU, and fails if one is killed."""

import multiprocessing
import os
import sys
import time


def work():
    held = b"x" * (60 << 20)
    time.sleep(0.5 + 0 * len(held))


workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(os.cpu_count())]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
sys.exit(any(worker.exitcode for worker in workers))
