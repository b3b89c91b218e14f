"""The unusual cases of each suite's kernel, made once and kept while there is room."""

from dataclasses import dataclass, replace

from cachetools import LRUCache

from hpcbench.judge.backends.cpu.baselines import PreparedCpuKernel, edges_key
from hpcbench.judge.backends.shared.conventions import SuiteCall
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.judge.protocol.references import GuestReference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.unusual import CaseMaker, UnusualCase
from hpcbench.kernels.manifest import Sizes

KEPT_BYTES = 2**31


@dataclass(frozen=True)
class KernelCases:
    """One kernel's unusual cases, and their maker, which can tell later whether one is well-conditioned."""

    maker: CaseMaker
    cases: list[UnusualCase]

    @property
    def sizes(self) -> list[Sizes]:
        return [case.edge.draw.sizes for case in self.cases]

    def for_call(self, call: SuiteCall | None) -> "KernelCases":
        """Return the cases that are fair to a source that is called this way.

        A suite's calling convention may leave a constant out, and the source then cannot know another value of it.
        """
        if call is None:
            return self
        passed = {parameter.of for parameter in call.parameters}
        return replace(self, cases=[case for case in self.cases if case.scalar is None or case.scalar in passed])


class CaseCache:
    """Keeps the cases of the kernels that were graded last.

    Cases come from the run's secret, so those that were dropped are the same when they are made again.
    """

    def __init__(self, seeds: Seeds) -> None:
        self._seeds = seeds
        self._cases = OnceCache[KernelCases](LRUCache(KEPT_BYTES, getsizeof=_counted_bytes))

    def of(self, prepared: PreparedCpuKernel, context: GradeContext) -> KernelCases | None:
        """Return the kernel's cases, or None for a kernel that is no suite's."""
        reference = prepared.reference
        if not isinstance(reference, GuestReference):
            return None
        kernel = reference.kernel

        def make() -> KernelCases:
            maker = CaseMaker(reference, prepared.edges, self._seeds.within(kernel.id))
            cases = list(maker.small())
            if not kernel.keeps_own_size(context.grading.sizes):
                cases += maker.large()
            return KernelCases(maker, cases)

        return self._cases.get(edges_key(kernel, context), make)


def _counted_bytes(cases: KernelCases) -> int:
    """Count no more than the cache holds, so that the kernel that was used last is kept whatever its size."""
    return min(KEPT_BYTES, sum(case.nbytes for case in cases.cases))
