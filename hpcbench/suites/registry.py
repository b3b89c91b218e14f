"""Finding a suite's format by its name."""

import importlib
from types import SimpleNamespace
from typing import cast

from hpcbench.core.errors import unknown
from hpcbench.core.extensions import ExtensionPoint, find_extension, offered
from hpcbench.core.terms import SuiteFormat
from hpcbench.suites.common.interface import FormatAdapter


def find_format(name: str) -> FormatAdapter:
    """Return a shipped format's package, or an extension's format. It is imported only now, since that is slow."""
    if name in list(SuiteFormat):
        return cast(FormatAdapter, importlib.import_module(f"hpcbench.suites.{name}"))
    extensions = offered(ExtensionPoint.SUITE)
    if name not in extensions:
        raise unknown("suite format", name, [*SuiteFormat, *extensions])
    from hpcbench.suites.common.native.checking import check

    # An extension gives only `adapt`. Its kernels are native, and are checked as NPBench's are.
    adapt = find_extension(ExtensionPoint.SUITE, name).load()
    return cast(FormatAdapter, SimpleNamespace(adapt=adapt, check=check))
