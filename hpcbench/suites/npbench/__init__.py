"""NPBench: bench_info/<task>.json describes a function and its initialiser under npbench/benchmarks/."""

from hpcbench.suites.common.native.checking import check
from hpcbench.suites.npbench.adapting import adapt

__all__ = ["adapt", "check"]
