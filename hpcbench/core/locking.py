"""A lock between logins and nodes. It rests on hard links, since a cluster's file system may lack flock.

The holder writes a claim file that names it, and links that to the lock's path. The file's modification time is the
end of its lease, which it keeps moving. Both are as flufl.lock has them, which the frozen code of a 1.0.0 run uses.
That library lets every waiter remove a stale lock, so a late one removes its successor. Here a waiter must first hold
a second lock, and find the first still unchanged.
"""

import contextlib
import errno
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, shown

LEASE_S = 60  # how long a dead holder on another machine blocks others
CLOCK_SKEW_S = 600  # twice what munge allows between a cluster's nodes
PATIENCE_S = 600
PAUSE_S = (0.02, 1.0)  # from, and up to


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock for the length of the block. Raises UserError if another holds it for `PATIENCE_S`."""
    with contextlib.closing(_Lock(path)) as lock:
        deadline = time.monotonic() + PATIENCE_S
        pause, longest = PAUSE_S
        while not lock.take():
            if time.monotonic() > deadline:
                raise UserError(
                    f"another hpcbench ({lock.holder()}) has held {shown(path)} for {PATIENCE_S} s."
                    " Wait for it or end it, then try again."
                )
            time.sleep(pause)
            pause = min(1.5 * pause, longest)
        released = threading.Event()

        def keep() -> None:
            while not released.wait(LEASE_S / 4):
                with contextlib.suppress(OSError):  # the next try may still be in time
                    lock.renew()

        keeper = threading.Thread(target=keep, daemon=True)
        keeper.start()
        try:
            yield
        finally:
            released.set()
            keeper.join()


@dataclass(frozen=True)
class _Lease:
    """A lock file as it was seen at one moment."""

    claim: bytes  # PATH|HOST|PID|SCOPE.START.RANDOM, unless the file is damaged
    inode: int
    ends: float

    @property
    def holder(self) -> list[str]:
        """Return the claim's host, process id and mark."""
        return self.claim.decode(errors="replace").rsplit("|", 3)[1:]

    def holder_lives(self) -> bool | None:
        """Say whether the holder lives, or return None if it is not a process that this one can see."""
        match self.holder:
            case [_, pid, mark] if pid.isdecimal() and mark.startswith(f"{_scope()}."):
                return mark.split(".")[1] == _start_of(int(pid))
        return None


class _Lock:
    """One process's attempts at a lock. Closing it releases the lock, if it was taken."""

    def __init__(self, path: Path) -> None:
        mark = f"{_scope()}.{_start_of(os.getpid())}.{uuid.uuid4().hex[:12]}"
        self._path = path
        self._claim = path.with_name(f"{path.name}|{socket.gethostname()}|{os.getpid()}|{mark}")
        self._seen: _Lease | None = None
        self._seen_since = 0.0

    def take(self) -> bool:
        """Try once, without waiting."""
        lease = self._read()
        if lease and self._is_stale(lease):
            self._remove(lease)
        if not self._claim.exists():
            publish(self._claim, str(self._claim))
        self.renew()
        with contextlib.suppress(FileExistsError):
            os.link(self._claim, self._path)
        return self._is_mine()  # NFS can report failure for a link that it did make

    def renew(self) -> None:
        """Extend the lease. This goes through the claim's own name, which cannot reach a successor's lock."""
        ends = time.time() + LEASE_S
        os.utime(self._claim, (ends, ends))

    def close(self) -> None:
        if self._is_mine():
            self._path.unlink(missing_ok=True)
        self._claim.unlink(missing_ok=True)

    def holder(self) -> str:
        lease = self._read()
        match lease.holder if lease else []:
            case [host, pid, _]:
                return f"process {pid} on {host}"
        return "which left no name"

    @cached_property
    def _guard(self) -> "_Lock":
        """Return the lock on the right to remove a stale lock. If its holder dies, it is removed in the same way."""
        return _Lock(self._path.with_name(f"{self._path.name}.break"))

    def _remove(self, stale: _Lease) -> None:
        with contextlib.closing(self._guard) as guard:
            if guard.take() and self._read() == stale:
                self._path.unlink(missing_ok=True)
                if len(stale.holder) == 3 and not set("/\0") & set("".join(stale.holder)):
                    with contextlib.suppress(OSError):  # its claim is only litter
                        self._path.with_name("|".join([self._path.name, *stale.holder])).unlink()

    def _is_stale(self, lease: _Lease) -> bool:
        """Say whether the holder is gone. A lease must stand still by our own clock, since the holder's may differ."""
        lives = lease.holder_lives()
        if lives is not None:
            return not lives
        if lease != self._seen:
            self._seen = lease
            self._seen_since = time.monotonic()
        return time.monotonic() - self._seen_since > LEASE_S or time.time() > lease.ends + CLOCK_SKEW_S

    def _is_mine(self) -> bool:
        lease = self._read()
        return lease is not None and lease.claim == bytes(self._claim)

    def _read(self) -> _Lease | None:
        try:
            with self._path.open("rb") as file:  # opening makes NFS refresh the attributes
                status = os.fstat(file.fileno())
                return _Lease(file.read(8192), status.st_ino, status.st_mtime)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE):
                return None
            raise


def _scope() -> str:
    """Name the processes that this one can see: its user's, in its namespace, since its machine was started."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:13]
    return f"{boot}-{Path('/proc/self/ns/pid').stat().st_ino}-{os.getuid()}"


def _start_of(pid: int) -> str | None:
    """Return when a living process began, in the kernel's ticks. That tells it from a later one with its id."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == b"Z" else fields[18].decode()
