"""A Python for the sandbox, which can import the standard library and chosen packages, and nothing else."""

import shutil
import sys
import sysconfig
import threading
from pathlib import Path
from typing import NamedTuple

from hpcbench.judge.host.packages import package_entries


class Interpreter(NamedTuple):
    command: list[str]  # starts a Python that sees no installed package
    packages_folder: Path  # links to the chosen packages, for the program to put on sys.path
    readable: tuple[Path, ...]  # what the sandbox must let it read


class Interpreters:
    """Makes the folder of links for each set of packages once, in `folder`. Any number of threads may use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._readable: dict[tuple[str, ...], tuple[Path, ...]] = {}

    def with_packages(self, packages: tuple[str, ...]) -> Interpreter:
        """Return an interpreter for these packages and all that they require."""
        python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()  # outside any virtual environment
        links = self._folder / "+".join(("packages", *packages))
        with self._lock:
            if packages not in self._readable:
                targets = _link_packages(packages, links)
                self._readable[packages] = (*_own_files(python), *targets)
        return Interpreter([str(python), "-I", "-S", "-B", "-u", "-Xutf8"], links, self._readable[packages])


def _link_packages(packages: tuple[str, ...], links: Path) -> list[Path]:
    """Fill the folder with a link to each file and folder of the packages, and return the links' targets."""
    targets: dict[str, Path] = {}
    for package in packages:
        for entry in package_entries(package):
            targets.setdefault(entry.name, entry.resolve())  # what this Python imports comes before other copies
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir()
    for name, target in targets.items():
        (links / name).symlink_to(target)
    return list(targets.values())


def _own_files(python: Path) -> list[Path]:
    """Return the program and its standard library. One outside /usr needs the shared libraries beside that too."""
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    if python.parent.parent == Path("/usr"):
        return [python, standard_library]
    return [python, standard_library, standard_library.parent]
