"""`suite check`: checking a suite's kernels, and keeping the tags of those that passed."""

from collections.abc import Callable, Iterator, Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.paths import SuitePaths
from hpcbench.core.record import Record
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.selectors import Catalog
from hpcbench.suites.adding import CHECKED_SUFFIX, SuiteIndex, read_index
from hpcbench.suites.common.interface import CheckRequest, KernelCheck
from hpcbench.suites.registry import find_format


class CheckHistory(Record):
    """checks.json: each kernel's latest verdict at each setting, which is a preset and a device such as "S on cpu"."""

    kernels: dict[str, dict[str, KernelCheck]] = {}

    def where(self, kernel: str, status: str) -> list[str]:
        """Return the settings at which a kernel has this status."""
        return [setting for setting, check in self.kernels.get(kernel, {}).items() if check.status == status]

    @property
    def passed(self) -> set[str]:
        """Return the kernels that are ok and were never refused. A small preset does not undo a large one's refusal."""
        return {kernel for kernel in self.kernels if self.where(kernel, "ok") and not self.where(kernel, "refused")}


def read_checks(suite: SuitePaths) -> CheckHistory:
    return read_record(suite.checks, CheckHistory) or CheckHistory()


def check_selected(
    name: str,
    selectors: Sequence[str] | None,
    request: CheckRequest,
    *,
    resume: bool,
    progress: Callable[[KernelCheck], None],
) -> list[KernelCheck]:
    """Check these kernels of a suite, or all if None, and return the verdicts in the kernels' order.

    With `resume`, a kernel that was ok at the same setting keeps that verdict. `progress` gets each new one.
    """
    suite = request.workspace.find_suite(name)
    catalog = Catalog(request.workspace)
    kernels = catalog.tag(name) if selectors is None else catalog.select(selectors, "--kernels")
    for kernel in kernels:
        if not kernel.folder.is_relative_to(suite.root.resolve()):
            raise UserError(f"--kernels: {kernel.id} is not of the suite {name}. See: hpcbench kernels list {name}")
    checks = _passed_before(suite, kernels, request) if resume else {}
    for check in check_suite(suite, [kernel for kernel in kernels if kernel.id not in checks], request):
        checks[check.kernel] = check
        progress(check)
    return [checks[kernel.id] for kernel in kernels]


def check_suite(suite: SuitePaths, kernels: Sequence[Kernel], request: CheckRequest) -> Iterator[KernelCheck]:
    """Yield each kernel's verdict. Each is stored as it comes, so an interrupted check loses none."""
    index = read_index(suite)
    settings = {kernel.id: _setting(kernel, request) for kernel in kernels}
    for check in find_format(index.format).check(kernels, request):
        history = read_checks(suite)
        if check.status != "unchecked":  # which says something of this machine, and nothing of the kernel
            history.kernels.setdefault(check.kernel, {})[settings[check.kernel]] = check
            publish(suite.checks, history)
        _write_checked_tags(suite, index, history)
        yield check


def _write_checked_tags(suite: SuitePaths, index: SuiteIndex, history: CheckHistory) -> None:
    lines = {kernel: f"{kernel}  # ok: {', '.join(history.where(kernel, 'ok'))}\n" for kernel in history.passed}
    for tag, kernels in index.tags.items():
        publish(suite.tag(tag + CHECKED_SUFFIX), "".join(lines.get(kernel, "") for kernel in kernels))


def _passed_before(suite: SuitePaths, kernels: Sequence[Kernel], request: CheckRequest) -> dict[str, KernelCheck]:
    """Return the stored verdicts that are ok at this request's setting. One at another setting says nothing of it."""
    history = read_checks(suite)
    passed = {}
    for kernel in kernels:
        check = history.kernels.get(kernel.id, {}).get(_setting(kernel, request))
        if check and check.status == "ok":
            passed[kernel.id] = check
    return passed


def _setting(kernel: Kernel, request: CheckRequest) -> str:
    preset = request.preset_of(kernel) if kernel.is_native else "its own sizes"
    return f"{preset} on {request.device_of(kernel)}"
