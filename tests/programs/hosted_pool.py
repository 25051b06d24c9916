"""The `svd` job of worker_pool.py, in the workers of other programs.

pytest -n WORKERS hosted_pool.py    runs it once for each worker.
hosted_pool.py WORKERS              starts gunicorn with --preload, and sends it a request for each worker at once.
"""

import os
import socket
import subprocess
import sys
import tempfile

import numpy  # noqa: F401
import worker_pool

ROUNDS = 40


def pytest_generate_tests(metafunc):
    metafunc.parametrize("part", range(int(os.environ["PYTEST_XDIST_WORKER_COUNT"])))


def test_work(part):
    worker_pool.work("svd", ROUNDS)


def application(_, start_response):
    answer = str(worker_pool.work("svd", ROUNDS)).encode()
    start_response("200 OK", [])
    return [answer]


def ask(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
    return connection.makefile()


def main(workers):
    with tempfile.TemporaryDirectory() as folder, socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as own:
        flags = ["--preload", f"--workers={workers}", "--timeout=600", f"--bind=fd://{own.fileno()}", "--log-level=error"]
        flags.append("--no-control-socket")
        command = [sys.executable, "-m", "gunicorn", *flags, f"--chdir={sys.path[0]}", "hosted_pool"]
        with subprocess.Popen(command, pass_fds=[own.fileno()]) as server:
            try:
                print(*(int(answer.read().split()[-1]) for answer in [ask(f"{folder}/s") for _ in range(workers)]))
            finally:
                server.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]))
