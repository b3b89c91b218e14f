"""One episode with no YAML. It is a run of one slot on this machine, so it is stored and graded like any other."""

import re
from collections.abc import Mapping
from typing import Any

from hpcbench.core.document import Document
from hpcbench.core.errors import UserError
from hpcbench.core.paths import Workspace
from hpcbench.kernels.selectors import Catalog
from hpcbench.launch.config.site import LOCAL
from hpcbench.launch.control import commands
from hpcbench.launch.control.views.conversations import EpisodeReport, episode_reports
from hpcbench.launch.control.views.status import run_status
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.prepare.downloads import fetch_all

EXPERIMENT = "episode"


def run_single(
    workspace: Workspace,
    kernel: str,
    model: str,
    base_url: str | None,
    matrix: Mapping[str, str],
    settings: Mapping[str, Any],
) -> EpisodeReport:
    """Run the episode, and return its report.

    With `base_url`, `model` is that server's name for it. Without, it names a model layer.
    """
    fixed: dict[str, Any] = {"closing": False, "pause_after": 0, "max_reruns": 0}
    if base_url:
        fixed |= {"engine": "endpoint", "model_id": model, "base_url": base_url}
        model = "at-" + re.sub(r"[^A-Za-z0-9.]+", "-", model)[-60:].strip("-")
    request = LaunchRequest(
        EXPERIMENT,
        LOCAL,
        matrix={"models": model, **matrix},
        settings={**settings, **fixed},
        kernels=[str(Catalog(workspace).one(kernel).folder)],
        document=Document("command line", {EXPERIMENT: {"study": EXPERIMENT, "models": model}}, {}),
    )
    proposal = propose(workspace, request)
    fetch_all(proposal.plan.setups, proposal.inputs)
    run = commands.submit(workspace, proposal, new=True).run
    try:
        commands.wait(run, lambda: True)
    except KeyboardInterrupt:
        commands.cancel(run)
        raise
    status = run_status(run)
    if status.state != "complete":
        raise UserError(f"the episode could not be finished: {status.setups[0].why}\nSee: hpcbench logs {run.name}")
    return list(episode_reports(run))[-1]
