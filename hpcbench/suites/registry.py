"""Finding a suite's format by its name."""

import importlib
from types import SimpleNamespace
from typing import cast

from hpcbench.core.errors import unknown
from hpcbench.core.extensions import ExtensionPoint, find_extension, offered
from hpcbench.core.terms import SuiteFormat
from hpcbench.suites.common.interface import Format


def find_format(name: str) -> Format:
    """Return a shipped format's package, or an extension's format. It is imported only now, since that is slow."""
    if name in list(SuiteFormat):
        return cast(Format, importlib.import_module(f"hpcbench.suites.{name}"))
    extensions = offered(ExtensionPoint.SUITE)
    if name not in extensions:
        raise unknown("suite format", name, [*SuiteFormat, *extensions])
    from hpcbench.suites.common.native.checking import check

    # An extension gives only `adapt`. Its kernels are native, and are checked as NPBench's are.
    adapt = find_extension(ExtensionPoint.SUITE, name).load()
    return cast(Format, SimpleNamespace(adapt=adapt, check=check))
