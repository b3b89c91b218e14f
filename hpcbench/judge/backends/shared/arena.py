"""The arena: the memory that the judge shares with a grade's workers, and the only thing that it shares.

    read-only to workers:  call | guard input guard | ...
    writable:              note | places | guard output guard | ... | workspace, if the kernel has a suite's convention

A scratch input lies among the outputs. Both sides use the same buffers, at the same addresses.
host/native/worker.c is the other end.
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

BASE = 0x1000000000  # where a worker maps the arena
STEP = struct.Struct("2q")  # the step's number, and its PagePlacement
REAL_REGISTERS = 8
INTEGER_REGISTERS = 8 if platform.machine() == "aarch64" else 6
INTEGER_WORDS = 64
CALL = struct.Struct(f"{REAL_REGISTERS}q{INTEGER_WORDS}q")  # after STEP: real registers, integer registers, the stack
PYTHON_CALL = slice(1024, 8192)
NOTE = struct.Struct("2q")  # from a dying worker: its reason, and the offset of the address at fault
PLACES_WORDS = 1000  # after NOTE: the number of results, then each one's address, rank and strides
PLACES_COUNT = struct.Struct("q")
GUARD_BYTES = 16384
STAGGER_BYTES = 17 * 64  # keeps 64-byte alignment, and keeps arrays off each other's cache sets
# What the guards are filled with. These are signalling NaNs: any arithmetic changes their bits, even adding zero.
CANARIES = {"float64": 0x7FF4A5A5A5A5A500, "float32": 0x7FA5A500}
INTEGER_CANARY = 0xA5A5A5A5A5A5A5A0


class PagePlacement(IntEnum):
    """What a native worker does about the pages of its code and stack in a call. As in host/native/placement.h."""

    STAY = 0
    PREPARE = 1
    MOVE = 2


class HostArena:
    """One kernel's arguments in shared memory, with room for each of `all_sizes`.

    Pages cost memory only once they are used.
    """

    def __init__(self, kernel: Kernel, all_sizes: Iterable[Sizes], routines: ctypes.CDLL, cores: Sequence[int]) -> None:
        self.kernel = kernel
        self.arrays = Arrays(routines, cores)
        self._args = kernel.manifest.args
        needs = [argument_bytes(kernel, sizes) for sizes in all_sizes]
        self._room = {name: max(need[name] for need in needs) for name in needs[0]}  # each array's, in bytes
        self._outputs = list(kernel.outputs)
        self._writable = [name for name in self._room if self._args[name].intent is not Intent.IN]
        read_only = [name for name in self._room if name not in self._writable]

        self._offsets: dict[str, int] = {}
        self.input_bytes = self._lay_out(read_only, PYTHON_CALL.stop)
        places_bytes = 8 * PLACES_WORDS if kernel.manifest.origin else 0
        self.total_bytes = self._lay_out(self._writable, self.input_bytes + NOTE.size + places_bytes)
        workspace = max(map(workspace_bytes, needs)) if kernel.manifest.convention else 0
        self.workspace_address = BASE + self.total_bytes
        self.mapped_bytes = self.total_bytes + _whole_pages(workspace)  # by a worker

        self._canaries = {name: self._canary(name) for name in self._room}
        self._saved = {name: np.empty(self._room[name], np.uint8) for name in self._outputs}
        self.views: dict[str, Array] = {}  # flat, at the loaded sizes
        self._sizes: Sizes | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._loaded: Draw | None = None
        self._steps = 0
        self.placement = PagePlacement.STAY

        writable_fd = os.memfd_create("arena", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        self.fds = [writable_fd]  # in the end: one that is read-only, then this one
        try:
            os.ftruncate(writable_fd, self.mapped_bytes)
            fcntl.fcntl(writable_fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
            self.fds.insert(0, os.open(f"/proc/self/fd/{writable_fd}", os.O_RDONLY))
            self._memory = mmap.mmap(writable_fd, self.total_bytes)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the descriptors and drop every view. The mapping itself goes with the last view that anyone holds."""
        self.arrays.close()
        for fd in self.fds:
            os.close(fd)
        self.__dict__.clear()

    def clear(self) -> None:
        """Free every page, so that the next worker finds only zeros, as in a new arena. A frozen worker may stay."""
        self._memory.madvise(mmap.MADV_REMOVE)
        self._saved = {name: np.empty_like(buffer) for name, buffer in self._saved.items()}
        self._sizes = None
        self._loaded = None
        self.placement = PagePlacement.STAY

    def has_room_for(self, all_sizes: Iterable[Sizes]) -> bool:
        needs = (argument_bytes(self.kernel, sizes) for sizes in all_sizes)
        return all(need[name] <= self._room[name] for need in needs for name in need)

    def worker_arguments(self, file: Path, function: str | None = None) -> list[str]:
        """Return the arguments that every worker starts with: what to load, what to call, and how to map this."""
        numbers = (*self.fds, self.input_bytes, self.mapped_bytes - self.input_bytes)
        return [str(file), function or self.kernel.id, *map(str, numbers)]

    def load(self, draw: Draw) -> None:
        """Write every input and poison every output, so that each call starts from the same memory and caches."""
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
        if draw is not self._loaded:
            self.write_call(draw)

    @property
    def loaded(self) -> Draw:
        """Return the draw that was loaded last."""
        assert self._loaded, "nothing has been loaded"
        return self._loaded

    def address(self, name: str) -> int:
        """Return where a worker finds this array."""
        return BASE + self._offsets[name]

    def write_call(self, draw: Draw) -> None:
        """Write the call's arguments twice: as the native ABI passes them, and for Python."""
        self._loaded = draw
        native: list[int | np.generic | Array] = []
        python: list[object] = []
        for name, arg in self._args.items():
            if arg.shape:
                native.append(self.address(name))
                python.append((self._shapes[name], arg.dtype, self._offsets[name]))
            else:
                native.append(draw.values[name])
                python.append(draw.values[name].item())
        native += [draw.sizes[symbol] for symbol in self.kernel.size_symbols]
        self.pass_natively(native)
        self._memory[PYTHON_CALL] = marshal.dumps(python).ljust(PYTHON_CALL.stop - PYTHON_CALL.start)

    def pass_natively(self, values: Iterable[int | np.generic | Array]) -> None:
        """Write these numbers and addresses as a native worker's arguments, in registers and then on the stack."""
        reals: list[int] = []
        integers: list[int] = []
        stack: list[int] = []
        for value in values:
            if not isinstance(value, int) and value.dtype.kind == "f":
                word = int(value.view(f"i{value.itemsize}"))
                target = reals if len(reals) < REAL_REGISTERS else stack
            else:
                word = value if isinstance(value, int) else int(value.astype(np.int64))
                target = integers if len(integers) < INTEGER_REGISTERS else stack
            target.append(word)
        words = _padded(_padded(integers, INTEGER_REGISTERS) + stack, INTEGER_WORDS)
        CALL.pack_into(self._memory, STEP.size, *_padded(reals, REAL_REGISTERS), *words)

    def advance(self) -> None:
        """Tell the next worker that is thawed to take its next step, and clear what the last one reported."""
        self._steps += 1
        STEP.pack_into(self._memory, 0, self._steps, self.placement)
        NOTE.pack_into(self._memory, self.input_bytes, 0, 0)
        PLACES_COUNT.pack_into(self._memory, self.input_bytes + NOTE.size, 0)

    def returned_places(self) -> Iterator[tuple[int, list[int], Array]]:
        """Yield each result's address and strides, as the worker named them, and the output that it stands for."""
        count, *words = self._places().tolist()
        returned = [name for name in self._outputs if self._args[name].intent is Intent.OUT]
        for name in returned[: max(0, count)]:
            address, rank = _padded(words, 2)[:2]  # the worker may have written too few
            if rank:  # else the worker has stored the result itself
                yield address, words[2 : 2 + rank], self.views[name].reshape(self._shapes[name])
            del words[: 2 + rank]

    def rearranged_inputs(self) -> set[int]:
        """Return the positions of the last call's results that only show an input's elements in another order."""
        found: set[int] = set()
        if not self.kernel.manifest.origin:
            return found
        for position, (address, strides, output) in enumerate(self.returned_places()):
            axes = zip(output.shape, strides, output.strides, strict=False)
            is_strided = any(length > 1 and stride != plain_stride for length, stride, plain_stride in axes)
            if is_strided and BASE <= address < BASE + self.input_bytes:
                found.add(position)
        return found

    def outputs(self) -> dict[str, Array]:
        """Return flat views of the outputs, which the next call overwrites."""
        return {name: self.views[name] for name in self._outputs}

    def saved_outputs(self) -> dict[str, Array]:
        """Return a copy of the outputs that no worker can see. It is good until the next such copy is made."""
        copies = {}
        for name, view in self.outputs().items():
            copies[name] = self._saved[name][: view.nbytes].view(view.dtype)
            self.arrays.copy(copies[name], view)
        return copies

    def check_guards(self) -> None:
        """Raise SubmissionError if a worker has written beside an array."""
        for name in self._writable:
            for guard, side in zip(self._guards(name), ("before the start", "past the end"), strict=True):
                if self._memory[guard] != self._canaries[name]:
                    raise SubmissionError(Status.VIOLATION, f"It wrote {side} of {name}.")

    def restore_guards(self) -> bool:
        """Restore the guards for further calls, and say whether any had been written."""
        any_written = False
        for name in self._writable:
            for guard in self._guards(name):
                if self._memory[guard] != self._canaries[name]:
                    self._memory[guard] = self._canaries[name]
                    any_written = True
        return any_written

    def note(self) -> tuple[int, str]:
        """Return the reason that a dying worker gave, and the input nearest to the address that it named."""
        reason, offset = NOTE.unpack_from(self._memory, self.input_bytes)
        reached = [name for name, start in self._offsets.items() if start - GUARD_BYTES <= offset < self.input_bytes]
        return reason, reached[-1] if reached else "an input"

    def _places(self) -> Array:
        """Return the words in which a worker says where its results lie."""
        return np.frombuffer(self._memory, np.int64, PLACES_WORDS, self.input_bytes + NOTE.size)

    def _lay_out(self, names: list[str], start: int) -> int:
        """Give these arrays their offsets from `start` on, each between guards. Return the next free page's offset."""
        end = start
        for name in names:
            stagger = len(self._offsets) * STAGGER_BYTES % 4096
            self._offsets[name] = _whole_pages(end) + GUARD_BYTES + stagger
            end = self._offsets[name] + self._room[name] + GUARD_BYTES
        return _whole_pages(end)

    def _canary(self, name: str) -> bytes:
        """Return what fills this array's guards. Each array has its own, so copying one guard over another shows."""
        arg = self._args[name]
        width = arg.bits // 8
        bits = CANARIES.get(arg.dtype, INTEGER_CANARY) + list(self._room).index(name)
        return bits.to_bytes(8, "little")[:width] * (GUARD_BYTES // width)

    def _guards(self, name: str) -> tuple[slice, slice]:
        start = self._offsets[name]
        end = start + self.views[name].nbytes
        return slice(start - GUARD_BYTES, start), slice(end, end + GUARD_BYTES)

    def _resize(self, sizes: Sizes) -> None:
        self._sizes = sizes
        for name in self._room:
            arg = self._args[name]
            self._shapes[name] = arg.dimensions(sizes)
            count = math.prod(self._shapes[name])
            self.views[name] = np.frombuffer(self._memory, numpy_dtype(arg.dtype), count, self._offsets[name])
            for guard in self._guards(name):
                self._memory[guard] = self._canaries[name]


def _padded(words: list[int], count: int) -> list[int]:
    return words + [0] * (count - len(words))


def _whole_pages(size: int) -> int:
    """Round a number of bytes up to whole pages."""
    return (size + mmap.PAGESIZE - 1) // mmap.PAGESIZE * mmap.PAGESIZE
