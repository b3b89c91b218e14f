"""What a user says at launch, by flag, KEY=VALUE or Python keyword: settings, and what to launch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hpcbench.core.document import read_yaml
from hpcbench.core.errors import UserError, suggest
from hpcbench.core.paths import RunPaths, Workspace
from hpcbench.core.text import split
from hpcbench.launch.config.layers import KEYS, SPELLINGS
from hpcbench.launch.config.site import Site
from hpcbench.launch.plan.proposal import LaunchRequest, Proposal, propose

AXES = ("models", "compilers", "languages", "packets", "harnesses", "devices")
SWITCHES = ("dry_run", "wait", "new")
LAUNCH_KNOBS = (*AXES, *SWITCHES, "repeats", "experiment", "workspace", "system", "setups", "kernels", "redo")
TRUTH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Knobs:
    """One command's knobs, sorted into those that choose what to launch and those that are settings."""

    values: dict[str, Any]  # by a name in LAUNCH_KNOBS
    settings: dict[str, Any]  # by upper-case name, in the order of their last mention

    @classmethod
    def of(cls, given: Iterable[tuple[str, Any]]) -> "Knobs":
        """Sort (name, value) pairs. A later knob beats an earlier one."""
        values: dict[str, Any] = {}
        settings: dict[str, Any] = {}
        for name, value in given:
            key = name.lower().replace("-", "_")
            if key in LAUNCH_KNOBS:
                values[key] = value
            elif key in SPELLINGS:
                settings.pop(key.upper(), None)
                settings[key.upper()] = value
            else:
                known = [each.upper() if name.isupper() else each for each in (*LAUNCH_KNOBS, *KEYS)]
                raise UserError(f'command line: no knob "{name}". {suggest(name, known)}')
        return cls(values, settings)

    @property
    def workspace(self) -> Workspace:
        return Workspace.find(self.values.get("workspace"))

    def switch(self, name: str) -> bool:
        """Return whether one of SWITCHES is on."""
        value = str(self.values.get(name) or "0").lower()
        if value not in TRUTH:
            raise UserError(f'command line: {name.upper()} is 1 or 0, not "{value}".')
        return TRUTH[value]

    def items(self, name: str) -> list[str]:
        """Return a knob's value as a list, whether it was given as one or as words."""
        value = self.values.get(name) or []
        parts = value if isinstance(value, list | tuple) else [value]
        return split([str(part) for part in parts])

    def site(self) -> Site:
        return Site(self.workspace, self.values.get("system"), self.settings)

    def run_to_continue(self) -> RunPaths | None:
        """Return the run that `submit` would go on with, or None if it would start one."""
        experiment = self.values.get("experiment")
        if not experiment or self.switch("new"):
            return None
        return self.workspace.newest_run(experiment)

    def proposal(self) -> Proposal:
        """Read the workspace, and return the plan that these knobs ask for."""
        workspace = self.workspace
        if not self.values.get("experiment"):
            raise UserError(f"name an experiment: EXPERIMENT=NAME. {suggest('', read_yaml(workspace.setups).data)}")
        matrix: dict[str, Any] = {key: self.items(key) for key in AXES if key in self.values}
        if "repeats" in self.values:
            matrix["repeats"] = self.values["repeats"]
        request = LaunchRequest(
            experiment=self.values["experiment"],
            system=self.values.get("system"),
            matrix=matrix,
            settings=self.settings,
            setups=self.items("setups"),
            kernels=self.items("kernels"),
        )
        return propose(workspace, request)
