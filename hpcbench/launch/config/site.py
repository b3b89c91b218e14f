"""A workspace's systems and layers, stacked in the order of precedence."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from hpcbench.core.document import read_yaml
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.core.grade import Grading
from hpcbench.core.paths import Workspace
from hpcbench.core.settings import Environment, Operations
from hpcbench.core.terms import Engine, StartFrom
from hpcbench.launch.config.layers import (
    Assignment,
    Layer,
    ResolvedSettings,
    command_layer,
    environment_layer,
    file_layer,
    resolve,
    yaml_layer,
)

LOCAL = "local"
SECRET_PARAMETER = re.compile(r"key|token|secret|pass|auth|sig|code|credential|^sk-", re.IGNORECASE)
COMPILER_BUDGET_S = 300
IMPORT_EPISODES = 8  # at once, so that the judge builds some sources while it times another
IMPORT_BUILD_S = 600  # an answer that was written elsewhere knew of no limit, and gets no second try
# The conditions that can change what a compiler setup does. It ignores the rest, which concern a model.
COMPILER_CONDITIONS = (*Grading.model_fields, "hardware", "platform", "budget_time")


def concerns_compilers(key: str) -> bool:
    return key in COMPILER_CONDITIONS or key in (
        f"{role}_{field}" for role in ("judge", "agent") for field in Environment.model_fields
    )


class Site:
    def __init__(self, workspace: Workspace, system: str | None, settings: Mapping[str, Any]) -> None:
        self.workspace = workspace
        systems = self._read_systems()
        self.system = self._choose_system(systems, system)
        self._common = file_layer(workspace.layers / "common.env")
        self._system_and_site = systems[self.system] + file_layer(workspace.layers / "site.env")
        self._command = command_layer(settings)

    @cached_property
    def models(self) -> list[str]:
        names = (file.stem.removeprefix("model-") for file in self.workspace.layers.glob("model-*.env"))
        return sorted(name for name in names if "@" not in name)

    def settings(self, model: str | None, *own: Layer, where: str = "", imported: bool = False) -> ResolvedSettings:
        """The settings of a model, or for None of a compiler or an import.

        `own` are the experiment's and the variant's layers.
        """
        described = any(each.key == "engine" for each in self._command)  # then it needs no layer
        if model and model not in self.models and not described:
            raise unknown("model", model, self.models, where)
        stack = self._stack(model, own)
        if model:
            return self._of_model(model, stack)
        if imported:
            # A site's `agents` is sized for models. The experiment and the command line still have the last word.
            agents = max(IMPORT_EPISODES, resolve(self._common, self._system_and_site).operations.agents)
            stack = self._stack(None, [[Assignment("agents", agents, "an import")], *own])
            defaults = [
                Assignment("build_timeout", IMPORT_BUILD_S, "an import"),
                Assignment("budget_time", COMPILER_BUDGET_S, "an import"),
            ]
        else:
            defaults = [
                Assignment("start_from", StartFrom.REFERENCE, "a compiler setup"),
                Assignment("budget_time", COMPILER_BUDGET_S, "a compiler setup"),
            ]
        kept = [each for each in stack if concerns_compilers(each.key) or each.key in Operations.model_fields]
        return resolve(defaults, kept)

    def any_model_settings(self) -> ResolvedSettings:
        """What the site gives a model before its own layer: vLLM if there are GPUs, else no server."""
        stack = self._stack(None, ())
        has_gpus = resolve(stack).operations.gpus_per_node > 0
        return resolve([Assignment("engine", Engine.VLLM if has_gpus else None, "the default")], stack)

    def _stack(self, model: str | None, own: Sequence[Layer]) -> Layer:
        """Lowest first. The hardware is itself a setting, so the layers that do not depend on it choose it."""
        layers = self.workspace.layers
        of_model = file_layer(layers / f"model-{model}.env") if model else []
        above = [*self._system_and_site, *(each for layer in own for each in layer)]
        above += environment_layer(self._key_variables(above)) + self._command
        base = resolve(self._common, of_model, above)
        of_hardware: Layer = []
        if hardware := base.conditions.hardware:
            known = [file.stem.removeprefix("hardware-") for file in layers.glob("hardware-*.env")]
            if hardware not in known:
                raise unknown("hardware", hardware, known, base.origin("hardware"))
            of_hardware = file_layer(layers / f"hardware-{hardware}.env")
            of_model += file_layer(layers / f"model-{model}@{hardware}.env") if model else []
        return [*self._common, *of_hardware, *of_model, *above]

    def _of_model(self, model: str, stack: Layer) -> ResolvedSettings:
        conditions = resolve(stack).conditions
        needs = {Engine.SCRIPTED: ["replies"], Engine.ENDPOINT: ["model_id", "base_url"], None: ["engine"]}
        for key in needs.get(conditions.engine, ["model_id"]):
            if getattr(conditions, key) is None:
                file = shown(self.workspace.layers / f"model-{model}.env")
                raise UserError(f"{file}: {key.upper()} is not set. Add it there, or give {key.upper()}=... to submit.")
        if conditions.base_url and not _is_base_url(conditions.base_url):
            raise UserError(
                f"{resolve(stack).origin('base_url')}: write it as http://HOST:PORT/v1, with no key in it."
                " API_KEY_ENV names the variable that holds a key."
            )
        if conditions.reply == "code_block" and conditions.engine not in (Engine.SCRIPTED, Engine.ENDPOINT):
            return resolve([Assignment("ready_check", "answer", "reply: code_block")], stack)
        if conditions.engine in (Engine.SCRIPTED, Engine.ENDPOINT):
            return resolve([Assignment("ready_check", "reply", f"engine {conditions.engine}")], stack)
        return resolve(stack)

    def _key_variables(self, above: Layer) -> list[str]:
        """A variable that any layer names as its API key is no setting, even if it starts with HPCBENCH_."""
        names = [each.value for each in (*above, *self._command) if each.key == "api_key_env"]
        return names + self._key_variables_of_models

    @cached_property
    def _key_variables_of_models(self) -> list[str]:
        names = []
        for file in self.workspace.layers.glob("*.env"):
            with suppress(UserError):  # a layer that is in use is read again, and refused there
                names += re.findall(r"(?i:API_KEY_ENV)\W+(\w+)", read_text(file))
        return names

    def _read_systems(self) -> dict[str, Layer]:
        local = [
            Assignment("executor", LOCAL, "the local system"),
            Assignment("max_queued_jobs", 1, "the local system"),
        ]
        systems: dict[str, Layer] = {LOCAL: local}
        if self.workspace.systems.exists():
            document = read_yaml(self.workspace.systems)
            for name, entries in document.data.items():
                layer = yaml_layer(document, (name,), entries)
                systems[name] = local + layer if name == LOCAL else layer
        return systems

    def _choose_system(self, systems: dict[str, Layer], asked: str | None) -> str:
        for name, where in ((asked, ""), (os.environ.get("HPCBENCH_SYSTEM"), "environment: HPCBENCH_SYSTEM")):
            if name:
                if name not in systems:
                    raise unknown("system", name, systems, where or shown(self.workspace.systems))
                return name
        cluster = this_cluster()
        matches = [name for name, layer in systems.items() if cluster and resolve(layer).operations.cluster == cluster]
        if len(matches) > 1:
            raise UserError(f'systems {" and ".join(matches)} both have cluster "{cluster}". Choose one with --system.')
        return matches[0] if matches else LOCAL


def _is_base_url(url: str) -> bool:
    """A run stores its base URL, so that may have a query, such as Azure's `api-version`, but no key."""
    if not re.fullmatch(r"https?://[^\s@?#]+(\?[^\s#]*)?", url):
        return False
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or parts.netloc.endswith(":"):
            return False
    except ValueError:  # such as a port that is no number
        return False
    return not any(SECRET_PARAMETER.search(name) for name, _ in parse_qsl(parts.query, keep_blank_values=True))


def this_cluster() -> str | None:
    """The name of the Slurm cluster that this machine belongs to, if any."""
    configured = any(name in os.environ for name in ("SLURM_CONF", "SLURM_CONF_SERVER"))
    configured = configured or any(map(os.path.exists, ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")))
    program = shutil.which("scontrol")
    # A distribution's client with no configuration would go looking for a controller in DNS.
    if not program or (program.startswith(("/usr/bin/", "/bin/")) and not configured):
        return None
    try:
        done = subprocess.run([program, "show", "config"], capture_output=True, text=True, timeout=60, check=True)
    except (subprocess.SubprocessError, OSError):
        # Falling back to `local` here would start a study on a login node.
        raise UserError("Slurm is set up here but does not answer. Try again, or name a --system (local).") from None
    return match[1] if (match := re.search(r"^ClusterName\s*=\s*(\S+)", done.stdout, re.MULTILINE)) else None
