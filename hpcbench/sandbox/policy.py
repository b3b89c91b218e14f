"""What a confined program may see and use, and how each kind of isolation is told so."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from hpcbench.core.terms import Isolation

MIB = 2**20
GIB = 2**30
STACK_BYTES = 64 * MIB
# What every confined program can read.
SYSTEM = (
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/include",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/local/libexec",
    "/usr/local/include",
    "/bin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/dev/urandom",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
)
# The parts of /proc that are kept read-only for a program that gets /proc.
KERNEL_CONTROLS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/driver")
GPU_FILE = re.compile(r"(nvidia|renderD)\d+")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What one confined program may see and use."""

    folder: Path  # the only place to write, and the working folder
    cores: tuple[int, ...]
    memory_bytes: int  # of address space; if accelerated, of private writable memory
    readable: tuple[Path, ...] = ()  # besides the system's programs and libraries
    environment: Mapping[str, str] = field(default_factory=dict)
    may_fork: bool = False
    accelerated: bool = False  # it may make the calls that a GPU's driver needs, and see its own /proc
    networked: bool = False  # it may use the host's network, until it seals itself with native/seal.c
    profiler: bool = False  # it is trusted to connect to Unix sockets, and starts its target by Sandbox.profiled
    devices: tuple[Path, ...] = ()  # device files, and folders of them, that it may open
    file_bytes: int = 32 * MIB  # for each file, and for what it prints
    folder_bytes: int = 128 * MIB
    files: int = 1000
    threads: int = 1024


def command_line(
    isolation: Isolation, monitor: Path, policy: Policy, hidden: tuple[Path, ...], program: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the command that starts the monitor, and the monitor's own arguments, which native/monitor.c explains.

    A `hidden` folder stays unreadable even inside a readable one.
    """
    readable = (*_system(), *policy.readable)
    options = _monitor_options(policy)
    if isolation is not Isolation.NONE:
        options.append("-S")  # the seccomp filter
    if isolation is Isolation.LANDLOCK:
        options += landlock_rules(readable, hidden)
        options += [f"-w{path}" for path in (policy.folder, *_devices(policy))]
    wrapper = []
    if isolation is Isolation.BUBBLEWRAP:
        wrapper = _bubblewrap_command(policy, monitor, readable, hidden, program[0])
    return [*wrapper, str(monitor)], [*options, "--", *program]


def _monitor_options(policy: Policy) -> list[str]:
    """Return the options that are the same under every isolation."""
    options = [f"-m{policy.memory_bytes}", f"-f{policy.file_bytes}", f"-k{STACK_BYTES}"]
    options += [f"-c{core}" for core in policy.cores]
    if policy.may_fork:
        options.append("-F")
    if policy.accelerated:
        options.append("-A")
    if policy.networked:
        options.append("-N")
    if policy.profiler:
        options.append("-P")
    return options


def _bubblewrap_command(
    policy: Policy, monitor: Path, readable: tuple[Path, ...], hidden: tuple[Path, ...], program: str
) -> list[str]:
    """Return bwrap and its options. Their order matters, since a later mount covers an earlier one."""
    command = [shutil.which("bwrap") or "bwrap", "--unshare-ipc", "--cap-drop", "ALL"]
    if not policy.networked:
        command.append("--unshare-net")
    if policy.accelerated:
        # Its /proc has the host's process ids, which the judge needs. The user namespace closes the others' files.
        readable = tuple(path for path in readable if path.parts[1] != "proc")
        command += ["--unshare-user", "--bind", "/proc", "/proc"]
        for part in KERNEL_CONTROLS:
            command += ["--ro-bind-try", part, part]
    else:
        command += ["--symlink", os.path.realpath(program), "/proc/self/exe"]  # the loader's way to $ORIGIN
    command += bind_mounts((*readable, monitor), hidden)
    for device in _devices(policy):
        command += ["--dev-bind", device, device]
    # These cannot be opened on such a mount. Were one missing, CUDA would start a program to make it.
    for file in other_gpus(policy.devices):
        command += ["--ro-bind", str(file), str(file)]
    folder = str(policy.folder)
    command += ["--bind", folder, folder, "--chdir", folder]
    for mask in _masked(readable, hidden):
        command += ["--remount-ro", str(mask)]
    return [*command, "--remount-ro", "/"]


def _devices(policy: Policy) -> list[str]:
    return [os.devnull, *map(str, policy.devices)]


@lru_cache(maxsize=64)
def other_gpus(devices: tuple[Path, ...]) -> list[Path]:
    """Return the GPUs' device files that lie beside those among `devices`, and are not among them."""
    folders = {each.parent for each in devices if GPU_FILE.fullmatch(each.name)}
    neighbours = (file for folder in folders for file in folder.iterdir())
    return sorted(file for file in neighbours if GPU_FILE.fullmatch(file.name) and file not in devices)


@cache
def _system() -> tuple[Path, ...]:
    """Return SYSTEM as paths. Making and hashing these anew would cost more than the rest of a command line."""
    return tuple(map(Path, SYSTEM))


@lru_cache(maxsize=64)
def landlock_rules(readable: tuple[Path, ...], hidden: tuple[Path, ...]) -> list[str]:
    """Return the options that let a program read these paths, apart from the `hidden` folders inside them."""
    return [rule for path in readable for rule in _grant(path.resolve(), hidden)]


def _grant(path: Path, hidden: tuple[Path, ...]) -> Iterator[str]:
    """Yield the rules for one path. Landlock can only allow, so a folder with a hidden one goes entry by entry."""
    if not any(path in each.parents for each in hidden):
        yield f"-r{path}"  # it may read all that lies below
        return
    yield f"-l{path}"  # it may only list the folder
    for entry in path.iterdir():
        if entry not in hidden and not entry.is_symlink():
            yield from _grant(entry, hidden)


@lru_cache(maxsize=64)
def _masked(readable: tuple[Path, ...], hidden: tuple[Path, ...]) -> list[Path]:
    """Return each place where a hidden folder would show through a readable one."""
    places = []
    for path in readable:
        real = path.resolve()
        places += [path / folder.relative_to(real) for folder in hidden if real in folder.parents]
    return places


@lru_cache(maxsize=64)
def bind_mounts(readable: tuple[Path, ...], hidden: tuple[Path, ...]) -> list[str]:
    """Return bubblewrap's options that show these paths, and cover each `hidden` folder in them with an empty one.

    Outer folders come first, so that the rule for an inner one stands.
    """
    masked = _masked(readable, hidden)
    mounts = {path: ["--tmpfs", str(path)] for path in masked}
    for path in readable:
        nearest = next((outer for outer in path.parents if outer in readable or outer in masked), None)
        if nearest is None or nearest in masked:  # otherwise the mount of an outer folder shows it already
            option = "--dev-bind" if path.is_char_device() else "--ro-bind-try"
            mounts[path] = [option, str(path), str(path)]
    return [word for path in sorted(mounts) for word in mounts[path]]
