"""Every path in a workspace, a run and a results folder."""

from hpcbench.core.paths.results import AnalysisPaths, ResultPaths
from hpcbench.core.paths.run import STAMP_FORMAT, JobPaths, RunPaths, StartPaths
from hpcbench.core.paths.workspace import PACKAGE, WORKSPACE_ENTRIES, SuitePaths, Workspace, default_workspace

__all__ = [
    "PACKAGE",
    "STAMP_FORMAT",
    "WORKSPACE_ENTRIES",
    "AnalysisPaths",
    "JobPaths",
    "ResultPaths",
    "RunPaths",
    "StartPaths",
    "SuitePaths",
    "Workspace",
    "default_workspace",
]
