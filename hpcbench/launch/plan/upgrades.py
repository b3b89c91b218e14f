"""Going on with a run that another release launched. Its jobs use the run's own copy of hpcbench."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

import hpcbench
from hpcbench.core.errors import UserError
from hpcbench.core.paths import PACKAGE
from hpcbench.core.settings import Conditions
from hpcbench.core.setup import Setup
from hpcbench.launch.config.layers import flatten
from hpcbench.launch.plan.proposal import Proposal
from hpcbench.store.plan import Plan


def refuse_later_release(plan: Plan) -> None:
    """Rewriting its plan would drop the settings that this release does not know."""
    if Version(plan.release) > Version(own := hpcbench.__version__):
        raise UserError(f"{plan.run} was launched by hpcbench {plan.release}, and this is {own}. Upgrade it.")


def as_launched(old: Plan, proposal: Proposal) -> Proposal:
    """After an upgrade, a run keeps the shipped prompts, packets and kernels that it froze, for its new setups too.

    Within one release a change to them is the user's edit, which `reconcile` refuses.
    """
    new = proposal.plan
    _refuse_unknown_conditions(old, new.setups)
    imports = [setup.setup for setup in new.setups if setup.imported is not None]
    if imports and not old.knows_imports:
        raise UserError(
            f"{imports[0]} is an import, which {old.run} cannot grade: its jobs run hpcbench {old.release}."
            " Remove it to go on with the run. Otherwise --new starts another."
        )
    if old.release == new.release:
        return proposal
    shipped = {sha256 for sha256, path in proposal.inputs.items() if _is_shipped(path)}
    of_run = {name: sha256 for setup in old.setups for name, sha256 in setup.inputs.items()}
    of_setup = {setup.setup: setup.inputs for setup in old.setups}
    setups = tuple(_keeping(setup, of_run | of_setup.get(setup.setup, {}), shipped) for setup in new.setups)
    frozen = {kernel.kernel: kernel for kernel in old.kernels}
    kernels = tuple(
        frozen.get(each.kernel, each) if _is_shipped(proposal.kernels[each.kernel].folder) else each
        for each in new.kernels
    )
    return replace(proposal, plan=new.model_copy(update={"setups": setups, "kernels": kernels}))


def _keeping(setup: Setup, frozen: Mapping[str, str], shipped: set[str]) -> Setup:
    kept = {name: frozen[name] for name, sha256 in setup.inputs.items() if sha256 in shipped and name in frozen}
    return setup.model_copy(update={"inputs": setup.inputs | kept})


def _is_shipped(path: Path) -> bool:
    """The wheel's default workspace is not: like any workspace, it holds settings."""
    return path.is_relative_to(PACKAGE) and not path.is_relative_to(PACKAGE / "defaults")


def _refuse_unknown_conditions(old: Plan, setups: Iterable[Setup]) -> None:
    """The run's jobs would skip them without a word."""
    defaults = flatten(Conditions())
    if added := defaults.keys() - set(old.known_conditions or defaults):
        for setup in setups:
            values = flatten(setup.conditions)
            if used := sorted(key for key in added if values[key] != defaults[key]):
                raise UserError(
                    f"{setup.setup} sets {used[0]}, which {old.run} cannot use: its jobs run hpcbench {old.release}."
                    " Leave it unset to go on with the run. Otherwise --new starts another."
                )
