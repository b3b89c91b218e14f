"""Bindings to a GPU's driver: all that differs between vendors once a GPU is open.

CUDA's driver API and HIP have the same calls and structures. This file is copied into workers' sandboxes, so it may
import no other part of hpcbench.
"""

import ctypes
import fcntl
import mmap
import os
import re
import struct
import tempfile
import time
import uuid
from contextlib import ExitStack, suppress
from ctypes import byref, c_float, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

AMD = "amd"
NVIDIA = "nvidia"
HOST = "host"  # main memory and the CPU in a GPU's place
HOST_PATIENCE_S = 10
GRANULE_BYTES = 2**21  # shareable memory comes in multiples of it
CANARY = 0xA5  # each byte of a guard
GUARD_WORD = CANARY * 0x01010101

# The drivers' own constants, with CUDA's names for them.
NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
NOT_READY = 600  # CUDA_ERROR_NOT_READY
EQUAL = 1  # CU_STREAM_WAIT_VALUE_EQ
NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING
PINNED = 1  # CU_MEM_ALLOCATION_TYPE_PINNED
ON_DEVICE = 1  # CU_MEM_LOCATION_TYPE_DEVICE
AS_DESCRIPTOR = 1  # CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
READ_AND_WRITE = 3  # CU_MEM_ACCESS_FLAGS_PROT_READWRITE
COMPUTE_MAJOR = 75  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
COMPUTE_MINOR = 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR

DESCRIPTOR_BY_VALUE_FROM = 70100000  # before ROCm 7.1, HIP takes a pointer to the descriptor
# CUDA keeps the first edition of these under the plain name, and the current one under <name>_v2.
SECOND_EDITIONS = (
    *("DeviceTotalMem", "DeviceGetUuid", "MemGetInfo", "MemcpyDtoDAsync"),
    *("StreamWaitValue32", "StreamWriteValue32"),
)


