"""The memory that the judge shares with a grade's workers, and the only thing that it shares.

    read-only to workers:  call | guard input guard | ...
    writable:              note | places | guard output guard | ... | workspace, if the kernel has a suite's convention

A scratch input lies among the outputs. Both sides use the same buffers, at the same addresses.
native/worker.c is the other end.
"""

import ctypes
import fcntl
import marshal
import math
import mmap
import os
import platform
import struct
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from hpcbench.core.terms import Status
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.kernels.convention import workspace_bytes
from hpcbench.kernels.dtypes import numpy_dtype
from hpcbench.kernels.manifest import Intent, Kernel, Sizes
from hpcbench.kernels.reference import Array, Draw, normal, value_range
from hpcbench.kernels.sizes import argument_bytes

BASE = 0x1000000000
STEP = struct.Struct("2q")  # its number, and its Placement
CALL = struct.Struct("8q64q")  # follows it: the registers for reals, then integer registers and stack words
PYTHON_CALL = slice(1024, 8192)
NOTE = struct.Struct("2q")
PLACES_WORDS = 1000  # follow it: their count, then each result's address, rank and strides
GUARD_BYTES = 16384
STAGGER_BYTES = 17 * 64  # keeps 64-byte alignment, and keeps arrays off each other's cache sets
REAL_REGISTERS = 8
# Signalling NaNs: any arithmetic changes their bits, even adding zero.
CANARIES = {"float64": 0x7FF4A5A5A5A5A500, "float32": 0x7FA5A500}
INTEGER_CANARY = 0xA5A5A5A5A5A5A5A0


class PagePlacement(IntEnum):
    """What a native worker does about the pages of its code and stack in a call. As in native/placement.h."""

    STAY = 0
    PREPARE = 1
    MOVE = 2


