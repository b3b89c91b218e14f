"""Where an installed Python package lies, with all that it requires."""

import importlib.util
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import Distribution, PackageNotFoundError, distribution, packages_distributions
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from hpcbench.core.errors import UserError
from hpcbench.core.paths import PACKAGE


def is_installed(package: str) -> bool:
    """Say whether a package is installed, by the name that imports it or the one that installs it."""
    return package != PACKAGE.name and bool(_imported_from(package) or _distribution(package))


def package_version(package: str) -> str | None:
    """Return the version of what installed it, whatever that is called: ROCm's `triton` comes as `triton-rocm`."""
    found = _distribution(package)
    return found.version if found else None


def package_folder(package: str) -> Path | None:
    """Return where a package lies, without importing it."""
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).resolve().parent if spec and spec.origin else None


def torch_build() -> dict[str, Any]:
    """Return the names of torch.version, such as `cuda` and `hip`, without importing torch."""
    names: dict[str, Any] = {}
    folder = package_folder("torch")
    if folder:
        exec((folder / "version.py").read_bytes(), names)  # runpy would change sys.modules under the other lanes
    return names


@cache
def package_entries(package: str) -> tuple[Path, ...]:
    """Return the files and folders that a package and its requirements have at the top of site-packages."""
    if not is_installed(package):
        raise UserError(f'the library "{package}" is not installed for {sys.executable}. Install it with pip.')
    entries: list[Path] = []
    waiting = [(package, "")]  # each is a name, and one of its extras or ""
    seen = set()
    while waiting:
        name, extra = waiting.pop()
        if (name, extra) in seen or name == PACKAGE.name:
            continue
        seen.add((name, extra))
        entries += _imported_from(name.lower().replace("-", "_"))
        found = _distribution(name)
        if found:
            entries += _recorded_entries(found)
            waiting += _requirements(found, extra)
    return tuple(entry for entry in dict.fromkeys(entries) if entry.exists())


def _recorded_entries(found: Distribution) -> list[Path]:
    """Return the top files and folders among those that the installer recorded."""
    lines = (found.read_text("RECORD") or "").splitlines()
    tops = {line.partition(",")[0].partition("/")[0] for line in lines}
    return [Path(str(found.locate_file(top))) for top in sorted(tops - {"", "..", "__pycache__"})]


def _requirements(found: Distribution, extra: str) -> Iterator[tuple[str, str]]:
    """Yield what a distribution requires when it is installed with this extra: each name, plain and with its extras."""
    for requirement in map(Requirement, found.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            for wanted in ("", *requirement.extras):
                yield requirement.name, wanted


def _imported_from(name: str) -> list[Path]:
    """Return the files that `import name` would load. This also finds a package that no installer has recorded."""
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    if spec is None or spec.origin is None:
        return []
    entry = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    return [entry, *entry.parent.glob(f"{name}.libs")]


def _distribution(name: str) -> Distribution | None:
    """Return the distribution of this name, or else the one that installed the module of this name."""
    try:
        return distribution(name)
    except (PackageNotFoundError, ValueError):
        if name in sys.stdlib_module_names or not _imported_from(name):
            return None
        providers = packages_distributions().get(name)  # this is slow: it reads every package's records
        return distribution(providers[0]) if providers else None


def recorded_version(package: str) -> str:
    """Return the version to record. A package that a module puts on PYTHONPATH may have no record of one."""
    return package_version(package) or "unknown"
