"""Kernels that keep their suite's own interface, and the module that stands between each such format and the judge."""

import importlib
from typing import Protocol, cast

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.terms import SuiteFormat
from hpcbench.core.wire import Description
from hpcbench.judge.protocol.backend import Backend
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.manifest import Kernel

MODULES: dict[str, str] = {
    SuiteFormat.AITER: "hpcbench.judge.backends.runner.interface",
    SuiteFormat.GEAK: "hpcbench.judge.backends.runner.interface",
    SuiteFormat.NPUEVAL: "hpcbench.judge.backends.aie.interface",
}


class Interface(Protocol):
    """A module that MODULES names. Planning imports it too, so it does nothing slow at import."""

    BASELINE: str  # as grades name it

    def backend(self, seeds: Seeds) -> Backend:
        """A judge asks once. Its `measure` is given no sizes."""

    def describe(self, kernel: Kernel, plain: Description) -> Description:
        """`plain` has the statement and the machine. This adds `filename`, `start`, `rules` and what else applies."""


def interface_of(kernel: Kernel) -> Interface:
    origin = kernel.manifest.origin
    if origin is None or origin.format not in MODULES or origin.protocol is None:
        raise UserError(
            f"{shown(kernel.folder / 'manifest.yaml')}: args: missing. Add its suite again, with --replace."
        )
    return cast(Interface, importlib.import_module(MODULES[origin.format]))
