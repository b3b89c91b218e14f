"""NPUEval: C++ kernels for AMD's AI Engines, one to a line of npueval.jsonl.

The judge only checks them, on the host. To time them, solutions.py (`suite export npueval`) writes a run's sources for
a machine that has an NPU, and results.py (`suite import npueval`) reads what was measured there.
"""

from hpcbench.suites.npueval.adapting import adapt
from hpcbench.suites.npueval.checking import check

__all__ = ["adapt", "check"]
