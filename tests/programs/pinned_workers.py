"""pinned_workers.py LIBRARY METHOD [SECONDS]: imports a library whose OpenMP pins the main thread, and starts two workers.

It prints how many CPUs the kernel allows each worker and what they are told, and then the masks of its own team.
With SECONDS, each worker only counts for about so long.
"""

import multiprocessing
import os
import sys
from pathlib import Path

if sys.argv[1] == "torch":
    import torch

    threads = torch.get_num_threads()

    def compute():
        (torch.ones(300, 300) + 1).sum()
else:
    import numpy
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_info

    threads = min(pool["num_threads"] for pool in threadpool_info())

    def compute():
        KMeans(2, n_init=1, max_iter=2).fit(numpy.arange(8000.0).reshape(-1, 2))


def mask(task):
    return Path(f"/proc/{task}/status").read_text().split("Cpus_allowed_list:")[1].split()[0]


def work(results):
    if len(sys.argv) > 3:
        sum(range(int(float(sys.argv[3]) * 1e8)))
    else:
        if sys.argv[1] == "torch":
            torch.set_num_threads(1)
            compute()
        results.put(f"worker {mask('thread-self')}")


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[2])
    results = context.SimpleQueue()
    workers = [context.Process(target=work, args=[results]) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    if len(sys.argv) == 3:
        print(results.get(), results.get(), f"count {len(os.sched_getaffinity(0))}, pools {threads}", sep="\n")
        before = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        compute()
        print("team", *sorted(mask(f"self/task/{task}") for task in set(os.listdir("/proc/self/task")) - before))
