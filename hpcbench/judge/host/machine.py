"""Facts about this machine, and the programs on its PATH."""

import os
import platform
import re
import shutil
from functools import cache
from pathlib import Path

COMPILER_CACHES = ("ccache", "sccache")


def detect_platform() -> str:
    """Return the processor's model as a name, such as `amd-epyc-7763`."""
    model = re.search(r"^model name\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    if model is None:
        return platform.machine()
    without_filler = re.sub(r"\((r|tm)\)|@.*|\b(cpu|processor|\d+-core)\b", " ", model[1].lower())
    words = re.findall(r"[a-z0-9]+", without_filler)
    return "-".join(words)[:80] or platform.machine()


def physical_memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def find_program(name: str) -> Path | None:
    """Return the program on PATH. A compiler cache is passed over, since its files lie outside the sandbox."""
    return _search(name, os.environ.get("PATH", os.defpath))


def find_programs(*names: str) -> tuple[Path, ...]:
    """Return those of these programs that are on PATH."""
    found = (find_program(name) for name in names)
    return tuple(path for path in found if path is not None)


@cache
def _search(name: str, search_path: str) -> Path | None:
    for folder in search_path.split(os.pathsep):
        found = shutil.which(name, path=folder)
        if found and Path(found).resolve().name not in COMPILER_CACHES:
            return Path(found).absolute()
    return None
