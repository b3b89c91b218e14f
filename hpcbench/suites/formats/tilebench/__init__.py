"""TileBench: operators with a torch and a Triton run(), over a grid of sizes and dtypes."""

from hpcbench.suites.formats.tilebench.operators import adapt
from hpcbench.suites.native.checking import check

__all__ = ["adapt", "check"]
