"""The judge's own programs, and the software outside the system's folders that a sandbox is shown."""

import os
import shutil
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from hpcbench.core.paths import PACKAGE
from hpcbench.judge.host.arrays import load_routines
from hpcbench.judge.host.guests import Guests
from hpcbench.judge.host.packages import package_entries
from hpcbench.sandbox.sandbox import Sandbox, compile_trusted

NATIVE = Path(__file__).with_name("native")
AS_LIBRARY = ("-fPIC", "-shared", "-ldl")
SEARCH_PATHS = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


class Toolkit:
    """Built in `scratch` when a judge starts. No sandbox can read the `private` folders."""

    def __init__(self, scratch: Path, private: Iterable[Path]) -> None:
        self._private = {path.resolve() for path in (*private, PACKAGE, Path.home())}
        self.folder = scratch / "tools"
        self.folder.mkdir()
        self._lock = threading.Lock()
        self._packages: dict[tuple[str, ...], tuple[Path, ...]] = {}
        installed = (*site.getsitepackages([sys.prefix, sys.base_prefix]), site.getusersitepackages())
        hidden = (*self._private, *map(Path, installed))
        with ThreadPoolExecutor() as pool:
            flags = ("-O3", "-march=native", "-fPIC", "-shared")
            routines = pool.submit(compile_trusted, scratch / "arrays.so", NATIVE / "arrays.c", *flags)
            self.sandbox = Sandbox(scratch, hidden)
            self.worker = self.compiled("worker", NATIVE / "worker.c", "-rdynamic", "-ldl")
            self.routines = load_routines(routines.result())
        searched = {name: self._searched(name) for name in SEARCH_PATHS}
        self.environment = {name: os.pathsep.join(map(str, paths)) for name, paths in searched.items() if paths}
        self.readable = (self.folder, *(path for paths in searched.values() for path in paths))
        self.guests = Guests(self)

    def compiled(self, name: str, *arguments: str | Path) -> Path:
        """A file in `folder`, which gcc builds from these arguments on first use."""
        with self._lock:
            return path if (path := self.folder / name).exists() else compile_trusted(path, *arguments)

    def copied(self, script: Path, name: str = "") -> Path:
        """A copy in `folder`, since no sandbox can read hpcbench's own files."""
        with self._lock:
            return path if (path := self.folder / (name or script.name)).exists() else Path(shutil.copy(script, path))

    def interpreter(self, packages: tuple[str, ...]) -> tuple[list[str], Path, tuple[Path, ...]]:
        """A Python that sees no installed package, a folder with just these for its path, and what it must read."""
        interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        links = self.folder / "+".join(("packages", *packages))
        with self._lock:
            if packages not in self._packages:
                entries: dict[str, Path] = {}
                for package in packages:
                    for entry in package_entries(package):
                        entries.setdefault(entry.name, entry)  # what this Python imports comes before other copies
                shutil.rmtree(links, ignore_errors=True)
                links.mkdir()
                for name, entry in entries.items():
                    (links / name).symlink_to(entry.resolve())
                standard = Path(sysconfig.get_path("stdlib")).resolve()
                own = [] if interpreter.parent.parent == Path("/usr") else [standard.parent]
                self._packages[packages] = (interpreter, standard, *own, *map(Path.resolve, entries.values()))
        return [str(interpreter), "-I", "-S", "-B", "-u", "-Xutf8"], links, self._packages[packages]

    def _searched(self, variable: str) -> list[Path]:
        paths = (Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep))
        return [path for path in paths if path.is_absolute() and path.is_dir() and path.resolve() not in self._private]


@cache
def installation(program: Path) -> tuple[Path, ...]:
    """The folders of a program that lies outside /usr, as a module's or conda's compiler does."""
    prefixes = {each.parent.parent for each in (program, program.resolve())} - {Path("/"), Path("/usr")}
    parts = ("bin", "lib", "lib64", "libexec", "include", "*-linux-gnu")
    return tuple(path for prefix in sorted(prefixes) for part in parts for path in prefix.glob(part))
