"""KernelBench: each problem is a torch Model with its inputs, and an answer defines ModelNew."""

from hpcbench.suites.formats.kernelbench.adapting import adapt
from hpcbench.suites.native.checking import check

__all__ = ["adapt", "check"]