class HostArena:
    """Has room for each of `all_sizes`. Pages cost memory only once they are used."""

    def __init__(self, kernel: Kernel, all_sizes: Iterable[Sizes], routines: ctypes.CDLL, cores: Sequence[int]) -> None:
        self.kernel, self.arrays, self._args = kernel, Arrays(routines, cores), kernel.manifest.args
        needs = [argument_bytes(kernel, sizes) for sizes in all_sizes]
        self._room = {name: max(need[name] for need in needs) for name in needs[0]}
        self._offsets: dict[str, int] = {}
        self._outputs = list(kernel.outputs)
        self._writable = [name for name in self._room if self._args[name].intent is not Intent.IN]
        self.input_bytes = self._place([name for name in self._room if name not in self._writable], PYTHON_CALL.stop)
        places_bytes = 8 * PLACES_WORDS if kernel.manifest.origin else 0
        self.total_bytes = self._place(self._writable, self.input_bytes + NOTE.size + places_bytes)
        spare = max(map(workspace_bytes, needs)) if kernel.manifest.convention else 0
        self.workspace_address, self.mapped_bytes = BASE + self.total_bytes, self.total_bytes + _whole_pages(spare)
        self._canaries = {name: self._canary(name) for name in self._room}
        self._spare = {name: np.empty(self._room[name], np.uint8) for name in self._outputs}
        self.views: dict[str, Array] = {}  # flat, at the loaded sizes
        self._sizes: Sizes | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._posted: Draw | None = None
        self._calls = 0
        self.placement = PagePlacement.STAY

        writable = os.memfd_create("arena", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        self.fds = [writable]
        try:
            os.ftruncate(writable, self.mapped_bytes)
            fcntl.fcntl(writable, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
            self.fds.insert(0, os.open(f"/proc/self/fd/{writable}", os.O_RDONLY))
            self._memory = mmap.mmap(writable, self.total_bytes)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """The mapping goes with the last view of it."""
        self.arrays.close()
        for fd in self.fds:
            os.close(fd)
        self.__dict__.clear()

    def worker_arguments(self, file: Path, function: str | None = None) -> list[str]:
        """Those that every worker program starts with: what to load, what to call, and how to map this memory."""
        numbers = (*self.fds, self.input_bytes, self.mapped_bytes - self.input_bytes)
        return [str(file), function or self.kernel.id, *map(str, numbers)]

    def load(self, draw: Draw) -> None:
        """Writes every input and poisons every output, so that each call starts from the same memory and caches."""
        if draw.sizes != self._sizes:
            self._resize(draw.sizes)
        for index, (name, view) in enumerate(self.views.items()):
            arg = self._args[name]
            if arg.intent is Intent.OUT:
                self.arrays.poison(view, draw.seed)
            elif name in draw.values:
                self.arrays.copy(view, draw.values[name].reshape(-1))
            elif arg.normal:
                self.arrays.copy(view, normal(np.random.default_rng([draw.seed, index]), arg, view.shape))
            else:
                self.arrays.fill(view, (draw.seed + index) % 2**64, *value_range(arg))
        if draw is not self._posted:
            self.post(draw)

    @property
    def loaded(self) -> Draw:
        assert self._posted, "nothing has been loaded"
        return self._posted

    def address(self, name: str) -> int:
        """Return where a worker finds this array."""
        return BASE + self._offsets[name]

    def advance(self) -> None:
        """Tells the next worker that is thawed to take its next step."""
        self._calls += 1
        STEP.pack_into(self._memory, 0, self._calls, self.placement)
        NOTE.pack_into(self._memory, self.input_bytes, 0, 0)
        self._places()[0] = 0

    def returned_places(self) -> Iterator[tuple[int, list[int], Array]]:
        """Yield each result's address and strides, as the worker named them, and the output that it stands for."""
        count, *words = self._places().tolist()
        returned = [name for name in self._outputs if self._args[name].intent is Intent.OUT]
        for name in returned[: max(0, count)]:
            address, rank = _padded(words, 2)[:2]
            if rank:  # else the worker has stored it
                yield address, words[2 : 2 + rank], self.views[name].reshape(self._shapes[name])
            del words[: 2 + rank]

    def rearranged_inputs(self) -> set[int]:
        """Return the positions of the last call's results that only show an input's elements in another order."""
        found: set[int] = set()
        if not self.kernel.manifest.origin:
            return found
        for position, (address, strides, output) in enumerate(self.returned_places()):
            steps = zip(output.shape, strides, output.strides, strict=False)
            is_strided = any(length > 1 and given != plain for length, given, plain in steps)
            if is_strided and BASE <= address < BASE + self.input_bytes:
                found.add(position)
        return found

    def outputs(self) -> dict[str, Array]:
        return {name: self.views[name] for name in self._outputs}

    def saved_outputs(self) -> dict[str, Array]:
        """A copy that no worker can see, good until the next one is made."""
        copies = {name: self._spare[name][: view.nbytes].view(view.dtype) for name, view in self.outputs().items()}
        for name, copy in copies.items():
            self.arrays.copy(copy, self.views[name])
        return copies

    def check_guards(self) -> None:
        for name in self._writable:
            for guard, side in zip(self._guards(name), ("before the start", "past the end"), strict=True):
                if self._memory[guard] != self._canaries[name]:
                    raise SubmissionError(Status.VIOLATION, f"It wrote {side} of {name}.")

    def mend_guards(self) -> bool:
        """Restore the guards for further calls, and say whether any had been written."""
        guards = [(guard, self._canaries[name]) for name in self._writable for guard in self._guards(name)]
        written = [(guard, canary) for guard, canary in guards if self._memory[guard] != canary]
        for guard, canary in written:
            self._memory[guard] = canary
        return bool(written)

    def note(self) -> tuple[int, str]:
        """What a dying worker gave as its reason, and the input nearest to the address that it named."""
        reason, offset = NOTE.unpack_from(self._memory, self.input_bytes)
        reached = [name for name, at in self._offsets.items() if at - GUARD_BYTES <= offset < self.input_bytes]
        return reason, reached[-1] if reached else "an input"

    def _places(self) -> Array:
        """Return the words in which a worker says where its results lie."""
        return np.frombuffer(self._memory, np.int64, PLACES_WORDS, self.input_bytes + NOTE.size)

    def _place(self, names: list[str], end: int) -> int:
        for name in names:
            self._offsets[name] = _whole_pages(end) + GUARD_BYTES + len(self._offsets) * STAGGER_BYTES % 4096
            end = self._offsets[name] + self._room[name] + GUARD_BYTES
        return _whole_pages(end)

    def _canary(self, name: str) -> bytes:
        """Each array has its own, so that copying one guard over another shows."""
        dtype = self._args[name].dtype
        width = self._args[name].bits // 8
        bits = CANARIES.get(dtype, INTEGER_CANARY) + list(self._room).index(name)
        return bits.to_bytes(8, "little")[:width] * (GUARD_BYTES // width)

    def _guards(self, name: str) -> tuple[slice, slice]:
        start = self._offsets[name]
        end = start + self.views[name].nbytes
        return slice(start - GUARD_BYTES, start), slice(end, end + GUARD_BYTES)

    def _resize(self, sizes: Sizes) -> None:
        self._sizes = sizes
        for name in self._room:
            self._shapes[name] = self._args[name].dimensions(sizes)
            dtype, count = numpy_dtype(self._args[name].dtype), math.prod(self._shapes[name])
            self.views[name] = np.frombuffer(self._memory, dtype, count, self._offsets[name])
            for guard in self._guards(name):
                self._memory[guard] = self._canaries[name]

    def post(self, draw: Draw) -> None:
        """Writes the call's arguments twice: as the native ABI passes them, and for Python."""
        self._posted = draw
        native: list[np.generic | Array] = []
        python: list[object] = []
        for name, arg in self._args.items():
            if arg.shape:
                native.append(np.int64(self.address(name)))
                python.append((self._shapes[name], arg.dtype, self._offsets[name]))
            else:
                native.append(draw.values[name])
                python.append(draw.values[name].item())
        self.pass_natively([*native, *(np.int64(draw.sizes[symbol]) for symbol in self.kernel.size_symbols)])
        self._memory[PYTHON_CALL] = marshal.dumps(python).ljust(PYTHON_CALL.stop - PYTHON_CALL.start)

    def pass_natively(self, values: Iterable[np.generic | Array]) -> None:
        """Write these numbers and addresses as a native worker's arguments, in registers and then on the stack."""
        integer_registers = 8 if platform.machine() == "aarch64" else 6
        reals: list[int] = []
        integers: list[int] = []
        stack: list[int] = []

        def put(word: int, registers: list[int], count: int) -> None:
            (registers if len(registers) < count else stack).append(word)

        for value in values:
            if value.dtype.kind == "f":
                put(int(value.view(f"i{value.itemsize}")), reals, REAL_REGISTERS)
            else:
                put(int(value.astype(np.int64)), integers, integer_registers)
        words = _padded(_padded(integers, integer_registers) + stack, 64)
        CALL.pack_into(self._memory, STEP.size, *_padded(reals, REAL_REGISTERS), *words)


def _padded(words: list[int], count: int) -> list[int]:
    return words + [0] * (count - len(words))


def _whole_pages(size: int) -> int:
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
