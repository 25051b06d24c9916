"""Pins to one CPU of those that it is told, then starts nproc in the way named."""

import os
import subprocess
import sys

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
if sys.argv[1] == "exec":
    os.execvp("nproc", ["nproc"])
elif sys.argv[1] == "subprocess":
    subprocess.run(["nproc"], check=True)
else:
    os.system("nproc")
