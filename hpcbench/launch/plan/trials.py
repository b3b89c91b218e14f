"""Trying what is new to a run before any job starts, since a mistake that is frozen takes a --redo to correct."""

from collections.abc import Iterator, Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.paths import PACKAGE
from hpcbench.core.settings import Environment
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Engine
from hpcbench.kernels.manifest import Kernel
from hpcbench.launch.plan.proposal import Proposal
from hpcbench.store.plan import Plan


def try_out(proposal: Proposal, launched: Plan | None) -> None:
    """`launched` is the plan of the run that would go on. What it has already is not tried again."""
    plan = proposal.plan
    servings = [setup.conditions.serving for setup in launched.setups] if launched else []
    endpoints = {
        (setup.conditions.base_url, setup.conditions.model_id, setup.operations.api_key_env): setup
        for setup in plan.setups
        if _is_reached_from_here(setup) and setup.conditions.serving not in servings
    }
    for setup in endpoints.values():
        _try_endpoint(setup)
    frozen = set(launched.kernels) if launched else set()
    used = {kernel for setup in plan.setups if setup.operations.check_kernels for kernel in setup.kernels}
    new = (proposal.kernels[each.kernel] for each in plan.kernels if each.kernel in used and each not in frozen)
    # Shipped kernels pass the check in hpcbench's tests, and a suite's have `suite check`.
    own = [each for each in new if not each.manifest.origin and not each.folder.is_relative_to(PACKAGE)]
    if own and (refusals := list(_refusals(own, plan.setups[0].conditions.grading))):
        raise UserError(
            "\n".join(refusals) + "\nNothing was launched. Mend it until `hpcbench kernels check` passes."
            " CHECK_KERNELS=0 launches it as it is."
        )


def _is_reached_from_here(setup: Setup) -> bool:
    conditions, local = setup.conditions, setup.operations.executor == "local"
    return local and conditions.engine is Engine.ENDPOINT and conditions.inference == Environment()


def _try_endpoint(setup: Setup) -> None:
    from hpcbench.runtime.serving.probing.readiness import check_names

    check_names(setup)


def _refusals(kernels: Sequence[Kernel], grading: Grading) -> Iterator[str]:
    """As `kernels check` does it: at the smallest preset, which is all that a login node should be asked for."""
    from hpcbench.judge.checks.admission import check_kernels

    plain = Grading(isolation=grading.isolation, build_timeout=grading.build_timeout, threads=1)
    for kernel, _, checks in check_kernels(kernels, plain):
        if failed := [f"  {each.check}: no. {each.detail}" for each in checks if not each.passed]:
            yield "\n".join([f"kernel {kernel.id} is refused:", *failed])
