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
from hpcbench.launch.prepare.installs import environment_of
from hpcbench.optimizers.budget import EpisodeStoppedError
from hpcbench.optimizers.episodes import ModelSide, Surroundings, run_episode
from hpcbench.optimizers.packets import packets_of
from hpcbench.optimizers.prompts import OWN_PROMPTS
from hpcbench.optimizers.registry import optimizer_of
from hpcbench.optimizers.workbench import installed_packages
from hpcbench.runtime.frozen import endpoint_key, role_token
from hpcbench.runtime.roles.slot_queue import SlotQueue
from hpcbench.runtime.state import Facts, RoleContext
from hpcbench.runtime.supervisor.versions import role_facts
from hpcbench.sandbox.jail import Jail
from hpcbench.store.jobs import JobSpec

log = logging.getLogger(__name__)

INTERRUPTIONS_IN_A_ROW = 2  # or `pause_after`, if more: then a worker stops, even if no judge recorded their ends


def run(post: RoleContext, spec: JobSpec) -> None:
    job, setup = post.job, spec.setup
    if setup.imported is None:
        optimizer_of(setup)  # imports its SDK while the other roles start
    queue = SlotQueue(post, spec)
    world = Surroundings(
        setup=setup,
        judges=lambda: [address.url for address in post.board.addresses(Role.JUDGE)],
        judge_token=role_token(job, Role.JUDGE),
        transcript=job.transcript,
        model=_model_side(post, setup, queue) if setup.model else None,
        scratch=post.scratch,
        folders={each.kernel: each.folder(job.run) for each in spec.kernels},
        imported={slot: job.run.frozen(each.source_sha256) for slot, each in setup.imported_by_slot.items()},
    )
    confinement = (
        {"isolation": world.model.jail.isolation, "enforced": world.model.jail.enforced} if world.model else {}
    )
    publish(post.file("facts"), Facts(facts=role_facts(setup, Role.AGENT) | confinement))
    first = sum(seat.workers for seat in spec.seats if seat.role is Role.AGENT and seat.rank < post.seat.rank)
    with ThreadPoolExecutor(post.seat.workers) as pool:
        list(pool.map(lambda worker: _work(world, queue, first + worker), range(post.seat.workers)))
    if queue.fatal:
        raise UserError(queue.fatal)
    if queue.shortfall:
        publish(post.file("shortfall"), queue.shortfall)


def _model_side(post: RoleContext, setup: Setup, queue: SlotQueue) -> ModelSide:
    from hpcbench.optimizers.gateway import Gateway

    run, conditions, installed = post.job.run, setup.conditions, environment_of(setup)
    pythons = [Path(sys.executable), *([installed / "bin" / "python"] if installed else [])]
    hidden = [run.root.parent, Path.home(), *(folder for python in pythons for folder in installed_packages(python))]
    hosted = conditions.engine is Engine.ENDPOINT
    return ModelSide(
        servers=lambda: [address.url for address in queue.servers()],
        key=endpoint_key(setup.operations) if hosted else role_token(queue.server, Role.INFERENCE),
        gateway=Gateway(),
        jail=Jail(
            post.scratch,
            conditions.agent_isolation,
            network=conditions.agent_network,
            memory_gb=conditions.agent_memory_limit_gb,
            hidden=hidden,
            unenforced=setup.operations.agent_unenforced,
        ),
        scratch=post.scratch,
        prompts=run.frozen(setup.inputs["prompts"]),
        own_prompts=run.frozen(setup.inputs[OWN_PROMPTS]) if OWN_PROMPTS in setup.inputs else None,
        packets=packets_of(setup, run.frozen),
        installed=installed,
        traits=lambda: queue.traits or ServerTraits(),
    )


def _work(world: Surroundings, queue: SlotQueue, worker: int) -> None:
    interruptions, most = 0, max(INTERRUPTIONS_IN_A_ROW, world.setup.operations.pause_after)
    for problem, slot in queue.take():
        label = f"{world.setup.setup}.n{queue.post.seat.node}.p{problem}.w{worker}"
        stopped = EpisodeStoppedError(Stop.AGENT_ROLE, "a worker failed")
        try:
            stopped = run_episode(world, slot, label, preference=worker)
        except EpisodeStoppedError as unrecorded:
            log.info("%s: no judge recorded its end: %s", label, unrecorded)
            stopped = unrecorded
        finally:
            queue.finished(stopped)
        interruptions = interruptions + 1 if stopped.stop.cause else 0
        if interruptions == most:
            return
