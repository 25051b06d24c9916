"""library_soak.py LIBRARY ROUNDS: a pool of three whose workers go busy and idle. Prints how many results were right.

Each result must match that of a process that is alone. Two threads of a worker compute at once, and limits come and go.
"""

import concurrent.futures
import importlib
import multiprocessing
import random
import sys
import time

import numpy
import threadpoolctl

POINTS = numpy.random.default_rng(0).random((2400, 6))
VALUES = POINTS[:, 0] * 3 + (POINTS[:, 1] > 0.5)


def blas():
    square = POINTS.reshape(120, 120) + 120 * numpy.eye(120)
    return numpy.append(numpy.linalg.solve(square, square @ square), POINTS.ravel() @ POINTS.ravel())


def sklearn():
    from sklearn.cluster import KMeans
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.metrics import pairwise_distances_argmin

    centres = KMeans(3, init=POINTS[:3], max_iter=3).fit(POINTS).cluster_centers_
    boosted = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=4).fit(POINTS, VALUES).predict(POINTS)
    return numpy.concatenate([centres.ravel(), boosted, pairwise_distances_argmin(POINTS[:600], POINTS[600:1200])])


def lightgbm():
    import lightgbm

    options = {"linear_tree": True, "num_leaves": 4, "force_row_wise": True, "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(POINTS, VALUES), 3).predict(POINTS)


def xgboost():
    import xgboost

    table = xgboost.QuantileDMatrix(POINTS.round(1), VALUES)
    return xgboost.train({"max_depth": 2}, table, 3).inplace_predict(POINTS)


def torch():
    import torch

    image = torch.from_numpy(POINTS.reshape(1, 1, 120, 120)).float().repeat(4, 1, 1, 1)
    blurred = torch.conv2d(image.exp(), torch.ones(2, 1, 3, 3) / 9)
    return (blurred @ blurred / 118).mean(0).sort().values.numpy()


JOB = globals()[sys.argv[1]]


def task(seed):
    chance = random.Random(seed)
    # Long enough, now and then, for the others to take this worker's share.
    time.sleep(chance.choice([0, 0, 0, 0.15, 2.2]))
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        results = [threads.submit(JOB) for _ in range(chance.randint(1, 2))]
    with threadpoolctl.threadpool_limits(chance.choice([None, 1, 2])):
        limited = JOB()
    return [limited, JOB(), *(result.result() for result in results)]


importlib.import_module({"blas": "numpy", "sklearn": "sklearn.ensemble"}.get(sys.argv[1], sys.argv[1]))
context = multiprocessing.get_context("fork")
with concurrent.futures.ProcessPoolExecutor(1, context) as alone:
    expected = alone.submit(JOB).result()
with concurrent.futures.ProcessPoolExecutor(3, context) as pool:
    found = [result for results in pool.map(task, range(int(sys.argv[2]))) for result in results]
right = sum(numpy.allclose(result, expected, rtol=1e-4, atol=1e-6) for result in found)
print(f"{right} of {len(found)} right")
sys.exit(right != len(found))
