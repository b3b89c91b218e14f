"""Where an installed Python package lies, with all that it requires."""

import importlib.util
import sys
from functools import cache
from importlib.metadata import Distribution, PackageNotFoundError, distribution, packages_distributions
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from hpcbench.core.errors import UserError
from hpcbench.core.paths import PACKAGE


def is_installed(package: str) -> bool:
    """By the name that imports it, or the one that installs it."""
    return package != PACKAGE.name and bool(_imported_from(package) or _distribution(package))


def package_version(package: str) -> str | None:
    """Return the version of what installed it, whatever that is called: ROCm's `triton` comes as `triton-rocm`."""
    found = _distribution(package)
    return found.version if found else None


def package_folder(package: str) -> Path | None:
    """Return where it lies, without importing it."""
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).resolve().parent if spec and spec.origin else None


def torch_build() -> dict[str, Any]:
    """Return the names of torch.version, such as `cuda` and `hip`, without importing torch."""
    names: dict[str, Any] = {}
    if folder := package_folder("torch"):
        exec((folder / "version.py").read_bytes(), names)  # runpy would change sys.modules under the other lanes
    return names


@cache
def package_entries(package: str) -> tuple[Path, ...]:
    """The files and folders that it and its requirements have at the top of site-packages."""
    if not is_installed(package):
        raise UserError(f'the library "{package}" is not installed for {sys.executable}. Install it with pip.')
    entries: list[Path] = []
    waiting, seen = [(package, "")], set()
    while waiting:
        name, extra = waiting.pop()
        if (name, extra) in seen or name == PACKAGE.name:
            continue
        seen.add((name, extra))
        entries += _imported_from(name.lower().replace("-", "_"))
        if found := _distribution(name):
            tops = {line.partition(",")[0].partition("/")[0] for line in (found.read_text("RECORD") or "").splitlines()}
            entries += [Path(str(found.locate_file(top))) for top in sorted(tops - {"", "..", "__pycache__"})]
            for each in map(Requirement, found.requires or ()):
                if not each.marker or each.marker.evaluate({"extra": extra}):
                    waiting += [(each.name, wanted) for wanted in ("", *each.extras)]
    return tuple(entry for entry in dict.fromkeys(entries) if entry.exists())


def _imported_from(name: str) -> list[Path]:
    """For a package that no installer has recorded."""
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
        is_foreign = name not in sys.stdlib_module_names and _imported_from(name)
        providers = packages_distributions().get(name) if is_foreign else None  # it reads every package's records
        return distribution(providers[0]) if providers else None


def recorded_version(package: str) -> str:
    """Return the version to record. A package that a module puts on PYTHONPATH may have no record of one."""
    return package_version(package) or "unknown"
