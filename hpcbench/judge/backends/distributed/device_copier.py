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
    TO_GPU = b"i"  # the whole arena, with its poison and guards
    FROM_GPU = b"o"  # its writable part


@dataclass(frozen=True)
class DeviceCopier:
    gpu: Gpu
    fd: int  # of the GPU's memory
    size: int
    channel: socket.socket
    output: IO[bytes]


@contextmanager
def start_copier(gpu: Gpu, arena: HostArena) -> Iterator[DeviceCopier]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    fds = (theirs.fileno(), arena.fds[1])
    numbers = map(str, (*fds, arena.input_bytes, arena.total_bytes))
    command = [sys.executable, "-m", __name__, gpu.vendor, gpu.library, *numbers]
    variables = gpu.narrowed(os.environ)
    with (
        ours,
        theirs,
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, env=variables, pass_fds=fds, stdout=output, stderr=output) as process,
    ):
        theirs.close()
        ours.settimeout(LIMIT_S)
        given: list[int] = []
        try:
            with suppress(OSError):
                size, given, _, _ = socket.recv_fds(ours, 32, 1)
            if not given:
                raise _failure(gpu, output)
            yield DeviceCopier(gpu, given[0], int(size), ours, output)
        finally:
            process.kill()
            for fd in given:
                os.close(fd)


def copy_all(porters: Sequence[DeviceCopier], direction: Direction) -> None:
    """On all the GPUs at once."""
    try:
        for porter in porters:
            porter.channel.send(direction, socket.MSG_NOSIGNAL)
        for porter in porters:
            if not porter.channel.recv(1):
                raise ConnectionError
    except OSError:
        raise _failure(porter.gpu, porter.output) from None


def _failure(gpu: Gpu, output: IO[bytes]) -> JudgeError:
    output.seek(0)
    last = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    return JudgeError(f"The arguments could not be kept on the GPU at {gpu.bus_id}: {last or 'it gave no reason'}")


def _serve(vendor: str, library: str, *numbers: str) -> None:
    channel_fd, arena_fd, input_bytes, total_bytes = map(int, numbers)
    channel, arena = socket.socket(fileno=channel_fd), mmap.mmap(arena_fd, total_bytes)
    host = ctypes.addressof(ctypes.c_char.from_buffer(arena))
    driver = load_driver(vendor, library)
    driver.open()
    memory = driver.allocate(total_bytes)
    socket.send_fds(channel, [str(memory.size).encode()], [memory.fd])
    copies = {
        Direction.TO_GPU: (memory.address, host, total_bytes),
        Direction.FROM_GPU: (host + input_bytes, memory.address + input_bytes, total_bytes - input_bytes),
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
