"""Adapting many tasks at once, each with a guest of its own."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.judge.host.guests import GuestError
from hpcbench.judge.host.lanes import available_cpus
from hpcbench.suites.common.guests import open_toolkit
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, or_skipped
from hpcbench.suites.common.native.checking import MOST_AT_ONCE
from hpcbench.suites.common.numerical.drafting import draft
from hpcbench.suites.common.numerical.probing import PARSING, open_prober
from hpcbench.suites.common.numerical.task import NumpyTask


def adapt_files(
    adaptation: Adaptation, files: Mapping[str, Path], read: Callable[[Path, str, Path], NumpyTask]
) -> Iterator[Draft | Skipped]:
    """Adapt the chosen tasks. `files` has each task's file by name. `read` takes the suite, a name and its file."""
    names = adaptation.choose(sorted(files))

    def adapt(name: str) -> Draft:
        try:
            with PARSING:
                task = read(adaptation.path, name, files[name])
                with open_prober(task, toolkit, adaptation) as prober:
                    return draft(prober, adaptation)
        except GuestError as error:
            raise UserError(f"Its code {error}.") from None

    at_once = min(MOST_AT_ONCE, len(available_cpus()))
    with open_toolkit(adaptation.isolation) as toolkit, ThreadPoolExecutor(at_once) as pool:
        for result in pool.map(lambda name: or_skipped(name, adapt, name), names):
            with PARSING:  # the caller parses the draft while the other threads go on
                yield result
