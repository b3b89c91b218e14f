"""Where a kernel's reference.py runs: in this process, or in the sandbox if it came from a suite."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.guests import MEMORY_BYTES, Guest, GuestError
from hpcbench.judge.host.native.guest import GuestProgram
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.reference import Array, Reference
from hpcbench.kernels.sizes import argument_bytes

LIMIT_S = 1800
COPIES = 12  # of the arguments: an initialiser draws wide values, and NumPy makes temporaries


def open_reference(kernel: Kernel, context: GradeContext) -> Reference:
    """Return the kernel's reference. A suite's code is not trusted, so it runs only in the sandbox."""
    return GuestReference(kernel, context) if kernel.manifest.origin else Reference(kernel)


def guest_memory(kernel: Kernel, context: GradeContext) -> int:
    """Return the bytes of memory that the process which runs this kernel's reference may use."""
    arguments = sum(argument_bytes(kernel, kernel.sizes(context.grading.preset)).values())
    return int((context.grading.memory_limit_gb or 0) * 2**30) + MEMORY_BYTES + COPIES * arguments


class GuestReference(Reference):
    """A reference whose code runs in a guest, which is a sandboxed process: see host/guests.py."""

    def __init__(self, kernel: Kernel, context: GradeContext, limit_s: float = LIMIT_S) -> None:
        self._context = context
        self._memory_bytes = guest_memory(kernel, context)
        self._limit_s = limit_s
        self._load_limit_s = limit_s
        super().__init__(kernel)

    def with_source(self, source: str) -> "GuestReference":
        """Return one that runs another text of reference.py, in a guest of its own."""
        other = copy(self)
        other.source = source
        return other

    def with_limit(self, limit_s: float) -> "GuestReference":
        """Return one that has another limit for each call."""
        other = copy(self)
        other._limit_s = limit_s
        return other

    def _load(self) -> list[str]:
        with self._guest("loading it") as guest:
            return list(guest.functions)

    def _inputs(self, rng: np.random.Generator, sizes: Sizes) -> dict[str, Any]:
        with self._guest("inputs()") as guest:
            return dict(guest.run(GuestProgram.inputs, int(rng.integers(2**63)), dict(sizes)))

    def _call(self, what: str, arrays: dict[str, Array]) -> dict[str, Array]:
        kernel = self.kernel
        with self._guest(what) as guest:
            outputs = guest.run(GuestProgram.answer, kernel.id, arrays, kernel.outputs, kernel.scratch)
        for name in kernel.outputs:
            given = arrays[name]
            array = outputs.get(name)
            if not isinstance(array, np.ndarray) or array.shape != given.shape or array.dtype != given.dtype:
                raise UserError(f"{self._where}: {what} changed the shape or the dtype of {name}.")
        return {name: outputs[name] for name in kernel.outputs}

    @contextmanager
    def _guest(self, what: str) -> Iterator[Guest]:
        """Lend a guest that has loaded the source. Its failure becomes a UserError that names `what` it was doing."""
        guests = self._context.toolkit.guests
        packages = self.kernel.manifest.packages
        try:
            with guests.kept((self.source, packages), packages, self._memory_bytes, self._context.isolation) as guest:
                if not guest.functions:
                    guest.limit_s = self._load_limit_s
                    guest.load(self.source, self.kernel.reference_py.name)
                guest.limit_s = self._limit_s
                yield guest
        except GuestError as error:
            raise UserError(f"{self._where}: {what} {error}") from None
