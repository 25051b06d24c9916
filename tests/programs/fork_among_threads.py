"""Threads that need the interpreter hold every task. os.fork can't let them run, so it must fail and not hang."""

import os
import threading

done = threading.Event()
for _ in range(3):
    threading.Thread(target=done.wait).start()
try:
    os.fork()
except BlockingIOError:
    print("refused")
done.set()