class DriverError(RuntimeError):
    """A call to the driver failed with the error number `code`."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class DeviceMemory:
    """Device memory that any process with the descriptor can map, and no other."""

    address: int
    size: int
    fd: int


class Driver:
    """A vendor's driver. It works on the first GPU that the process can see, and on its default stream."""

    torch_device = "cuda"  # under ROCm too

    def __init__(self, vendor: str, library: str) -> None:
        self.is_amd = vendor == AMD
        # A ROCm build of torch brings its own runtime, and two in one process would not know each other's memory.
        loaded = re.search(r"/.*/libamdhip64\.so.*", Path("/proc/self/maps").read_text())
        self._library = ctypes.CDLL(loaded[0] if self.is_amd and loaded else library, ctypes.RTLD_GLOBAL)
        self._functions: dict[str, Any] = {}
        self.call("Init", 0)

    @property
    def synchronizing_call(self) -> str:
        return "DeviceSynchronize" if self.is_amd else "CtxSynchronize"

    def function(self, name: str) -> Any:
        """Return the vendor's function of this name, which is given without its prefix."""
        if name not in self._functions:
            edition = "_v2" if name in SECOND_EDITIONS else ""
            self._functions[name] = getattr(self._library, f"hip{name}" if self.is_amd else f"cu{name}{edition}")
        return self._functions[name]

    def call(self, name: str, *arguments: Any) -> None:
        """Call the vendor's function of this name, and raise DriverError if it fails."""
        function = self.function(name)
        if code := function(*arguments):
            text = ctypes.c_char_p()
            getattr(self._library, "hipDrvGetErrorString" if self.is_amd else "cuGetErrorString")(code, byref(text))
            raise DriverError(f"{function.__name__}: {(text.value or b'error').decode()} ({code})", code)

    def count(self) -> int:
        return self._integer("GetDeviceCount" if self.is_amd else "DeviceGetCount")

    def describe(self, index: int) -> dict[str, Any]:
        """Return the fields of the Gpu with this number."""
        identity = self._text("DeviceGetUuid", index)[:16]
        memory = c_size_t()
        self.call("DeviceTotalMem", byref(memory), index)
        if self.is_amd:
            architecture = re.findall(rb"gfx[0-9a-f]+", self._text("GetDevicePropertiesR0600", index))[-1].decode()
        else:
            major = self._integer("DeviceGetAttribute", COMPUTE_MAJOR, index)
            minor = self._integer("DeviceGetAttribute", COMPUTE_MINOR, index)
            architecture = f"sm_{major}{minor}"
        return {
            "name": self._text("DeviceGetName", 256, index).partition(b"\0")[0].decode(),
            "selector": "GPU-" + (identity.decode() if self.is_amd else str(uuid.UUID(bytes=identity))),
            "bus_id": self.bus_id(index),
            "architecture": architecture,
            "memory_bytes": memory.value,
        }

    def bus_id(self, index: int = 0) -> str:
        return self._text("DeviceGetPCIBusId", 64, index).partition(b"\0")[0].decode().lower()

    def open(self) -> None:
        """Make the context that torch, Triton and the vendor's runtime will all use."""
        if self.is_amd:
            self.call("SetDevice", 0)
        else:
            context = c_void_p()
            self.call("DevicePrimaryCtxRetain", byref(context), 0)
            self.call("CtxSetCurrent", context)
        self.synchronize()

    def free_bytes(self) -> int:
        """Return how much of the GPU's memory no process holds."""
        free = c_size_t()
        total = c_size_t()
        self.call("MemGetInfo", byref(free), byref(total))
        return free.value

    def allocate(self, size: int) -> DeviceMemory:
        """Return at least this much memory, which another process can map."""
        size += -size % GRANULE_BYTES
        handle = c_uint64()
        properties = struct.pack("4i16x", PINNED, AS_DESCRIPTOR, ON_DEVICE, 0)
        self.call("MemCreate", byref(handle), c_size_t(size), properties, c_uint64())
        return self._map(handle, size, self.export(handle.value))

    def export(self, handle: int) -> int:
        """Return a new descriptor for an allocation."""
        fd = c_int()
        self.call("MemExportToShareableHandle", byref(fd), c_uint64(handle), AS_DESCRIPTOR, c_uint64())
        os.set_inheritable(fd.value, False)
        return fd.value

    def attach(self, fd: int, size: int) -> DeviceMemory:
        """Map the memory that another process has exported as `fd`."""
        by_pointer = self.is_amd and self._integer("RuntimeGetVersion") < DESCRIPTOR_BY_VALUE_FROM
        given = byref(c_int(fd)) if by_pointer else c_void_p(fd)
        handle = c_uint64()
        self.call("MemImportFromShareableHandle", byref(handle), given, AS_DESCRIPTOR)
        return self._map(handle, size, fd)

    def release(self, memory: DeviceMemory) -> None:
        """Wait for the GPU, then unmap the memory and close its descriptor."""
        self.synchronize()
        self.call("MemUnmap", c_void_p(memory.address), c_size_t(memory.size))
        self.call("MemAddressFree", c_void_p(memory.address), c_size_t(memory.size))
        os.close(memory.fd)

    def tensor(self, address: int, size: int) -> Any:
        """Return these bytes as a torch tensor with a storage of its own.

        Triton on ROCm compiles slower code for a view of a large storage.
        """
        import torch

        interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=self.torch_device)

    def synchronize(self) -> None:
        """Wait for every stream of this process."""
        self.call(self.synchronizing_call)
        if self.is_amd:
            self.call("GetLastError")  # a launch that asks for too much LDS fails with no other sign

    def copy(self, target: int, source: int, size: int) -> None:
        """Queue a copy of `size` bytes."""
        self.call("MemcpyDtoDAsync", c_void_p(target), c_void_p(source), c_size_t(size), None)

    def fill(self, address: int, size: int) -> None:
        """Queue the zeroing of `size` bytes."""
        self.call("MemsetD32Async", c_void_p(address), c_uint32(0), c_size_t(size // 4), None)

    def allocate_private(self, size: int) -> DeviceMemory:
        """Return memory that this process does not share."""
        return self.allocate(size)

    def new_event(self) -> int:
        event = c_void_p()
        self.call("EventCreateWithFlags" if self.is_amd else "EventCreate", byref(event), 0)
        return event.value or 0

    def record(self, event: int) -> None:
        self.call("EventRecord", c_void_p(event), None)

    def has_happened(self, event: int) -> bool:
        """Say whether the stream has passed the event. An error counts too, and the next call that waits raises it."""
        return bool(self.function("EventQuery")(c_void_p(event)) != NOT_READY)

    def elapsed_ns(self, first: int, second: int) -> int:
        milliseconds = c_float()
        self.call("EventElapsedTime", byref(milliseconds), c_void_p(first), c_void_p(second))
        return round(milliseconds.value * 1e6)

    def write_word(self, address: int, word: int, stream: int = 0) -> None:
        """Queue the write of a 32-bit word."""
        self.call("StreamWriteValue32", c_void_p(stream), c_void_p(address), c_uint32(word), 0)

    def await_word(self, address: int, word: int, stream: int = 0) -> None:
        """Hold up one stream until the address holds this word.

        Other processes have the GPU meanwhile: CUDA yields it, and HIP spins in one wave.
        """
        mask = c_uint32(0xFFFFFFFF)  # HIP takes this too, and CUDA ignores it
        self.call("StreamWaitValue32", c_void_p(stream), c_void_p(address), c_uint32(word), EQUAL, mask)

    def new_stream(self) -> int:
        stream = c_void_p()
        self.call("StreamCreate", byref(stream), NON_BLOCKING)
        return stream.value or 0

    def synchronize_stream(self, stream: int) -> None:
        self.call("StreamSynchronize", c_void_p(stream))

    def _map(self, handle: c_uint64, size: int, fd: int) -> DeviceMemory:
        """Give an allocation an address in this process, and release its handle."""
        address = c_void_p()
        length = c_size_t(size)
        access = struct.pack("3i", ON_DEVICE, 0, READ_AND_WRITE)
        try:
            with ExitStack() as undo:
                self.call("MemAddressReserve", byref(address), length, c_size_t(GRANULE_BYTES), None, c_uint64())
                undo.callback(self.call, "MemAddressFree", address, length)
                self.call("MemMap", address, length, c_size_t(), handle, c_uint64())
                undo.callback(self.call, "MemUnmap", address, length)
                self.call("MemSetAccess", address, length, access, c_size_t(1))
                undo.pop_all()
        finally:
            self.call("MemRelease", handle)  # a mapping keeps it
        return DeviceMemory(address.value or 0, size, fd)

    def _integer(self, name: str, *arguments: int) -> int:
        """Call a function that writes an int to its first argument, and return that."""
        value = c_int()
        self.call(name, byref(value), *arguments)
        return value.value

    def _text(self, name: str, *arguments: int) -> bytes:
        """Call a function that fills a buffer at its first argument, and return the whole buffer."""
        buffer = ctypes.create_string_buffer(8192)
        self.call(name, buffer, *arguments)
        return buffer.raw


class HostDriver(Driver):
    """Main memory in the place of a GPU's, for checking a source where there is none."""

    torch_device = "cpu"

    def __init__(self) -> None:
        self._maps: dict[int, mmap.mmap] = {}
        self._events: list[int] = []

    def bus_id(self, index: int = 0) -> str:
        return ""

    def open(self) -> None:
        pass

    def free_bytes(self) -> int:
        """Return 0, since main memory is not watched for leaks."""
        return 0

    def allocate(self, size: int) -> DeviceMemory:
        fd = os.memfd_create("arena", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(fd, size)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
        return self.attach(fd, size)

    def attach(self, fd: int, size: int) -> DeviceMemory:
        mapped = mmap.mmap(fd, size)
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapped))
        self._maps[address] = mapped
        return DeviceMemory(address, size, fd)

    def release(self, memory: DeviceMemory) -> None:
        with suppress(KeyError):
            self._maps.pop(memory.address).close()
        os.close(memory.fd)

    def tensor(self, address: int, size: int) -> Any:
        import torch

        return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)

    def synchronize(self) -> None:
        pass

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def fill(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def allocate_private(self, size: int) -> DeviceMemory:
        """Map a temporary file, since a worker may not call memfd_create."""
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            return self.attach(os.dup(file.fileno()), size)

    def new_event(self) -> int:
        self._events.append(0)
        return len(self._events) - 1

    def record(self, event: int) -> None:
        self._events[event] = time.perf_counter_ns()

    def has_happened(self, event: int) -> bool:
        return True

    def elapsed_ns(self, first: int, second: int) -> int:
        return self._events[second] - self._events[first]

    def write_word(self, address: int, word: int, stream: int = 0) -> None:
        c_uint32.from_address(address).value = word

    def await_word(self, address: int, word: int, stream: int = 0) -> None:
        """Wait on the host itself. No other stream could release it, so it gives up in the end."""
        deadline = time.monotonic() + HOST_PATIENCE_S
        while c_uint32.from_address(address).value != word and time.monotonic() < deadline:
            os.sched_yield()

    def new_stream(self) -> int:
        return 0


def load_driver(vendor: str, library: str) -> Driver:
    return HostDriver() if vendor == HOST else Driver(vendor, library)
