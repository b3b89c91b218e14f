"""The runs of a workspace, with one row for each."""

from hpcbench.core.errors import UserError
from hpcbench.core.paths import RunPaths, Workspace
from hpcbench.launch.control.views.status import run_status

COUNTS = ("planned", "solved", "failed", "owed")


def list_runs(workspace: Workspace) -> list[dict[str, str | int]]:
    """Return each run's name, state, counts of slots and folder, oldest first. An unreadable run has no counts."""
    return [_row(run) for run in workspace.all_runs()]


def _row(run: RunPaths) -> dict[str, str | int]:
    try:
        status = run_status(run)
    except UserError as error:
        return {"run": run.name, "state": f"unreadable: {error}", "folder": str(run.root)}
    counts = {name: sum(getattr(setup, name) for setup in status.setups) for name in COUNTS}
    return {"run": run.name, "state": status.state, **counts, "folder": status.folder}
