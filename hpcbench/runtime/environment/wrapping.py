"""Wrapping a role's command in its site's modules, prologue, variables and container."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpcbench.core.caches import cache_variables
from hpcbench.core.errors import UserError
from hpcbench.core.settings import Environment, Operations
from hpcbench.runtime.environment import containers
from hpcbench.runtime.environment.cache import image_path
from hpcbench.runtime.environment.gpus import gpu_vendor
from hpcbench.runtime.state import RoleContext


def python_of(environment: Environment) -> str:
    """Return the Python to run in an environment: the one that it names, else its image's, else this one."""
    if environment.python:
        return environment.python
    return "python3" if environment.image else sys.executable


def wrap(
    command: Sequence[str],
    environment: Environment,
    operations: Operations,
    context: RoleContext,
    variables: Mapping[str, str],
    binds: Sequence[Path] = (),
) -> list[str]:
    """Return a bash command that enters the environment and then execs `command`, so that signals reach that.

    Only the prologue is read as shell. `binds` are the folders that a container must see beside the run and scratch.
    `variables` show in the process list, so keys travel in the inherited environment instead.
    """
    lines = ["set -e"]
    if environment.modules:
        lines.append("type module >/dev/null 2>&1 || . /etc/profile")
        lines.append(shlex.join(["module", "load", *environment.modules]))
    lines.append(environment.prologue)
    if "HOME" in variables and not environment.image:  # `pip install --user` must still count
        lines.append('export PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}"')

    defaults = {"TMPDIR": str(context.scratch), "HF_HUB_OFFLINE": "1"} | cache_variables(context.scratch)
    settings = defaults | dict(variables) | environment.env | context.gpu_variables
    if "PYTHONPATH" in variables:  # the frozen copy comes first, then the role's own path or its modules'
        own_path = environment.env.get("PYTHONPATH", "")
        path = f"{context.job.run.code}:{own_path}".rstrip(":")
        if own_path or environment.image:
            settings["PYTHONPATH"] = path
        else:  # only the shell knows what the modules and the prologue have added
            del settings["PYTHONPATH"]
            lines.append(f'export PYTHONPATH={shlex.quote(path)}${{PYTHONPATH:+":$PYTHONPATH"}}')

    inner = _with_variables(command, settings)
    if environment.image:
        mounts = [*_mounts([context.job.run.root, context.scratch, *binds]), *environment.binds]
        container = _container(image_path(environment.image, operations), mounts, operations, context)
        lines += container.preparation
        inner = container.command + inner
    lines.append(f"exec {shlex.join(inner)}")
    return ["bash", "-c", "\n".join(lines)]


def _with_variables(command: Sequence[str], settings: Mapping[str, str | None]) -> list[str]:
    """Put `env` before a command. A variable whose value is None is unset."""
    unsets: list[str] = []
    assignments: list[str] = []
    for name, value in settings.items():
        if value is None:
            unsets += ["-u", name]
        else:
            assignments.append(f"{name}={value}")
    return ["env", *unsets, *assignments, *command]


def _mounts(paths: Sequence[Path]) -> list[str]:
    for path in paths:
        if "," in str(path):
            raise UserError(f"{path}: a container cannot bind a path with a comma. Use another folder.")
    return [f"{path}:{path}" for path in paths]


def _container(
    image: Path, mounts: Sequence[str], operations: Operations, context: RoleContext
) -> containers.Container:
    if operations.container_runtime == "pyxis":
        return containers.pyxis(image, mounts, context)
    uses_nvidia = bool(context.placement.gpus) and gpu_vendor(operations) == "nvidia"
    return containers.apptainer(image, mounts, context, nvidia=uses_nvidia)
