"""The blocks of device memory that torch's allocator holds in a worker. segments.c is the other end."""

import ctypes
import importlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcbench.judge.host.gpu_driver import AMD, Driver

DRIVER_CALLS = ("MemCreate", "MemRelease", "MemAddressReserve", "MemAddressFree", "MemMap", "MemUnmap", "MemSetAccess")


@dataclass(frozen=True)
class Segment:
    """One allocation of torch's, which may hold many tensors."""

    number: int  # no two of a worker's have the same, though they may have the same address
    handle: int
    address: int
    size: int


class Segments:
    """The library built from segments.c. Making one imports torch, which must not have been imported before."""

    def __init__(self, library: str, vendor: str) -> None:
        self._library = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        # The table has the runtime's malloc and free, then DRIVER_CALLS, and then the call that synchronizes.
        table_type = ctypes.c_void_p * (2 + len(DRIVER_CALLS) + 1)
        self._calls = table_type.in_dll(self._library, "hpcbench_calls")
        importlib.import_module("torch")
        prefix, name = ("hip", "libamdhip64") if vendor == AMD else ("cuda", "libcudart")
        if loaded := re.search(rf"/.*/{name}[^/\n]*\.so.*", Path("/proc/self/maps").read_text()):
            runtime = ctypes.CDLL(loaded[0])
            self._calls[:2] = [_address(getattr(runtime, prefix + call)) for call in ("Malloc", "Free")]

    def share(self, driver: Driver) -> None:
        """Make all that torch allocates from here on mappable by the judge."""
        self._calls[2:] = [_address(driver.function(call)) for call in (*DRIVER_CALLS, driver.synchronizing_call)]

    def find(self, address: int) -> Segment | None:
        """Return the segment that holds this address, or None if torch's allocator did not make it."""
        found = (ctypes.c_uint64 * 4)()
        return Segment(*found) if self._library.hpcbench_find(ctypes.c_void_p(address), found) else None


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value
