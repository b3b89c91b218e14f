"""HPCAgent-Bench: <task>.yaml describes a function beside it, and either its initialiser or its arrays."""

from hpcbench.suites.common.native.checking import check
from hpcbench.suites.hpcagent.adapting import adapt

__all__ = ["adapt", "check"]
