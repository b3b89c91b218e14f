"""A trusted process that keeps a copy of one rank's arena on its GPU, so that no rank copies and no copy is timed."""

import ctypes
import mmap
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from typing import IO

from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.errors import JudgeError
from hpcbench.judge.host.gpu_driver import load_driver
from hpcbench.judge.host.gpus import HOST, Gpu

LIMIT_S = 120
EITHER_WAY = 4  # hipMemcpyDefault. CUDA's call has no such argument, and ignores it.


class Direction(bytes, Enum):
    """A request to the copier, which sends it back when the copy is done."""

    TO_GPU = b"i"  # the whole arena, with its poison and guards
    FROM_GPU = b"o"  # its writable part


@dataclass(frozen=True)
class DeviceCopier:
    """The judge's handle on one such process."""

    gpu: Gpu
    fd: int  # of the GPU's memory, which the rank maps
    size: int  # of that memory, in bytes
    channel: socket.socket
    output: IO[bytes]  # what the process has printed


@contextmanager
def start_copier(gpu: Gpu, arena: HostArena) -> Iterator[DeviceCopier]:
    """Start the process, and wait until it has allocated the GPU's memory. Leaving this ends it."""
    judge_end, copier_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    fds = (copier_end.fileno(), arena.fds[1])
    numbers = (*fds, arena.input_bytes, arena.total_bytes)
    command = [sys.executable, "-m", __name__, gpu.vendor, gpu.library, *map(str, numbers)]
    variables = gpu.narrowed(os.environ)
    with (
        judge_end,
        copier_end,
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, env=variables, pass_fds=fds, stdout=output, stderr=output) as process,
    ):
        copier_end.close()
        judge_end.settimeout(LIMIT_S)
        memory_fds: list[int] = []
        try:
            with suppress(OSError):
                size, memory_fds, _, _ = socket.recv_fds(judge_end, 32, 1)
            if not memory_fds:
                raise _failure(gpu, output)
            yield DeviceCopier(gpu, memory_fds[0], int(size), judge_end, output)
        finally:
            process.kill()
            for fd in memory_fds:
                os.close(fd)


def copy_all(copiers: Sequence[DeviceCopier], direction: Direction) -> None:
    """Copy on all these GPUs at once, and return when all are done."""
    try:
        for copier in copiers:
            copier.channel.send(direction, socket.MSG_NOSIGNAL)
        for copier in copiers:
            if not copier.channel.recv(1):
                raise ConnectionError
    except OSError:
        raise _failure(copier.gpu, copier.output) from None


def _failure(gpu: Gpu, output: IO[bytes]) -> JudgeError:
    output.seek(0)
    last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    reason = last_line or "it gave no reason"
    return JudgeError(f"The arguments could not be kept on the GPU at {gpu.bus_id}: {reason}")


def _serve(vendor: str, library: str, *numbers: str) -> None:
    """Be the copier: allocate the GPU's memory, send it to the judge, and copy whenever the judge asks."""
    channel_fd, arena_fd, input_bytes, total_bytes = map(int, numbers)
    channel = socket.socket(fileno=channel_fd)
    arena = mmap.mmap(arena_fd, total_bytes)
    host_address = ctypes.addressof(ctypes.c_char.from_buffer(arena))
    driver = load_driver(vendor, library)
    driver.open()
    memory = driver.allocate(total_bytes)
    socket.send_fds(channel, [str(memory.size).encode()], [memory.fd])
    copies = {  # the target, the source and the size
        Direction.TO_GPU: (memory.address, host_address, total_bytes),
        Direction.FROM_GPU: (host_address + input_bytes, memory.address + input_bytes, total_bytes - input_bytes),
    }
    while direction := channel.recv(1):
        target, source, size = copies[Direction(direction)]
        if vendor == HOST:
            driver.copy(target, source, size)
        else:
            driver.call("Memcpy", ctypes.c_void_p(target), ctypes.c_void_p(source), ctypes.c_size_t(size), EITHER_WAY)
        driver.synchronize()
        channel.send(direction)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
