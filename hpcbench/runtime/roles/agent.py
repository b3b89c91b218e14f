"""The agent role: workers that take slots from the job's one queue and run an episode for each."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish
from hpcbench.core.server_traits import ServerTraits
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Engine, Role, Stop
from hpcbench.optimizers.episodes import JobResources, ModelResources, run_episode
from hpcbench.optimizers.packets import packets_of
from hpcbench.optimizers.prompts import OWN_PROMPTS
from hpcbench.optimizers.registry import optimizer_of
from hpcbench.optimizers.task.budget import EpisodeStoppedError
from hpcbench.optimizers.task.workspace import installed_packages
from hpcbench.runtime.environment.cache import harness_environment
from hpcbench.runtime.environment.versions import role_facts
from hpcbench.runtime.frozen import endpoint_key, role_token
from hpcbench.runtime.roles.slot_queue import SlotQueue
from hpcbench.runtime.state import Facts, RoleContext
from hpcbench.sandbox.jail import Jail
from hpcbench.store.jobs import JobSpec

log = logging.getLogger(__name__)

INTERRUPTIONS_IN_A_ROW = 2  # or `pause_after`, if more: then a worker stops, even if no judge recorded their ends


def run(context: RoleContext, spec: JobSpec) -> None:
    job, setup = context.job, spec.setup
    if setup.imported is None:
        optimizer_of(setup)  # imports its SDK while the other roles start
    queue = SlotQueue(context, spec)
    resources = JobResources(
        setup=setup,
        judges=lambda: [address.url for address in context.state.addresses(Role.JUDGE)],
        judge_token=role_token(job, Role.JUDGE),
        transcript=job.transcript,
        model=_model_side(context, setup, queue) if setup.model else None,
        scratch=context.scratch,
        folders={each.kernel: each.folder(job.run) for each in spec.kernels},
        imported={slot: job.run.frozen(each.source_sha256) for slot, each in setup.imported_by_slot.items()},
    )
    confinement = (
        {"isolation": resources.model.jail.isolation, "enforced": resources.model.jail.enforced}
        if resources.model
        else {}
    )
    publish(context.file("facts"), Facts(facts=role_facts(setup, Role.AGENT) | confinement))
    first = sum(
        placement.workers
        for placement in spec.seats
        if placement.role is Role.AGENT and placement.rank < context.placement.rank
    )
    with ThreadPoolExecutor(context.placement.workers) as pool:
        list(pool.map(lambda worker: _work(resources, queue, first + worker), range(context.placement.workers)))
    if queue.fatal:
        raise UserError(queue.fatal)
    if queue.shortfall:
        publish(context.file("shortfall"), queue.shortfall)


def _model_side(context: RoleContext, setup: Setup, queue: SlotQueue) -> ModelResources:
    from hpcbench.optimizers.gateway.server import Gateway

    run, conditions, installed = context.job.run, setup.conditions, harness_environment(setup)
    pythons = [Path(sys.executable), *([installed / "bin" / "python"] if installed else [])]
    hidden = [run.root.parent, Path.home(), *(folder for python in pythons for folder in installed_packages(python))]
    hosted = conditions.engine is Engine.ENDPOINT
    return ModelResources(
        servers=lambda: [address.url for address in queue.servers()],
        key=endpoint_key(setup.operations) if hosted else role_token(queue.server, Role.INFERENCE),
        gateway=Gateway(),
        jail=Jail(
            context.scratch,
            conditions.agent_isolation,
            network=conditions.agent_network,
            memory_gb=conditions.agent_memory_limit_gb,
            hidden=hidden,
            unenforced=setup.operations.agent_unenforced,
        ),
        scratch=context.scratch,
        prompts=run.frozen(setup.inputs["prompts"]),
        own_prompts=run.frozen(setup.inputs[OWN_PROMPTS]) if OWN_PROMPTS in setup.inputs else None,
        packets=packets_of(setup, run.frozen),
        installed=installed,
        traits=lambda: queue.traits or ServerTraits(),
    )


def _work(resources: JobResources, queue: SlotQueue, worker: int) -> None:
    interruptions, most = 0, max(INTERRUPTIONS_IN_A_ROW, resources.setup.operations.pause_after)
    for problem, slot in queue.take():
        label = f"{resources.setup.setup}.n{queue.context.placement.node}.p{problem}.w{worker}"
        stopped = EpisodeStoppedError(Stop.AGENT_ROLE, "a worker failed")
        try:
            stopped = run_episode(resources, slot, label, preference=worker)
        except EpisodeStoppedError as unrecorded:
            log.info("%s: no judge recorded its end: %s", label, unrecorded)
            stopped = unrecorded
        finally:
            queue.finished(stopped)
        interruptions = interruptions + 1 if stopped.stop.cause else 0
        if interruptions == most:
            return
