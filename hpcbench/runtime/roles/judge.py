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
from hpcbench.judge.config import ServiceConfig, Station
from hpcbench.judge.host.gpus import check_device_files
from hpcbench.judge.passes import PassEntry, run_pass
from hpcbench.launch.plan.shape import margin
from hpcbench.runtime.frozen import frozen_kernels, role_token, run_secret
from hpcbench.runtime.roles.ranks import await_peers, lend_node, ranks_facts
from hpcbench.runtime.state import Facts, RoleContext
from hpcbench.runtime.supervisor.versions import role_facts
from hpcbench.store.history import read_history, read_sources
from hpcbench.store.jobs import JobSpec, Purpose
from hpcbench.store.outcomes import retimed
from hpcbench.store.plan import Plan, read_plan
from hpcbench.store.rows import Owner


def run(post: RoleContext, spec: JobSpec) -> None:
    setup, conditions = spec.setup, spec.setup.conditions
    facts = role_facts(setup, Role.JUDGE) | check_machine([setup.language], conditions.grading)
    if setup.device is Device.GPU:
        facts |= check_gpus(setup.language, granted=len(post.seat.gpus))
    if setup.device.is_gpu:
        check_device_files(conditions.isolation)
    if setup.device.has_ranks:
        facts |= ranks_facts(post, spec)
    publish(post.file("facts"), Facts(facts=facts))
    if post.seat.lends_to is not None:
        lend_node(post)
        return
    plan = read_plan(post.job.run)
    station = Station(
        secret=run_secret(post.job.run),
        scratch=post.scratch,
        exclusive=post.exclusive,
        node=post.node,
        platform=conditions.platform,
        peaks=plan.peaks,
        shard=post.job.shard(post.seat.rank, uuid.uuid4().hex[:12]),
        job=post.job,
        job_id=post.job_id,
        peers=await_peers(post, spec),
    )
    if spec.purpose is Purpose.PASS:
        run_pass(station, str(spec.pass_), [each.identity for each in plan.setups], _batches(post, spec, plan))
        return
    from hpcbench.judge.service.server import serve  # a pass does not pay for the web framework's import

    config = ServiceConfig(
        station=station,
        kernels=tuple(frozen_kernels(post.job.run, spec.kernels).values()),
        token=role_token(post.job, Role.JUDGE),
        grading=conditions.grading,
        submission_mode=conditions.submission_mode,
        start_from=conditions.start_from,
        setup=setup.identity,
        device=setup.device,
        host=post.bind,
    )
    serve(config, lambda url: post.announce(f"http://{post.host}:{url.rstrip('/').rpartition(':')[2]}"))


def _batches(post: RoleContext, spec: JobSpec, plan: Plan) -> Iterator[list[PassEntry]]:
    """Each kernel's sources together, as this rank claims them."""
    job = post.job
    kernels = frozen_kernels(job.run, spec.kernels)
    setups = {(each.setup, each.revision): each for each in (*plan.setups, *plan.superseded)}
    sources: dict[str, Source] = {}
    for name, group in itertools.groupby(sorted(spec.retimings, key=lambda each: each.job), lambda each: each.job):
        sources |= read_sources(job.run.job(name).shards(), [each.grade for each in group])
    if lost := [each for each in spec.retimings if each.grade not in sources]:
        raise UserError(f"the shards of {lost[0].job} lack the source of grade {lost[0].grade}. Void that job.")
    complete = {fill.kernel for fill in retimed(spec, read_history(job.shards()))}
    stop_at = post.deadline and post.deadline - margin(spec.setup.operations.time_limit or 0)
    for kernel in post.board.claims(list(kernels), [kernel in complete for kernel in kernels]):
        if stop_at and time.time() > stop_at:
            return
        yield [
            PassEntry(
                kernel=kernels[kernel],
                source=sources[each.grade],
                grading=setups[each.setup, each.revision].conditions.grading,
                device=setups[each.setup, each.revision].device,
                owner=Owner(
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
