"""worker_pool.py HOW JOB [WORKERS [TASKS [ROUNDS]]]: a pool of workers, each of which computes with a library that spins.

HOW is a start method, `loaded` to fork after the imports, `futures`, or `alone` for one task with no pool. There is one
worker for each CPU, and one task for each worker. It prints how many threads each task had, halfway through.
"""

import concurrent.futures
import contextlib
import importlib
import multiprocessing
import os
import pathlib
import sys


def data(rows, columns):
    import numpy

    points = numpy.random.default_rng(0).random((rows, columns))
    return points, points[:, 0] + points[:, 1] > 1


def product():
    import numpy

    matrix = numpy.ones((512, 512))
    assert all((matrix @ matrix)[-1, -1] == 512 for _ in range(3))


def svd():
    import numpy

    points, _ = data(300, 300)
    left, values, right = numpy.linalg.svd(points)
    assert numpy.allclose(left * values @ right, points)


def scipy_solve():
    import numpy
    import scipy.linalg

    points, _ = data(800, 800)
    assert numpy.allclose(scipy.linalg.solve(points, points[:, 0])[0], 1)


def boosting():
    from sklearn.ensemble import HistGradientBoostingClassifier

    points, labels = data(4000, 10)
    assert HistGradientBoostingClassifier(max_iter=10).fit(points, labels).score(points, labels) > 0.9


def lightgbm():
    import lightgbm

    points, labels = data(8000, 10)
    model = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(points, labels), 20)
    assert ((model.predict(points) > 0.5) == labels).mean() > 0.9


def xgboost():
    import xgboost

    points, labels = data(8000, 10)
    table = xgboost.DMatrix(points, labels)
    model = xgboost.train({"objective": "binary:logistic"}, table, 15)
    assert ((model.predict(table) > 0.5) == labels).mean() > 0.9


def torch(loaders=0):
    import torch

    weights = torch.ones(512, 512)
    for batch in torch.utils.data.DataLoader(torch.ones(4, 256, 512), None, num_workers=loaders):
        assert all((batch @ weights).relu().mean() == 512 for _ in range(4))


# What a round does, and what it imports.
JOBS = {
    "product": (product, "numpy"),
    "svd": (svd, "numpy"),
    "scipy": (scipy_solve, "scipy.linalg"),
    "boosting": (boosting, "sklearn.ensemble"),
    "lightgbm": (lightgbm, "lightgbm"),
    "xgboost": (xgboost, "xgboost"),
    "torch": (torch, "torch"),
    "loader": (lambda: torch(loaders=1), "torch"),
}


def run_times():
    """The nanoseconds that each thread has run."""
    times = {}
    for path in pathlib.Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):
            times[path] = int(path.read_text().split()[0])
    return times


def threads_of(one_round):
    """The kernel's count, since what a library is told is hidden from other code."""
    before = run_times()
    one_round()
    used = [time - before.get(thread, 0) for thread, time in run_times().items()]
    return sum(time > max(used) / 50 for time in used)


def work(job, rounds=10):
    one_round = JOBS[job][0]
    return [threads_of(one_round) if done == rounds // 2 else one_round() for done in range(rounds)][rounds // 2]


def main(how, job, workers=0, tasks=0, rounds=10):
    workers = workers or os.cpu_count()
    arguments = [(job, rounds)] * (tasks or workers)
    if how == "alone":
        return [work(job, rounds)]
    if how in ("loaded", "futures"):
        importlib.import_module(JOBS[job][1])
    if how == "futures":
        with concurrent.futures.ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as executor:
            return list(executor.map(work, *zip(*arguments, strict=True)))
    with multiprocessing.get_context("fork" if how == "loaded" else how).Pool(workers) as pool:
        return pool.starmap(work, arguments, 1)


if __name__ == "__main__":
    print(*main(*sys.argv[1:3], *map(int, sys.argv[3:])))
