"""Running a role's command in its image, under Apptainer or Pyxis."""

import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbench.runtime.state import RoleContext

UNPACKED = ".unpacked"


@dataclass(frozen=True)
class Container:
    """How to enter a container from a shell script."""

    preparation: list[str]  # lines of shell that come first
    command: list[str]  # what goes before the role's own


def apptainer(image: Path, mounts: Sequence[str], context: RoleContext, *, nvidia: bool) -> Container:
    """Enter an image with Apptainer, which mounts it and unpacks nothing."""
    folder = context.scratch / "apptainer"
    command = ["apptainer", "exec"]
    if nvidia:  # AMD's GPUs need no option: /dev is bound anyway, and --rocm would hide the image's own ROCm
        command.append("--nv")
    command += [f"--bind={mount}" for mount in mounts]
    command.append(str(image))
    return Container(_exports({"APPTAINER_CONFIGDIR": folder, "APPTAINER_CACHEDIR": folder}), command)


def pyxis(image: Path, mounts: Sequence[str], context: RoleContext) -> Container:
    """Enter an image with Pyxis, which unpacks it again for every step unless the container has a name.

    So the node's first rank creates a named container, under a lock, and all ranks use that. The name is new for each
    start of a job, so a half-made container is never met.
    """
    node_scratch = context.scratch.parent
    name = f"{node_scratch.name}-{hashlib.sha256(bytes(image)).hexdigest()[:12]}"
    # A nested step does not inherit the CPU count or the affinity, and waits for ever without --overlap.
    step = ["srun", "--overlap", "--nodes=1", "--ntasks=1", f"--nodelist={context.node}", "--cpu-bind=none"]
    if count := os.environ.get("SLURM_CPUS_PER_TASK"):
        step.append(f"--cpus-per-task={count}")

    unpack = shlex.join([*step, f"--container-image={image}", f"--container-name={name}", "true"])
    marker = shlex.quote(str(node_scratch / f"{name}{UNPACKED}"))
    unpack_once = f"(flock 9; if [ ! -s {marker} ]; then {unpack}; echo unpacked >&9; fi) 9>>{marker}"

    pairs = [mount if ":" in mount else f"{mount}:{mount}" for mount in mounts]
    # `no_exec` keeps a step out of the namespaces of a running one, which has another rank's mounts.
    command = [*step, f"--container-name={name}:no_exec", f"--container-mounts={','.join(pairs)}"]
    command += ["taskset", "--cpu-list", ",".join(map(str, context.cpus))]
    return Container([*_exports(_enroot_folders(node_scratch)), unpack_once], command)


def remove_containers(node_scratch: Path) -> None:
    """Remove the named containers, which Pyxis keeps after their job unless the site sets container_scope=job."""
    for marker in node_scratch.glob(f"*{UNPACKED}"):
        if enroot := shutil.which("enroot"):
            variables = os.environ | {name: str(path) for name, path in _enroot_folders(node_scratch).items()}
            command = [enroot, "remove", "--force", f"pyxis_{marker.stem}"]
            subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _enroot_folders(node_scratch: Path) -> dict[str, Path]:
    """Return the variables that keep enroot's files in scratch, and out of the home.

    They apply where a site's enroot.conf names no folders. ENROOT_*_PATH would not do, since Pyxis drops those.
    """
    return {"XDG_DATA_HOME": node_scratch / "data", "XDG_CACHE_HOME": node_scratch / "cache"}


def _exports(variables: dict[str, Path]) -> list[str]:
    return [shlex.join(["export", *(f"{name}={path}" for name, path in variables.items())])]
