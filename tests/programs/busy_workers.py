"""busy_workers.py WORK WORKERS BUSY: forks workers after loading NumPy, and prints its pid once they are all at work.

WORK is `blas`, `openmp`, or `threads` for two plain threads. Only the first BUSY workers go on after their first step.
Each ends by itself in five minutes.
"""

import ctypes
import hashlib
import os
import signal
import sys
import threading

work, workers, busy = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])

if work == "blas":
    import numpy

    matrix = numpy.ones((400, 400))

    def step() -> None:
        matrix @ matrix

elif work == "openmp":
    gomp, libc = ctypes.CDLL("libgomp.so.1"), ctypes.CDLL(None)
    text = ctypes.create_string_buffer(b"x" * 50_000_000)

    def step() -> None:
        gomp.GOMP_parallel(libc.strlen, text, 0, 0)

else:
    data = bytes(50_000_000)

    def step() -> None:
        other = threading.Thread(target=hashlib.sha256, args=[data])
        other.start()
        hashlib.sha256(data)
        other.join()


done, report = os.pipe()
for worker in range(workers):
    if os.fork() == 0:
        signal.alarm(300)
        step()
        os.write(report, b".")
        while worker < busy:
            step()
        signal.pause()
    os.read(done, 1)
print(os.getpid(), flush=True)
os.wait()
