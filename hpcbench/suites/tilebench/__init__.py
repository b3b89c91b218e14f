"""TileBench: operators with a torch and a Triton run(), over a grid of sizes and dtypes.

Its result files are a sweep's rows, so tools/sweep/results/tilebench.py reads and writes those.
"""

from hpcbench.suites.common.native.checking import check
from hpcbench.suites.tilebench.operators import adapt

__all__ = ["adapt", "check"]
