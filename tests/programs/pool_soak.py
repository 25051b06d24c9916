"""pool_soak.py POOLS: short pools of one to four workers, whose every product is checked. Prints the sizes that it saw.

Tasks differ in length, so the sizes rise and fall. The parent and the workers fork while other processes are in the
middle of a large product, and while a thread of their own is in the middle of a small one. OpenBLAS by itself can
hang if a process forks during its own large product. And the child of a fork during a small one may inherit its lock,
with or without tamer, and wait for it forever. Such children are counted as `locked`.
"""

import collections
import multiprocessing
import os
import pathlib
import random
import signal
import sys
import threading
import time

import numpy
import threadpoolctl

controller = threadpoolctl.ThreadpoolController()
integers = [numpy.random.default_rng(size).integers(0, 9, (size, size)) for size in (24, 130, 190, 260)]
SMALL, *LARGE = [(it.astype(float), it @ it) for it in integers]


def multiply(matrix, product):
    if not (matrix @ matrix == product).all():
        print("wrong product", file=sys.stderr, flush=True)
        os.abort()


def is_locked_out(child):
    """Reaps it. tamer takes no lock that sleeps on a futex."""
    asleep = 0
    while (ended := os.waitpid(child, os.WNOHANG))[0] == 0:
        asleep = asleep + 1 if "futex" in pathlib.Path(f"/proc/{child}/wchan").read_text() else 0
        if asleep == 1000:
            os.kill(child, signal.SIGKILL)
            return bool(os.waitpid(child, 0))
        time.sleep(0.001)
    assert ended[1] == 0
    return False


def fork_beside_a_product(chance):
    def repeat():
        while not stop.is_set():
            multiply(*SMALL)

    stop = threading.Event()
    thread = threading.Thread(target=repeat)
    thread.start()
    first = os.fork() or multiply(*chance.choice(LARGE)) or os._exit(0)
    stop.set()
    thread.join()
    second = os.fork()
    multiply(*chance.choice(LARGE))
    if second == 0:
        os._exit(0)
    assert os.waitpid(second, 0)[1] == 0
    return is_locked_out(first)


def two_at_once(chance):
    thread = threading.Thread(target=multiply, args=chance.choice(LARGE))
    thread.start()
    multiply(*chance.choice(LARGE))
    thread.join()


def under_a_limit(chance):
    with controller.limit(limits=chance.randint(1, 4)):
        multiply(*chance.choice(LARGE))


def solve(chance):
    matrix, product = LARGE[0]
    assert numpy.allclose(numpy.linalg.solve(matrix, product), matrix, atol=1e-4)


def task(seed):
    chance, sizes = random.Random(seed), []
    for _ in range(chance.choice([1, 2, 8])):
        if chance.choice([fork_beside_a_product, two_at_once, under_a_limit, solve])(chance):
            sizes.append("locked")
        sizes.append(controller.info()[0]["num_threads"])
    return sizes


seen = collections.Counter()
for number in range(int(sys.argv[1])):
    workers = number % 4 + 1
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        results = pool.map_async(task, range(number * 4, number * 4 + workers), 1)
        seen.update(["locked"] * fork_beside_a_product(random.Random(number)))
        # A worker that has crashed or hangs never answers.
        seen.update(size for sizes in results.get(60) for size in sizes)
print(f"{number + 1} pools; threads: {dict(sorted(seen.items(), key=str))}")
