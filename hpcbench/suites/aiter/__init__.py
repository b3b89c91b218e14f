"""The AITER held-out set, and AgentKernelArena, whose tasks have the same three steps."""

from collections.abc import Iterator

from hpcbench.suites.aiter import arena, held_out
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped
from hpcbench.suites.common.runner_tasks.checking import check

__all__ = ["adapt", "check"]


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    return held_out.adapt(adaptation) if (adaptation.path / held_out.ROWS).exists() else arena.adapt(adaptation)
