"""The README's slow pool: it imports NumPy, and then forks two workers."""

import multiprocessing
import time

import numpy


def work(seed):
    matrix = numpy.random.default_rng(seed).random((300, 300))
    for _ in range(30):
        numpy.linalg.svd(matrix)


began = time.monotonic()
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, range(2))
print(f"done in {time.monotonic() - began:.1f} s")
