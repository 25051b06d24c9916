"""ci_rollout.py github|gitlab COMMAND [VARIABLE=VALUE]...: plays a job that follows the CI recipe, and runs the command.

The variables are the job's. Without TAMER_MODE among them, the recipe's line for observing is removed, to turn tamer on.
The files are taken from $files, and the release from $URL.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

service, command, *assignments = sys.argv[1:]
files, job = Path(os.environ["files"], "ci"), dict(item.split("=", 1) for item in assignments)
observes = job.get("TAMER_MODE") == "observe" and job.pop("TAMER_MODE")
environment = os.environ | job | {"COMMAND": command}


def pasted(heading: str):
    lines = subprocess.check_output(["./recipe", heading, "1"], text=True, env=environment).splitlines()
    return yaml.safe_load("\n".join(line for line in lines if observes or "observe" not in line))


if service == "github":
    (use,), action = pasted("GitHub"), yaml.safe_load((files / "github/action.yml").read_text())
    inputs = {name: it.get("default") for name, it in action["inputs"].items()} | use["with"]
    (step,), runner = action["runs"]["steps"], Path(tempfile.mkdtemp(dir=".")).resolve()
    own = {name: inputs[value.strip("${} ").removeprefix("inputs.")] for name, value in step["env"].items()}
    own |= {"RUNNER_TEMP": str(runner), "GITHUB_ENV": f"{runner}/env", "GITHUB_PATH": f"{runner}/path"}
    (runner / "env").touch()
    subprocess.run([step["shell"], "-ec", step["run"]], env=environment | own, check=True)
    environment |= dict(line.split("=", 1) for line in (runner / "env").read_text().splitlines())
    subprocess.run(["bash", "-ec", command], env=environment, check=True)
else:
    pipeline = pasted("GitLab") | yaml.safe_load((files / "gitlab.yml").read_text())
    script = [*pipeline[pipeline["test"]["extends"]]["before_script"], pipeline["test"]["script"]]
    subprocess.run(["sh", "-ec", "\n".join(script)], env=pipeline["variables"] | environment, check=True)
