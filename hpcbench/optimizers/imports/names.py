"""The names under which other people's files and indexes refer to kernels."""

import re
import unicodedata
from collections.abc import Iterable

from hpcbench.core.errors import UserError, quoted
from hpcbench.core.terms import SuiteFormat
from hpcbench.kernels.manifest import Kernel

KERNELBENCH_TASK = re.compile(r"level(\d+)/(\d+)_.*")


class KernelNames:
    """Finds a kernel by its id, or by the name of the task that it was adapted from."""

    def __init__(self, kernels: Iterable[Kernel]) -> None:
        self._ids: set[str] = set()
        self._by_name: dict[str, set[str]] = {}
        for kernel in kernels:
            self._ids.add(kernel.id)
            for name in (kernel.id, *_task_names(kernel)):
                self._by_name.setdefault(_folded(name), set()).add(kernel.id)

    def find(self, name: str, place: str) -> str | None:
        """Return the kernel's id, or None if there is none of this name. `place` starts an error's message."""
        if name in self._ids:
            return name
        found = sorted(self._by_name.get(_folded(name), ()))
        if len(found) > 1:
            raise UserError(f"{place}: {quoted(name)} could be {found[0]} or {found[1]}. Use the kernel's id.")
        return found[0] if found else None


def _folded(name: str) -> str:
    """Ignore case and the like, so that a name that was typed by hand does not leave its slot empty."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".py").rstrip(".")


def _task_names(kernel: Kernel) -> list[str]:
    """Return the names under which a kernel's suite, and papers on it, know its task."""
    origin = kernel.manifest.origin
    if origin is None:
        return []
    names = [origin.task, origin.task.rpartition("/")[2]]
    numbered = KERNELBENCH_TASK.fullmatch(origin.task)
    if numbered and origin.format == SuiteFormat.KERNELBENCH:
        level, problem = numbered.groups()
        names += [f"level{level}/{problem}", f"level_{level}_problem_{problem}"]
    return names
