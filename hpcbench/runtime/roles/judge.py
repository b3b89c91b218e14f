"""The judge role: the service for a wave, or its share of a pass."""

import itertools
import time
import uuid
from collections.abc import Iterator

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish
from hpcbench.core.grade import Source
from hpcbench.core.terms import Device, Role
from hpcbench.judge.checks.machine import check_gpus, check_machine
from hpcbench.judge.config import JudgeConfig, ServiceConfig
from hpcbench.judge.host.gpus import check_device_files
from hpcbench.judge.passes import PassEntry, run_pass
from hpcbench.runtime.allocation import time_margin
from hpcbench.runtime.environment.versions import role_facts
from hpcbench.runtime.frozen import frozen_kernels, role_token, run_secret
from hpcbench.runtime.roles.lent_nodes import await_peers, lend_node, ranks_facts
from hpcbench.runtime.state import Facts, RoleContext
from hpcbench.store.history import read_history, read_sources
from hpcbench.store.jobs import JobSpec, Purpose
from hpcbench.store.plan import Plan, read_plan
from hpcbench.store.rows import GradeOwner
from hpcbench.store.slots.outcomes import retimed


def run(context: RoleContext, spec: JobSpec) -> None:
    setup, conditions = spec.setup, spec.setup.conditions
    facts = role_facts(setup, Role.JUDGE) | check_machine([setup.language], conditions.grading)
    if setup.device is Device.GPU:
        facts |= check_gpus(setup.language, granted=len(context.placement.gpus))
    if setup.device.is_gpu:
        check_device_files(conditions.isolation)
    if setup.device.has_ranks:
        facts |= ranks_facts(context, spec)
    publish(context.file("facts"), Facts(facts=facts))
    if context.placement.lends_to is not None:
        lend_node(context)
        return
    plan = read_plan(context.job.run)
    judge_config = JudgeConfig(
        secret=run_secret(context.job.run),
        scratch=context.scratch,
        exclusive=context.exclusive,
        node=context.node,
        platform=conditions.platform,
        peaks=plan.peaks,
        shard=context.job.shard(context.placement.rank, uuid.uuid4().hex[:12]),
        job=context.job,
        job_id=context.job_id,
        peers=await_peers(context, spec),
    )
    if spec.purpose is Purpose.PASS:
        run_pass(judge_config, str(spec.pass_), [each.identity for each in plan.setups], _batches(context, spec, plan))
        return
    from hpcbench.judge.service.server import serve  # a pass does not pay for the web framework's import

    config = ServiceConfig(
        judge=judge_config,
        kernels=tuple(frozen_kernels(context.job.run, spec.kernels).values()),
        token=role_token(context.job, Role.JUDGE),
        grading=conditions.grading,
        submission_mode=conditions.submission_mode,
        start_from=conditions.start_from,
        setup=setup.identity,
        device=setup.device,
        host=context.bind,
    )
    serve(config, lambda url: context.announce(f"http://{context.host}:{url.rstrip('/').rpartition(':')[2]}"))


def _batches(context: RoleContext, spec: JobSpec, plan: Plan) -> Iterator[list[PassEntry]]:
    """Each kernel's sources together, as this rank claims them."""
    job = context.job
    kernels = frozen_kernels(job.run, spec.kernels)
    setups = {(each.setup, each.revision): each for each in (*plan.setups, *plan.superseded)}
    sources: dict[str, Source] = {}
    for name, group in itertools.groupby(sorted(spec.retimings, key=lambda each: each.job), lambda each: each.job):
        sources |= read_sources(job.run.job(name).shards(), [each.grade for each in group])
    if lost := [each for each in spec.retimings if each.grade not in sources]:
        raise UserError(f"the shards of {lost[0].job} lack the source of grade {lost[0].grade}. Void that job.")
    complete = {fill.kernel for fill in retimed(spec, read_history(job.shards()))}
    stop_at = context.deadline and context.deadline - time_margin(spec.setup.operations.time_limit or 0)
    for kernel in context.state.claims(list(kernels), [kernel in complete for kernel in kernels]):
        if stop_at and time.time() > stop_at:
            return
        yield [
            PassEntry(
                kernel=kernels[kernel],
                source=sources[each.grade],
                grading=setups[each.setup, each.revision].conditions.grading,
                device=setups[each.setup, each.revision].device,
                owner=GradeOwner(
                    episode_id=each.episode_id,
                    setup=each.setup,
                    revision=each.revision,
                    slot=each.slot,
                    pass_=spec.pass_,
                ),
            )
            for each in spec.retimings
            if each.kernel == kernel
        ]
