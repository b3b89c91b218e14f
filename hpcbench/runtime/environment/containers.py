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
    preparation: list[str]  # lines of shell that come first
    command: list[str]  # what goes before the role's own


def apptainer(image: Path, mounts: Sequence[str], context: RoleContext, *, nvidia: bool) -> Container:
    """It mounts an image, and unpacks nothing. /dev is bound anyway; --rocm would hide the image's own ROCm."""
    own = {"APPTAINER_CONFIGDIR": context.scratch / "apptainer", "APPTAINER_CACHEDIR": context.scratch / "apptainer"}
    binds = [f"--bind={mount}" for mount in mounts]
    return Container(_exports(own), ["apptainer", "exec", *(["--nv"] if nvidia else []), *binds, str(image)])


def pyxis(image: Path, mounts: Sequence[str], context: RoleContext) -> Container:
    """Pyxis unpacks an image for every step, unless the container has a name. Two steps must not create one at once.

    The name is new for each start of a job, so a half-made one is never met. `no_exec` keeps a step out of the
    namespaces of a running one, which has another rank's mounts.
    """
    node_scratch = context.scratch.parent
    name = f"{node_scratch.name}-{hashlib.sha256(bytes(image)).hexdigest()[:12]}"
    # A nested step does not inherit the CPU count or the affinity, and waits for ever without --overlap.
    step = ["srun", "--overlap", "--nodes=1", "--ntasks=1", f"--nodelist={context.node}", "--cpu-bind=none"]
    if count := os.environ.get("SLURM_CPUS_PER_TASK"):
        step.append(f"--cpus-per-task={count}")
    unpack = shlex.join([*step, f"--container-image={image}", f"--container-name={name}", "true"])
    marker = shlex.quote(str(node_scratch / f"{name}{UNPACKED}"))
    once = f"(flock 9; if [ ! -s {marker} ]; then {unpack}; echo unpacked >&9; fi) 9>>{marker}"
    return Container(
        [*_exports(_enroot_folders(node_scratch)), once],
        [
            *step,
            f"--container-name={name}:no_exec",
            f"--container-mounts={','.join(mount if ':' in mount else f'{mount}:{mount}' for mount in mounts)}",
            *("taskset", "--cpu-list", ",".join(map(str, context.cpus))),
        ],
    )


def remove_containers(node_scratch: Path) -> None:
    """By default Pyxis keeps a named container after its job. With container_scope=job, it removes it itself."""
    for marker in node_scratch.glob(f"*{UNPACKED}"):
        if enroot := shutil.which("enroot"):
            variables = os.environ | {name: str(path) for name, path in _enroot_folders(node_scratch).items()}
            command = [enroot, "remove", "--force", f"pyxis_{marker.stem}"]
            subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _enroot_folders(node_scratch: Path) -> dict[str, Path]:
    """Where a site's enroot.conf names no folders, enroot takes these, and else the home. Pyxis drops ENROOT_*_PATH."""
    return {"XDG_DATA_HOME": node_scratch / "data", "XDG_CACHE_HOME": node_scratch / "cache"}


def _exports(variables: dict[str, Path]) -> list[str]:
    return [shlex.join(["export", *(f"{name}={path}" for name, path in variables.items())])]
