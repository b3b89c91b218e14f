"""What an optimizer is, and the harnesses and compilers that a setup can name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

from hpcbench.core.errors import UserError
from hpcbench.core.extensions import ExtensionPoint, find_extension, offered
from hpcbench.core.setup import Identity
from hpcbench.optimizers.compilers.base import Compiler

if TYPE_CHECKING:
    from hpcbench.optimizers.task.task import Task


class Optimizer(Protocol):
    def __call__(self, task: "Task") -> None:
        """One attempt. A harness is given an AgentTask. Raising `Crashed` asks for another attempt."""


BUILT_IN = {
    ExtensionPoint.HARNESS: {
        "openai": "hpcbench.optimizers.harnesses.built_in.openai_loop:run",
        "anthropic": "hpcbench.optimizers.harnesses.built_in.anthropic_loop:run",
        "optimas": "hpcbench.optimizers.harnesses.built_in.optimas:run",
        "miniswe": "hpcbench.optimizers.harnesses.outside:miniswe",
        "openhands": "hpcbench.optimizers.harnesses.outside:openhands",
        "claude": "hpcbench.optimizers.harnesses.outside:claude",
    },
    ExtensionPoint.COMPILER: {
        "gcc": "hpcbench.optimizers.compilers.gcc:GCC",
        "gcc-autopar": "hpcbench.optimizers.compilers.gcc:GCC_AUTOPAR",
        "autotune": "hpcbench.optimizers.compilers.gcc:AUTOTUNE",
        "polly": "hpcbench.contrib.polyhedral.compilers:POLLY",
        "pluto": "hpcbench.contrib.polyhedral.compilers:PLUTO",
        "ppcg": "hpcbench.contrib.polyhedral.compilers:PPCG",
        "numba": "hpcbench.optimizers.compilers.jit:NUMBA",
        "numba-parallel": "hpcbench.optimizers.compilers.jit:NUMBA_PARALLEL",
        "torch": "hpcbench.optimizers.compilers.jit:TORCH",
        "torch-compile": "hpcbench.optimizers.compilers.jit:TORCH_COMPILE",
        "dace": "hpcbench.optimizers.compilers.lowering:DACE",
        "tvm": "hpcbench.optimizers.compilers.lowering:TVM",
    },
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
