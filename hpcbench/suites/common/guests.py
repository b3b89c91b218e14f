"""Running a suite's code in the sandbox, with no judge."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hpcbench.core.terms import Isolation
from hpcbench.judge.host.guests import Guest
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.suites.common.interface import Adaptation


@contextmanager
def open_toolkit(isolation: Isolation, private: Iterable[Path] = ()) -> Iterator[Toolkit]:
    """Open a sandbox in a temporary folder. What runs in it cannot read the `private` folders."""
    with tempfile.TemporaryDirectory(prefix="hpcbench-", ignore_cleanup_errors=True) as scratch:
        toolkit = Toolkit(Path(scratch).resolve(), private)
        with closing(toolkit.sandbox), closing(toolkit.guests):
            toolkit.sandbox.choose(isolation)  # so that it is refused once, and not as the reason of each task
            yield toolkit


@contextmanager
def start_guest(toolkit: Toolkit, module: str, packages: Iterable[str], adaptation: Adaptation) -> Iterator[Guest]:
    """Start a guest that has the functions of the in_guest.py beside `module`, which is a `__file__`."""
    with toolkit.guests.start(packages, isolation=adaptation.isolation) as guest:
        guest.load(Path(module).with_name("in_guest.py").read_text(), "<in_guest>")
        if adaptation.timeout:
            guest.limit_s = adaptation.timeout
        yield guest
