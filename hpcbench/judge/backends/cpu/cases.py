"""Each suite's kernel's unusual cases, made once and kept while there is room."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, replace

from hpcbench.judge.backends.cpu.baselines import PreparedCpuKernel, edges_key
from hpcbench.judge.backends.shared.conventions import SuiteCall
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.references import GuestReference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.unusual import CaseMaker, UnusualCase
from hpcbench.kernels.manifest import Sizes

KEPT_BYTES = 2**31  # the kernel that was used last is kept whatever its size


@dataclass(frozen=True)
class KernelCases:
    maker: CaseMaker
    cases: list[UnusualCase]

    @property
    def nbytes(self) -> int:
        return sum(case.nbytes for case in self.cases)

    @property
    def sizes(self) -> list[Sizes]:
        return [case.edge.draw.sizes for case in self.cases]

    def for_call(self, call: SuiteCall | None) -> "KernelCases":
        """A suite's calling convention may leave a constant out, and the answer then cannot know another value."""
        if call is None:
            return self
        passed = {parameter.of for parameter in call.parameters}
        return replace(self, cases=[case for case in self.cases if case.scalar is None or case.scalar in passed])


class CaseCache:
    """For any number of threads. Cases come from the run's secret, so they are the same when they are made again."""

    def __init__(self, seeds: Seeds) -> None:
        self._seeds, self._lock = seeds, threading.Lock()
        self._kept: dict[Hashable, KernelCases] = {}  # from the least recently used
        self._making: dict[Hashable, threading.Lock] = {}

    def of(self, prepared: PreparedCpuKernel, context: GradeContext) -> KernelCases | None:
        """Return None for a kernel that is no suite's."""
        reference = prepared.reference
        if not isinstance(reference, GuestReference):
            return None
        key = edges_key(reference.kernel, context)
        with self._making.setdefault(key, threading.Lock()):
            if (found := self._kept.get(key)) is None:
                maker = CaseMaker(reference, prepared.edges, self._seeds.within(reference.kernel.id))
                large = () if reference.kernel.keeps_own_size(context.grading.sizes) else maker.large()
                found = KernelCases(maker, [*maker.small(), *large])
            self._keep(key, found)
            return found

    def _keep(self, key: Hashable, cases: KernelCases) -> None:
        with self._lock:
            self._kept.pop(key, None)
            self._kept[key] = cases
            while len(self._kept) > 1 and sum(each.nbytes for each in self._kept.values()) > KEPT_BYTES:
                del self._kept[next(iter(self._kept))]
