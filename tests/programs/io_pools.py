"""Prints the default sizes of Python's pools of threads, then the count and the size of its pool of processes."""

import asyncio
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool


async def asyncios_size():
    loop = asyncio.get_running_loop()
    await loop.run_in_executor(None, int)
    return loop._default_executor._max_workers


print(ThreadPoolExecutor()._max_workers, asyncio.run(asyncios_size()), end=" ")
with ThreadPool() as pool:
    print(pool._processes, os.cpu_count(), ProcessPoolExecutor()._max_workers)
