"""Run folders made with the store's own writers, as the launcher and the judges would leave them."""

import itertools
from contextlib import closing

from hpcbench.core.files import publish
from hpcbench.core.grade import Grade, Source
from hpcbench.core.paths import RunPaths
from hpcbench.core.settings import Conditions, Operations
from hpcbench.core.setup import Setup
from hpcbench.store.jobs import FilledSlot, JobSpec, OwedSlot, Placement, Settlement, Ticket, Void
from hpcbench.store.plan import CostCard, Pair, Plan, PlannedKernel
from hpcbench.store.rows import EndRow, EpisodeRow, GradeLocation, GradeOwner
from hpcbench.store.shard import Shard

SOURCE = Source(language="c", source="void kernel(void) {}", flags=("-O3",))
KERNELS = tuple(f"k{index}" for index in range(8))
_numbers = itertools.count()


def make_setup(name, kernels=KERNELS, *, repeats=1, revision=1, engine=None, **settings):
    """`settings` are axes, conditions or operations."""
    model, harness = (settings.pop("model", "model"), "openai") if engine else (None, None)
    axes = {"language": "c", "device": "cpu", "packet": "none", "variant": "default"}
    axes |= {"optimizer": f"openai:{model}" if engine else "gcc"}
    conditions = {key: settings.pop(key) for key in list(settings) if key in Conditions.model_fields}
    return Setup(
        **{"setup": name, "revision": revision, "model": model, "harness": harness},
        **{axis: settings.pop(axis, usual) for axis, usual in axes.items()},
        kernels=kernels,
        repeats=repeats,
        conditions=Conditions(engine=engine, **conditions),
        operations=Operations(**settings),
    )


def make_run(workspace, *setups, pairs=(), stamp="20260101-000000", experiment="trial", sha256="0", **fields):
    """A pair is (treatment, control) or (treatment, control, vary). Kernels are at levels 1 and 2 in turn."""
    run = RunPaths(workspace / "runs" / f"{experiment}-{stamp}")
    kernels = dict.fromkeys(kernel for setup in setups for kernel in setup.kernels)
    plan = Plan(
        **{"run": run.name, "study": "study", "title": "A study", "system": "local", "code_sha256": "0"} | fields,
        experiment=experiment,
        setups=setups,
        kernels=[
            PlannedKernel(kernel=kernel, track="machine_learning", level=1 + index % 2, sha256=sha256)
            for index, kernel in enumerate(kernels)
        ],
        pairs=[Pair(**dict(zip(("treatment", "control", "vary"), pair, strict=False))) for pair in pairs],
        cost_cards={"dear-output": CostCard(fresh=1, cached=0, output=5)},
    )
    publish(run.plan, plan)
    return run


def add_grade(shard, kernel="k0", speedup=2.0, *, owner=None, job=None, source=SOURCE, platform="epyc", **fields):
    """A speedup of None is a wrong answer."""
    verdict = {"status": "wrong", "correct": False}
    if speedup is not None:
        verdict = {"status": "ok", "correct": True, "speedup": speedup, "confirmed": speedup != 1, "suspect": False}
    common = {"id": f"g{next(_numbers)}", "kernel": kernel, "language": "c", "kind": "submit", "protocol": "mw4x5"}
    common |= {"preset": "M", "threads": 2, "baseline": "c", "isolation": "landlock", "exclusive": True}
    grade = Grade(**common | verdict | fields, source_sha256=source.source_sha256)
    shard.add_source(source)
    shard.add_grade(
        grade, source, (), owner or GradeOwner(), GradeLocation(job=job, job_id="7", node="node", platform=platform)
    )
    return grade


def start_job(run, setup, name, **fields):
    job = run.job(name)
    spec = {"job": name, "purpose": "episodes", "wave": 1, "setup": setup, "slots": setup.slots} | fields
    publish(job.spec, JobSpec(**spec, seats=[Placement(role="judge", rank=0, node=0)]))
    publish(job.ticket, Ticket(job_id="7", user="user", host="host"))
    return job


def add_wave(run, setup, speedups, *, wave=1, tokens=None, settle=True, **fields):
    """`speedups` follow the setup's slots. "lost" is an episode that scored well and was then interrupted; "nothing"
    one that ended with no source; "skip" one that this wave did not serve."""
    job = start_job(run, setup, f"{setup.setup}.r{setup.revision}.wave{wave}", wave=wave)
    fills, debts = [], []
    with closing(Shard(job.shard(0, "shard"), [setup.identity])) as shard:
        shard._connection.execute("PRAGMA synchronous = off")
        for slot, speedup in zip(setup.slots, speedups, strict=True):
            if speedup == "skip":
                continue
            episode = {"episode_id": f"e{next(_numbers)}", "setup": setup.setup, "revision": setup.revision}
            shard.add_episode(EpisodeRow(**episode, **dict(slot)))
            owner = GradeOwner(**episode, slot=slot.slot, pass_="live", tokens=tokens and 1)
            if speedup == "lost":
                add_grade(shard, slot.kernel, 99.0, owner=owner, job=job.name)
                debts.append(OwedSlot(**dict(slot), cause="node", counted=True, detail="the node went down"))
                continue
            grade = None
            if speedup != "nothing":
                grade = add_grade(shard, slot.kernel, speedup, owner=owner, job=job.name, **fields).id
            usage = {"fresh_tokens": tokens - 30, "cached_tokens": 20, "output_tokens": 10} if tokens else {}
            shard.add_end(EndRow(episode_id=owner.episode_id, stop="finished", grade=grade, **usage))
            outcome = "failed" if speedup in (None, "nothing") else "solved"
            fills.append(FilledSlot(**dict(slot), episode_id=owner.episode_id, grade=grade, outcome=outcome))
    if settle:
        publish(job.settlement, Settlement(state="COMPLETED", fills=fills, debts=debts))
    return job


def add_ended_wave(run, setup, speedups):
    """A local job that ended long ago, and has not been settled."""
    job = add_wave(run, setup, speedups, settle=False)
    publish(job.ticket, Ticket(job_id="7", user="user", host="host", ts_ms=0))
    return job


def add_pass(run, retimed, *, pass_="closing", wave=1):
    """`retimed` maps a wave's job to the new speedups of its solved slots."""
    specs = {job: JobSpec.model_validate_json(job.spec.read_text()) for job in retimed}
    job = start_job(
        run, next(iter(specs.values())).setup, f"{pass_}.wave{wave}", purpose="pass", pass_=pass_, wave=wave
    )
    fills = []
    with closing(Shard(job.shard(0, "shard"))) as shard:
        for source, speedups in retimed.items():
            setup, live = specs[source].setup, Settlement.model_validate_json(source.settlement.read_text()).fills
            for fill, speedup in zip([each for each in live if each.outcome == "solved"], speedups, strict=True):
                whose = {"episode_id": fill.episode_id, "setup": setup.setup, "revision": setup.revision}
                owner = GradeOwner(**whose, slot=fill.slot, pass_=pass_)
                grade = add_grade(shard, fill.kernel, speedup, owner=owner, job=job.name, kind="final")
                fills.append(
                    FilledSlot(**dict(fill) | {"grade": grade.id, "outcome": "solved" if speedup else "failed"})
                )
    publish(job.settlement, Settlement(state="COMPLETED", fills=fills))
    return job


def void(job):
    publish(job.void, Void(reason="a slow node", user="user"))
