"""The judge's own programs, and the software outside the system's folders that a sandbox is shown."""

import os
import shutil
import site
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from hpcbench.core.paths import PACKAGE
from hpcbench.judge.host.arrays import load_routines
from hpcbench.judge.host.guests import Guests
from hpcbench.judge.host.interpreters import Interpreter, Interpreters
from hpcbench.sandbox.sandbox import Sandbox, compile_trusted

NATIVE = Path(__file__).with_name("native")
AS_LIBRARY = ("-fPIC", "-shared", "-ldl")
SEARCH_PATHS = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


class Toolkit:
    """The sandbox, and what the judge puts into it. It is built in `scratch` when a judge starts.

    No sandbox can read the `private` folders, hpcbench's own files, the user's home, or a package that it is not given.
    """

    def __init__(self, scratch: Path, private: Iterable[Path]) -> None:
        self._private = {path.resolve() for path in (*private, PACKAGE, Path.home())}
        self.folder = scratch / "tools"  # every sandbox can read it
        self.folder.mkdir()
        self._lock = threading.Lock()
        self._interpreters = Interpreters(self.folder)
        site_packages = (*site.getsitepackages([sys.prefix, sys.base_prefix]), site.getusersitepackages())
        hidden = (*self._private, *map(Path, site_packages))
        with ThreadPoolExecutor() as pool:  # arrays.c compiles meanwhile
            flags = ("-O3", "-march=native", "-fPIC", "-shared")
            routines = pool.submit(compile_trusted, scratch / "arrays.so", NATIVE / "arrays.c", *flags)
            self.sandbox = Sandbox(scratch, hidden)
            self.worker = self.compiled("worker", NATIVE / "worker.c", "-rdynamic", "-ldl")
            self.routines = load_routines(routines.result())
        # Every sandbox gets these two, so that the libraries and headers of a site's modules are found.
        self.environment: dict[str, str] = {}
        self.readable: tuple[Path, ...] = (self.folder,)
        for variable in SEARCH_PATHS:
            folders = self._public_folders(variable)
            if folders:
                self.environment[variable] = os.pathsep.join(map(str, folders))
                self.readable += folders
        self.guests = Guests(self.sandbox, self._interpreters, self.folder / "guest", self.environment, self.readable)

    def compiled(self, name: str, *arguments: str | Path) -> Path:
        """Return a file in `folder`, which gcc builds from these arguments on first use."""
        path = self.folder / name
        with self._lock:
            if not path.exists():
                compile_trusted(path, *arguments)
        return path

    def copied(self, script: Path, name: str = "") -> Path:
        """Return a copy of the file in `folder`, since no sandbox can read hpcbench's own files."""
        path = self.folder / (name or script.name)
        with self._lock:
            if not path.exists():
                shutil.copy(script, path)
        return path

    def interpreter(self, packages: tuple[str, ...]) -> Interpreter:
        """Return a Python for the sandbox that can import just these packages."""
        return self._interpreters.with_packages(packages)

    def _public_folders(self, variable: str) -> tuple[Path, ...]:
        """Return the folders in a search path that a sandbox may be shown."""
        paths = [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep)]
        folders = [path for path in paths if path.is_absolute() and path.is_dir()]
        return tuple(folder for folder in folders if folder.resolve() not in self._private)


@cache
def installation(program: Path) -> tuple[Path, ...]:
    """Return the folders of a program that lies outside /usr, as a module's or conda's compiler does."""
    prefixes = {program.parent.parent, program.resolve().parent.parent} - {Path("/"), Path("/usr")}
    folders: list[Path] = []
    for prefix in sorted(prefixes):
        for pattern in ("bin", "lib", "lib64", "libexec", "include", "*-linux-gnu"):
            folders += prefix.glob(pattern)
    return tuple(folders)
