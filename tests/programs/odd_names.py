"""Runs a program that logs one line under hostile names, and checks the line as text and as JSON."""

import json
import os
import subprocess
import sys

for name in [b'a"b\\', b"two\nlines", b"\x1b[2J\x07\r", b"\xff\xfe caf\xc3\xa9", "\x9b\u202e".encode(), b"\x01" * 300]:
    for form in ["text", "json"]:
        variables = {"LD_PRELOAD": os.environ["LIBRARY"], "TAMER_LOG_FORMAT": form}
        done = subprocess.run([name, "plain"], executable=sys.argv[1], env=variables, capture_output=True, check=True)
        line = done.stderr.decode()
        assert line.endswith("\n") and line[:-1].isprintable(), line
        if form == "json" and len(name) < 100:
            assert json.loads(line)["program"] == name.decode(errors="replace"), line
        elif form == "json":
            assert json.loads(line)["version"] == 1
