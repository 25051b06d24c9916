"""Twelve threads each run short commands with os.system."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

start = threading.Barrier(12)


def work(_):
    start.wait()
    assert [os.system("exec sleep 0.05") for _ in range(3)] == [0] * 3


with ThreadPoolExecutor(12) as pool:
    list(pool.map(work, range(12)))
