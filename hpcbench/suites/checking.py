"""Checking a suite's kernels, and keeping the tags of those that passed."""

from collections.abc import Iterator, Sequence

from hpcbench.core.files import publish, read_record
from hpcbench.core.paths import SuitePaths
from hpcbench.core.record import Record
from hpcbench.kernels.manifest import Kernel
from hpcbench.suites.adding import CHECKED_SUFFIX, read_index
from hpcbench.suites.common.interface import CheckRequest, KernelCheck
from hpcbench.suites.registry import find_format


class CheckHistory(Record):
    """checks.json: each kernel's latest verdict at each preset and device, such as "S on cpu"."""

    kernels: dict[str, dict[str, KernelCheck]] = {}

    def where(self, kernel: str, status: str) -> list[str]:
        return [place for place, checked in self.kernels.get(kernel, {}).items() if checked.status == status]

    @property
    def passed(self) -> set[str]:
        """Passing at a small preset does not undo a refusal at a large one."""
        return {kernel for kernel in self.kernels if self.where(kernel, "ok") and not self.where(kernel, "refused")}


def read_checks(suite: SuitePaths) -> CheckHistory:
    return read_record(suite.checks, CheckHistory) or CheckHistory()


def passed_before(suite: SuitePaths, kernels: Sequence[Kernel], checking: CheckRequest) -> dict[str, KernelCheck]:
    """A check at another preset, or on another device, says nothing of this one."""
    checks = read_checks(suite).kernels
    found = (checks.get(kernel.id, {}).get(_place(kernel, checking)) for kernel in kernels)
    return {each.kernel: each for each in found if each and each.status == "ok"}


def check_suite(suite: SuitePaths, kernels: Sequence[Kernel], checking: CheckRequest) -> Iterator[KernelCheck]:
    """Each verdict is kept as it comes, so an interrupted check loses none."""
    index, places = read_index(suite), {kernel.id: _place(kernel, checking) for kernel in kernels}
    for checked in find_format(index.format).check(kernels, checking):
        checks = read_checks(suite)
        if checked.status != "unchecked":  # which says something of this machine, and nothing of the kernel
            checks.kernels.setdefault(checked.kernel, {})[places[checked.kernel]] = checked
            publish(suite.checks, checks)
        lines = {kernel: f"{kernel}  # ok: {', '.join(checks.where(kernel, 'ok'))}\n" for kernel in checks.passed}
        for tag, listed in index.tags.items():
            publish(suite.tag(tag + CHECKED_SUFFIX), "".join(lines.get(kernel, "") for kernel in listed))
        yield checked


def _place(kernel: Kernel, checking: CheckRequest) -> str:
    preset = checking.preset_of(kernel) if kernel.is_native else "its own sizes"
    return f"{preset} on {checking.device_of(kernel)}"
