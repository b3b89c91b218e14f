"""KernelBench: each problem is a torch Model with its inputs, and an answer defines ModelNew."""

from hpcbench.suites.common.native.checking import check
from hpcbench.suites.kernelbench.adapting import adapt

__all__ = ["adapt", "check"]
