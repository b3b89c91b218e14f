"""A made-up campaign of any size, with failures, lost slots and token counts, for figures and reports."""

import json
from contextlib import closing
from itertools import islice, product

import numpy as np

from hpcbench.core.files import publish
from hpcbench.core.grade import Source
from hpcbench.store.jobs import FilledSlot, Settlement
from hpcbench.store.rows import EndRow, EpisodeRow, GradeOwner
from hpcbench.store.shard import Shard
from tests.store.runs import add_grade, make_run, make_setup, start_job

MODELS = ("qwen3-coder", "gpt-oss-120b", "glm-4.5-air")
NAMES = ("saxpy", "jacobi_2d", "nbody_forces", "layer_norm", "spmv_csr", "gemm", "column_sums", "softmax")
FAILURES = ("wrong", "wrong", "build_error", "crash", "timeout", "violation")


def campaign(workspace, setups=3, kernels=8, repeats=3, **fields):
    rng = np.random.default_rng(1)
    names = tuple(name + f"_{turn}" * (turn > 0) for turn, name in islice(product(range(99), NAMES), kernels))
    axes = list(islice(product(MODELS, ("c", "fortran"), ("none", "lang-skills")), setups))
    made = [
        make_setup(f"trial-{m}-{lang}-{p}", names, repeats=repeats, engine="vllm", model=m, language=lang, packet=p)
        for m, lang, p in axes
    ]
    pairs = [(one.setup, other.setup, "packet") for one, other in zip(made[1::2], made[::2], strict=False)]
    run = make_run(workspace, *made, pairs=pairs, **fields)
    headroom = dict(zip(names, rng.gamma(1.6, 0.9, kernels), strict=True))
    for setup in made:
        skill = rng.uniform(0.6, 0.9) + 0.25 * (setup.packet != "none")
        add_episodes(run, setup, [_episode(rng, skill, headroom[slot.kernel]) for slot in setup.slots])
    return run


def _episode(rng, skill, headroom):
    if (luck := rng.random()) < 0.03:
        return None
    tokens = np.sort(rng.lognormal(11.3 + skill, 0.6, 3)).astype(int).tolist()
    if luck < 0.08:
        return []
    if luck < 0.45 - skill / 4:
        return [("submit", tokens[0], "a", str(rng.choice(FAILURES)))]
    best = skill * headroom + rng.normal(0, 0.3)
    return [
        ("submit", spent, str(spent), float(np.exp(best * share)))
        for spent, share in zip(tokens, (0.4, 0.8, 1), strict=True)
    ]


def add_episodes(run, setup, episodes, *, transcript=None):
    """For each slot, its grades as (kind, tokens so far, source, speedup or status), or None if it was not served.
    The last grade fills the slot."""
    job, fills = start_job(run, setup, f"{setup.setup}.wave1"), []
    with closing(Shard(job.shard(0, "shard"), [setup.identity])) as shard:
        shard._connection.execute("PRAGMA synchronous = off")
        for slot, steps in zip(setup.slots, episodes, strict=True):
            if steps is None:
                continue
            whose = {"episode_id": f"{setup.setup}-{slot.kernel}-{slot.slot}".replace(".", "_")[-64:]}
            whose |= {"setup": setup.setup, "revision": setup.revision}
            shard.add_episode(EpisodeRow(**whose, **dict(slot)))
            grade, tokens = None, 50_000
            for kind, tokens, text, result in steps:
                owner = GradeOwner(**whose, slot=slot.slot, pass_=None if kind == "score" else "live", tokens=tokens)
                fields = {"speedup": None, "status": result} if isinstance(result, str) else {"speedup": result}
                source = Source(language="c", source=text)
                grade = add_grade(shard, slot.kernel, owner=owner, job=job.name, kind=kind, source=source, **fields)
            ending = {"episode_id": whose["episode_id"], "grade": grade and grade.id}
            shard.add_end(EndRow(**ending, stop="finished", fresh_tokens=tokens, output_tokens=100))
            fills.append(FilledSlot(**dict(slot), **ending, outcome="solved" if grade and grade.correct else "failed"))
            if transcript:
                lines = (line if isinstance(line, str) else json.dumps(line) for line in transcript)
                publish(job.transcript(whose["episode_id"]), "\n".join(lines))
    publish(job.settlement, Settlement(state="COMPLETED", fills=fills))
    return job
