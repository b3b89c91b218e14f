"""The AITER held-out set (held_out.py), and AgentKernelArena (arena.py), whose tasks have the same three steps.

config.py reads a task of either. receipts.py is `suite export aiter`.
"""

from collections.abc import Iterator

from hpcbench.suites.aiter import arena, held_out
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped
from hpcbench.suites.common.runner_tasks.checking import check

__all__ = ["adapt", "check"]


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    if (adaptation.path / held_out.ROWS).exists():
        return held_out.adapt(adaptation)
    return arena.adapt(adaptation)
