"""What a user says at launch, by flag, KEY=VALUE or Python keyword: settings, and what to launch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hpcbench.core.document import read_yaml
from hpcbench.core.errors import UserError, suggest
from hpcbench.core.paths import Workspace
from hpcbench.core.text import split
from hpcbench.launch.config.layers import ALIASES, KEYS
from hpcbench.launch.config.site import Site
from hpcbench.launch.plan.proposal import LaunchRequest, Proposal, propose

AXES = ("models", "compilers", "languages", "packets", "harnesses", "devices")
SWITCHES = ("dry_run", "wait", "new")
LAUNCH_KNOBS = (*AXES, *SWITCHES, "repeats", "experiment", "workspace", "system", "setups", "kernels", "redo")
TRUTH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Knobs:
    values: dict[str, Any]  # of LAUNCH_KNOBS
    settings: dict[str, Any]  # by upper-case name, in the order of their last mention

    @classmethod
    def of(cls, given: Iterable[tuple[str, Any]]) -> "Knobs":
        """A later knob beats an earlier one."""
        knobs = cls({}, {})
        for name, value in given:
            if (key := name.lower().replace("-", "_")) in LAUNCH_KNOBS:
                knobs.values[key] = value
            elif key in (*KEYS, *ALIASES):
                knobs.settings.pop(key.upper(), None)
                knobs.settings[key.upper()] = value
            else:
                known = map(str.upper, (*LAUNCH_KNOBS, *KEYS)) if name.isupper() else (*LAUNCH_KNOBS, *KEYS)
                raise UserError(f'command line: no knob "{name}". {suggest(name, known)}')
        return knobs

    @property
    def workspace(self) -> Workspace:
        return Workspace.find(self.values.get("workspace"))

    def switch(self, name: str) -> bool:
        value = str(self.values.get(name) or "0").lower()
        if value not in TRUTH:
            raise UserError(f'command line: {name.upper()} is 1 or 0, not "{value}".')
        return TRUTH[value]

    def items(self, name: str) -> list[str]:
        value = self.values.get(name) or []
        return split(list(map(str, value if isinstance(value, list | tuple) else [value])))

    def site(self) -> Site:
        return Site(self.workspace, self.values.get("system"), self.settings)

    def proposal(self) -> Proposal:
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
