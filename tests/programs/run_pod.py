"""run_pod.py <POD.json: runs a pod's init containers and then its containers under podman, as a kubelet would.

Each has a pids limit of 12, which leaves room for one CPU.
It prints each container's output after its name. Of volumes it knows emptyDir, and downwardAPI for annotations.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

pod = json.load(sys.stdin)
spec, volumes = pod["spec"], Path(tempfile.mkdtemp(dir="/run"))

for volume in spec.get("volumes", []):
    folder = volumes / volume["name"]
    folder.mkdir()
    folder.chmod(0o777)
    for item in volume.get("downwardAPI", {}).get("items", []):
        (key,) = re.findall(r"^metadata.annotations\['(.*)'\]$", item["fieldRef"]["fieldPath"])
        (folder / item["path"]).write_text(pod["metadata"]["annotations"][key])

for container in spec.get("initContainers", []) + spec["containers"]:
    security = spec.get("securityContext", {}) | container.get("securityContext", {})
    flags = [f"--user={security.get('runAsUser', 0)}", f"--entrypoint={json.dumps(container['command'])}"]
    flags += ["--read-only"] * security.get("readOnlyRootFilesystem", False)
    flags += [f"--cap-drop={name}" for name in security.get("capabilities", {}).get("drop", [])]
    flags += [f"--env={entry['name']}={entry['value']}" for entry in container.get("env", [])]
    if cpus := container["resources"].get("limits", {}).get("cpu"):
        flags.append(f"--cpus={cpus}")
    for mount in container.get("volumeMounts", []):
        source = volumes / mount["name"] / mount.get("subPath", "")
        flags.append(f"--volume={source}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}")
    output = subprocess.check_output(["./in_podman", "", "--pids-limit=12", *flags, container["image"]], text=True)
    if container["name"] != "tamer":
        print(f"{container['name']}={output.strip()}", end=" ")
