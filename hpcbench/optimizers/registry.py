"""What an optimizer is, and the harnesses and compilers that a setup can name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

from hpcbench.core.errors import UserError
from hpcbench.core.extensions import ExtensionPoint, find_extension, offered
from hpcbench.core.settings import Conditions
from hpcbench.core.setup import Identity
from hpcbench.core.terms import SubmissionMode
from hpcbench.optimizers.compilers.base import Compiler

if TYPE_CHECKING:
    from hpcbench.optimizers.task import Task


class Optimizer(Protocol):
    def __call__(self, task: "Task") -> None:
        """One attempt. A harness is given an AgentTask. Raising `Crashed` asks for another attempt."""


BUILT_IN = {
    ExtensionPoint.HARNESS: {
        "openai": "hpcbench.optimizers.harnesses.openai_loop:run",
        "anthropic": "hpcbench.optimizers.harnesses.anthropic_loop:run",
        "optimas": "hpcbench.optimizers.harnesses.optimas:run",
        "miniswe": "hpcbench.optimizers.harnesses.outside:miniswe",
        "openhands": "hpcbench.optimizers.harnesses.outside:openhands",
        "claude": "hpcbench.optimizers.harnesses.outside:claude",
    },
    ExtensionPoint.COMPILER: {
        "gcc": "hpcbench.optimizers.compilers.gcc:GCC",
        "gcc-autopar": "hpcbench.optimizers.compilers.gcc:GCC_AUTOPAR",
        "autotune": "hpcbench.optimizers.compilers.gcc:AUTOTUNE",
        "polly": "hpcbench.optimizers.compilers.polyhedral:POLLY",
        "pluto": "hpcbench.optimizers.compilers.polyhedral:PLUTO",
        "ppcg": "hpcbench.optimizers.compilers.polyhedral:PPCG",
        "numba": "hpcbench.optimizers.compilers.jit:NUMBA",
        "numba-parallel": "hpcbench.optimizers.compilers.jit:NUMBA_PARALLEL",
        "torch": "hpcbench.optimizers.compilers.jit:TORCH",
        "torch-compile": "hpcbench.optimizers.compilers.jit:TORCH_COMPILE",
        "dace": "hpcbench.optimizers.compilers.lowering:DACE",
        "tvm": "hpcbench.optimizers.compilers.lowering:TVM",
    },
}
# What each built-in harness speaks, its usual API first. An extension may speak any.
APIS_OF_HARNESS = {
    "openai": ("chat", "responses"),
    "anthropic": ("messages",),
    "optimas": ("chat", "responses"),
    "miniswe": ("chat",),
    "openhands": ("chat",),
    "claude": ("messages",),
}


@dataclass(frozen=True)
class _Lazy(Mapping[str, Any]):
    """The built-in ones, then the extensions. Each is imported only when it is asked for."""

    point: ExtensionPoint
    expected: type | None = None

    def __getitem__(self, name: str) -> Any:
        if target := BUILT_IN[self.point].get(name):
            return resolve_name(target)
        return find_extension(self.point, name).load(self.expected)

    def __contains__(self, name: object) -> bool:
        return name in BUILT_IN[self.point] or name in offered(self.point)

    def __iter__(self) -> Iterator[str]:
        return iter(BUILT_IN[self.point] | offered(self.point))

    def __len__(self) -> int:
        return len([*iter(self)])


def harnesses() -> Mapping[str, Optimizer]:
    return _Lazy(ExtensionPoint.HARNESS)


def compilers() -> Mapping[str, Compiler]:
    return _Lazy(ExtensionPoint.COMPILER, Compiler)


def api_of(harness: str | None, conditions: Conditions) -> str:
    """Return the name of the API that a setup uses: its model's, or else its harness's usual one."""
    return conditions.api or APIS_OF_HARNESS.get(harness or "", ("chat",))[0]


def why_not(harness: str, conditions: Conditions) -> tuple[str, str] | None:
    """The setting that a harness cannot work under, and the reason."""
    if conditions.reply == "code_block" and harness not in ("openai", "anthropic"):
        return "reply", f"code_block is a mode of the openai and anthropic harnesses, and {harness} needs tool calls"
    if conditions.submission_mode is SubmissionMode.BLIND and harness == "optimas":
        return "submission_mode", "optimas takes its rewards from /score, which blind withholds"
    if harness not in APIS_OF_HARNESS:
        return why_not_on_api(conditions.api, conditions) if conditions.api else None
    api = api_of(harness, conditions)
    if api not in APIS_OF_HARNESS[harness]:
        others = [name for name, apis in APIS_OF_HARNESS.items() if api in apis]
        return "api", f"the harness {harness} does not speak {api}. These do: {', '.join(others)}"
    return why_not_on_api(api, conditions)


def why_not_on_api(api: str, conditions: Conditions) -> tuple[str, str] | None:
    """Return the setting that this API cannot carry, and the reason."""
    if conditions.api not in (None, api):
        return "api", f"the model is reached over {conditions.api}, and the harness speaks {api}"
    if conditions.stream and api != "responses":
        return "stream", f"this is a choice only under `api: responses`, and the harness speaks {api}"
    if api == "messages" and conditions.seed is not None:
        return "seed", "the messages API has no seed"
    if api == "messages" and conditions.reasoning_effort == "minimal":
        return "reasoning_effort", "the messages API has no effort minimal. Its lowest are none and low"
    return None


def compiler_versions(setup: Identity) -> dict[str, str]:
    """Of what a compiler setup needs in the agent role. Raises UserError if something is not installed."""
    if setup.harness or setup.optimizer not in compilers():  # the setup of `doctor` has neither
        return {}
    try:
        return dict(need.version() for need in compilers()[setup.optimizer].needs)
    except UserError as error:
        raise UserError(f"compiler {setup.optimizer}: {error}") from None


def optimizer_of(setup: Identity) -> Optimizer:
    return harnesses()[setup.harness] if setup.harness else compilers()[setup.optimizer]
