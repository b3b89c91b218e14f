"""GEAK tasks: folders with a kernel, a runner and COMMANDMENT.md. task.py reads such a folder."""

from hpcbench.suites.common.runner_tasks.checking import check
from hpcbench.suites.geak.adapting import adapt

__all__ = ["adapt", "check"]
