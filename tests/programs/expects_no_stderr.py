"""A pytest suite that takes any captured stderr for a failure. `./ignored` makes a call that is refused."""

import os
import subprocess


def test_own_count(capfd):
    assert os.cpu_count()
    assert capfd.readouterr().err == ""


def test_child(capfd):
    subprocess.run("nproc; ./ignored", shell=True, check=True)
    assert capfd.readouterr().err == ""


def test_captured_child():
    assert subprocess.run("./ignored", capture_output=True, check=True).stderr == b""
