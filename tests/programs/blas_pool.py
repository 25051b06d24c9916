"""blas_pool.py HOW: a pool of one worker per CPU, each of which multiplies matrices with its own BLAS.

HOW is a start method, `loaded` to fork after the parent has loaded BLAS, `futures`, or `alone` for one worker's part.
"""

import concurrent.futures
import multiprocessing
import os
import sys


def work(_: int) -> float:
    import numpy

    matrix = numpy.ones((512, 512))
    return float(max((matrix @ matrix)[0, 0] for _ in range(20)))


def main(how: str) -> list[float]:
    if how == "alone":
        return [work(0)]
    parts = range(os.cpu_count() or 1)
    if how == "futures":
        with concurrent.futures.ProcessPoolExecutor() as executor:
            return list(executor.map(work, parts))
    if how == "loaded":
        import numpy  # noqa: F401
    with multiprocessing.get_context("fork" if how == "loaded" else how).Pool() as pool:
        return pool.map(work, parts, 1)


if __name__ == "__main__":
    assert set(main(sys.argv[1])) == {512}
