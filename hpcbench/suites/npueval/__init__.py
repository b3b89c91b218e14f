"""NPUEval: C++ kernels for AMD's AI Engines, one to a line of npueval.jsonl."""

from hpcbench.suites.npueval.adapting import adapt
from hpcbench.suites.npueval.checking import check

__all__ = ["adapt", "check"]
