"""Seeded experiments whose truth is known. The tests run a few, and tests/perf/analysis.py enough for the docs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from hpcbench.analysis.statistics.paired import compare
from hpcbench.analysis.statistics.significance import sign_flip
from hpcbench.analysis.tables.answers import Answers
from hpcbench.store.plan import Pair


@dataclass(frozen=True)
class World:
    """Two setups that draw their answers alike. A pair of numbers is for treatment and control."""

    repeats: int = 1
    unchanged: float = 0.0  # the share of slots whose true speedup is 1
    missing: tuple[float, float] = (0, 0)
    noise: tuple[float, float] = (0.01, 0.01)  # the standard error of a grade's log ratio
    gain: float = 1.0  # scales every true log speedup


NULLS = {
    "skewed speedups": World(),
    "60% of slots at 1x": World(unchanged=0.6),
    "3 repeats, 30% and 5% of slots missing": World(3, 0.3, missing=(0.3, 0.05)),
    "timing noise of 5% and 1%": World(unchanged=0.6, noise=(0.05, 0.01)),
    "all of these": World(3, 0.6, (0.3, 0.05), (0.05, 0.01)),
}
# The known exception: under `served`, the quieter side has more of its small gains confirmed.
SMALL_GAINS = "gains of about 4%, timing noise of 5% and 1%"
WORLDS = NULLS | {SMALL_GAINS: World(noise=(0.05, 0.01), gain=0.05)}


def table(world, kernels, trials, rng):
    """Setups t0, c0, t1, c1, ... A slot's log speedup is exponential, on a scale that its kernel gives both sides."""
    shape = (trials, 2, kernels, world.repeats)
    trial, side, kernel, _ = (index.ravel() for index in np.indices(shape))
    true = world.gain * (rng.gamma(2, 0.4, (trials, 1, kernels, 1)) * rng.exponential(1, shape)).ravel()
    noise = np.take(world.noise, side)
    measured = true * (rng.random(true.size) >= world.unchanged) + rng.normal(0, noise)
    outcome = np.where(rng.random(true.size) < 0.15, "failed", "solved")
    rows = {
        "setup": np.char.add(np.take(["t", "c"], side), trial.astype(str)),
        "kernel": kernel.astype(str),
        "outcome": np.where(rng.random(true.size) < np.take(world.missing, side), "owed", outcome),
        "speedup": np.exp(measured),
        "confirmed": abs(measured) > stats.norm.isf(0.025) * noise,
    }
    unflagged = {"suspect": False, "provisional": False, "engine": None, "tokens": rng.lognormal(11, 1, true.size)}
    return Answers.of(pd.DataFrame(rows | unflagged), None), [
        Pair(treatment=f"t{index}", control=f"c{index}") for index in range(trials)
    ]


def false_positives(case, kernels, trials):
    """How often the speed leg's unadjusted p is at most 0.05."""
    answers, pairs = table(WORLDS[case], kernels, trials, np.random.default_rng([kernels, list(WORLDS).index(case)]))
    rows = answers.rows
    logs = np.log(rows["served_speedup"]).groupby([rows["setup"], rows["kernel"]]).mean().unstack()
    treated, controlled = (
        logs.loc[[getattr(pair, side) for pair in pairs]].to_numpy() for side in ("treatment", "control")
    )
    p_values = [sign_flip(each[~np.isnan(each)]).p_value for each in treated - controlled]
    # All at once is quicker than `compare`, and must agree with it.
    assert p_values[:5] == [each.p_value for each in compare(answers, pairs[:5]) if each.leg == "speed"]
    return np.mean(np.less_equal(p_values, 0.05))


def simulated_power(need, trials):
    """How often the test finds the effect in experiments of the size that `power` asked for."""
    rng = np.random.default_rng([need.kernels, need.repeats])
    ratios = rng.normal(np.log(need.effect), np.log(need.spread), (trials, need.kernels))
    slots = rng.normal(0, np.log(need.noise or 1), (2, trials, need.kernels, need.repeats)).mean(axis=-1)
    estimates = map(sign_flip, ratios + slots[0] - slots[1])
    return np.mean([each.p_value * need.pairs <= 0.05 and each.mean > 0 for each in estimates])
