"""What a confined program may see and use, and how each kind of isolation is told so."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from hpcbench.core.terms import Isolation

MIB, GIB = 2**20, 2**30
STACK_BYTES = 64 * MIB
SYSTEM = (
    *(
        f"{prefix}/{part}"
        for prefix in ("/usr", "/usr/local")
        for part in ("bin", "lib", "lib64", "libexec", "include")
    ),
    *("/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf"),
    *("/etc/ld.so.conf.d", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
)
KERNEL_CONTROLS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/driver")
GPU_FILE = re.compile(r"(nvidia|renderD)\d+")


@dataclass(frozen=True, kw_only=True)
class Policy:
    folder: Path  # the only place to write, and the working folder
    cores: tuple[int, ...]
    memory_bytes: int  # of address space; if accelerated, of private writable memory
    readable: tuple[Path, ...] = ()  # besides the system's programs and libraries
    environment: Mapping[str, str] = field(default_factory=dict)
    may_fork: bool = False
    accelerated: bool = False  # it may make the calls that a GPU's driver needs, and see its own /proc
    networked: bool = False  # it may use the host's network, until it seals itself with seal.c
    profiler: bool = False  # it is trusted to connect to Unix sockets, and starts its target by Sandbox.profiled
    devices: tuple[Path, ...] = ()  # device files, and folders of them, that it may open
    file_bytes: int = 32 * MIB  # for each file, and for what it prints
    folder_bytes: int = 128 * MIB
    files: int = 1000
    threads: int = 1024


def command_line(
    isolation: Isolation, monitor: Path, policy: Policy, hidden: tuple[Path, ...], program: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The monitor's command and its arguments. A `hidden` folder stays unreadable inside a readable one."""
    readable = (*_system(), *policy.readable)
    devices = (os.devnull, *map(str, policy.devices))
    options = [f"-m{policy.memory_bytes}", f"-f{policy.file_bytes}", f"-k{STACK_BYTES}"]
    options += [f"-c{core}" for core in policy.cores]
    options += ["-F"] if policy.may_fork else []
    options += ["-A"] if policy.accelerated else []
    options += ["-N"] if policy.networked else []
    options += ["-P"] if policy.profiler else []
    options += ["-S"] if isolation is not Isolation.NONE else []
    if isolation is Isolation.LANDLOCK:
        options += [*landlock_rules(readable, hidden), *(f"-w{path}" for path in (policy.folder, *devices))]
    wrapper = []
    if isolation is Isolation.BUBBLEWRAP:
        wrapper = [shutil.which("bwrap") or "bwrap", "--unshare-ipc", "--cap-drop", "ALL"]
        wrapper += [] if policy.networked else ["--unshare-net"]
        if policy.accelerated:
            # Its /proc has the host's process ids, which the judge needs. The user namespace closes the others' files.
            readable = tuple(path for path in readable if path.parts[1] != "proc")
            wrapper += ["--unshare-user", "--bind", "/proc", "/proc"]
            wrapper += [word for part in KERNEL_CONTROLS for word in ("--ro-bind-try", part, part)]
        else:
            wrapper += ["--symlink", os.path.realpath(program[0]), "/proc/self/exe"]  # the loader's way to $ORIGIN
        wrapper += bind_mounts((*readable, monitor), hidden)
        wrapper += [word for device in devices for word in ("--dev-bind", device, device)]
        # These cannot be opened on such a mount. Were one missing, CUDA would start a program to make it.
        wrapper += [word for file in map(str, other_gpus(policy.devices)) for word in ("--ro-bind", file, file)]
        wrapper += ["--bind", str(policy.folder), str(policy.folder), "--chdir", str(policy.folder)]
        wrapper += [word for mask in _masked(readable, hidden) for word in ("--remount-ro", str(mask))]
        wrapper += ["--remount-ro", "/"]
    return [*wrapper, str(monitor)], [*options, "--", *program]


@lru_cache(maxsize=64)
def other_gpus(devices: tuple[Path, ...]) -> list[Path]:
    """The GPUs' device files that lie beside those among `devices`, and are not among them."""
    folders = {each.parent for each in devices if GPU_FILE.fullmatch(each.name)}
    neighbours = (file for folder in folders for file in folder.iterdir())
    return sorted(file for file in neighbours if GPU_FILE.fullmatch(file.name) and file not in devices)


@cache
def _system() -> tuple[Path, ...]:
    """Making and hashing these anew would cost each start more than the rest of its command line."""
    return tuple(map(Path, SYSTEM))


@lru_cache(maxsize=64)
def landlock_rules(readable: tuple[Path, ...], hidden: tuple[Path, ...]) -> list[str]:
    return [rule for path in readable for rule in _grant(path.resolve(), hidden)]


def _grant(path: Path, hidden: tuple[Path, ...]) -> Iterator[str]:
    """Landlock can only allow, so a folder that holds a hidden one is allowed entry by entry."""
    if not any(path in each.parents for each in hidden):
        yield f"-r{path}"
        return
    yield f"-l{path}"
    for entry in path.iterdir():
        if entry not in hidden and not entry.is_symlink():
            yield from _grant(entry, hidden)


@lru_cache(maxsize=64)
def _masked(readable: tuple[Path, ...], hidden: tuple[Path, ...]) -> list[Path]:
    """Each place where a hidden folder would show through a readable one."""
    roots = [(path, path.resolve()) for path in readable]
    return [path / each.relative_to(real) for path, real in roots for each in hidden if real in each.parents]


@lru_cache(maxsize=64)
def bind_mounts(readable: tuple[Path, ...], hidden: tuple[Path, ...]) -> list[str]:
    """Outer folders first, so that the rule for an inner one stands."""
    masked = _masked(readable, hidden)
    mounts = {path: ["--tmpfs", str(path)] for path in masked}
    for path in readable:
        nearest = next((outer for outer in path.parents if outer in readable or outer in masked), None)
        if nearest is None or nearest in masked:
            mounts[path] = ["--dev-bind" if path.is_char_device() else "--ro-bind-try", str(path), str(path)]
    return [word for path in sorted(mounts) for word in mounts[path]]
