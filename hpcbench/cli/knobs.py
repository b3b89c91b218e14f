"""The flags and KEY=VALUE knobs of the commands that launch. Both spell the same things."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpcbench.cli.options import split
from hpcbench.core.errors import UserError, suggest

if TYPE_CHECKING:
    from hpcbench.core.paths import Workspace
    from hpcbench.launch.planning.proposal import Request
    from hpcbench.launch.planning.site import Site

ExperimentArgument = Annotated[
    list[str] | None, typer.Argument(metavar="EXPERIMENT [KEY=VALUE]...", help="Any flag or setting can be a knob.")
]
SystemOption = Annotated[
    str | None, typer.Option(help="An entry of systems.yaml. Default: this cluster's, else local.")
]
HardwareOption = Annotated[str | None, typer.Option(help="Use this hardware's layers, not the system's.")]
ModelsOption = Annotated[list[str] | None, typer.Option(help="These models, not the experiment's.")]
SetupsOption = Annotated[list[str] | None, typer.Option(help="Only these setups: names, or patterns with *.")]
KernelsOption = Annotated[list[str] | None, typer.Option(help="These kernels, not the study's tag.")]
RepeatsOption = Annotated[str | None, typer.Option(metavar="N", help="Slots for each kernel.")]
PresetOption = Annotated[str | None, typer.Option(help="S, M, L or XL.")]
AccountOption = Annotated[str | None, typer.Option(help="Slurm account.")]
PartitionOption = Annotated[str | None, typer.Option(help="Slurm partition.")]
TimeOption = Annotated[str | None, typer.Option(help="Each job's time limit, such as 4h.")]
NiceOption = Annotated[str | None, typer.Option(metavar="N", help="Slurm nice value.")]
DependencyOption = Annotated[str | None, typer.Option(help="A job id to wait for, or a Slurm dependency.")]
MaxQueuedOption = Annotated[str | None, typer.Option(metavar="N", help="At most this many jobs in the queue.")]
SetOption = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting.")]

MATRIX_KNOBS = ("models", "compilers", "languages", "packets", "harnesses", "devices", "repeats")
SWITCHES = ("dry_run", "wait", "new")
OTHER_KNOBS = ("experiment", "workspace", "system", "setups", "kernels", "redo")
SETTING_FLAGS = ("hardware", "preset", "account", "partition", "time", "nice", "dependency", "max_queued_jobs")
TRUTH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Knobs:
    values: dict[str, Any]  # by lower-case name
    settings: dict[str, str]  # as they were spelt

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Knobs":
        """From a command's parameters. A later knob beats an earlier one, and a flag beats both."""
        from hpcbench.launch.planning.layers import ALIASES, KEYS

        own = (*MATRIX_KNOBS, *SWITCHES, *OTHER_KNOBS)
        words = [*(parameters.get("words") or ()), *(parameters.get("set_") or ())]
        if len(bare := [word for word in words if "=" not in word]) > 1:
            raise UserError(f'"{bare[1]}" is not KEY=VALUE. Quote a list: MODELS="a b"')
        given: list[tuple[str, Any]] = [(w.split("=")[0], w.partition("=")[2]) for w in words if "=" in w]
        given += [("experiment", word) for word in bare]
        given += [(name, parameters[name]) for name in (*own, *SETTING_FLAGS) if parameters.get(name)]
        knobs = cls({}, {})
        for name, value in given:
            if (key := name.lower().replace("-", "_")) in own:
                knobs.values[key] = value
            elif key in (*KEYS, *ALIASES):
                knobs.settings.pop(key.upper(), None)
                knobs.settings[key.upper()] = value
            else:
                raise UserError(f'command line: no knob "{name}". {suggest(name, map(str.upper, (*own, *KEYS)))}')
        return knobs

    @property
    def workspace(self) -> "Workspace":
        from hpcbench.core.paths import Workspace

        return Workspace.find(self.values.get("workspace"))

    def switch(self, name: str) -> bool:
        value = str(self.values.get(name) or "0").lower()
        if value not in TRUTH:
            raise UserError(f'command line: {name.upper()} is 1 or 0, not "{value}".')
        return TRUTH[value]

    def items(self, name: str) -> list[str]:
        value = self.values.get(name)
        return split([value] if isinstance(value, str) else value)

    def site(self) -> "Site":
        from hpcbench.launch.planning.site import Site

        return Site(self.workspace, self.values.get("system"), self.settings)

    def request(self) -> "Request":
        from hpcbench.core.document import read_yaml
        from hpcbench.launch.planning.proposal import Request

        if not self.values.get("experiment"):
            raise UserError(
                f"name an experiment: EXPERIMENT=NAME. {suggest('', read_yaml(self.workspace.setups).data)}"
            )
        matrix: dict[str, Any] = {key: self.items(key) for key in MATRIX_KNOBS if key in self.values}
        if "repeats" in matrix:
            matrix["repeats"] = self.values["repeats"]
        return Request(
            experiment=self.values["experiment"],
            system=self.values.get("system"),
            matrix=matrix,
            settings=self.settings,
            setups=self.items("setups"),
            kernels=self.items("kernels"),
        )
