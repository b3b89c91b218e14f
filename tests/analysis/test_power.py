"""How many kernels it takes, from an assumed spread, from a pilot, and before a launch."""

import json
import subprocess
import sys

import numpy as np
import pytest
from statsmodels.stats.power import TTestPower

from hpcbench.analysis.api import paired
from hpcbench.analysis.statistics.power import Goal, Variances, power, sample_sizes
from hpcbench.analysis.statistics.reach import reach_warnings
from hpcbench.store.plan import read_plan
from tests.analysis.simulations import simulated_power
from tests.store.runs import add_wave, make_run, make_setup


def test_many_kernels_have_the_power_of_statsmodels_t_test():
    assert power(40, 0.45) == pytest.approx(TTestPower().power(0.45, 40, 0.05), abs=1e-4)


@pytest.mark.parametrize(("effect", "pairs", "row"), [(2.5, 1, 0), (1.6, 1, 0), (1.35, 1, 2), (2, 5, 1)])
def test_the_promised_power_is_within_five_points_of_the_simulated(effect, pairs, row):
    spread = Variances.assumed(1.4, 1.2)
    need = sample_sizes(spread, Goal(effect, pairs=pairs))[row]
    assert need.power == pytest.approx(simulated_power(need, 1000), abs=0.05)
    assert sample_sizes(spread, Goal(effect, kernels=need.kernels - 1, pairs=pairs))[row].power < 0.8 <= need.power


def test_a_pilot_with_repeats_tells_spread_from_noise(workspace, command):
    kernels, rng = tuple(f"k{index}" for index in range(200)), np.random.default_rng(0)
    treatment, control = (make_setup(name, kernels, repeats=2) for name in "tc")
    run = make_run(workspace, treatment, control, pairs=[("t", "c")])
    for setup, logs in ((treatment, rng.normal(0, np.log(1.5), 200)), (control, np.zeros(200))):
        add_wave(run, setup, np.exp(3 + logs + rng.normal(0, np.log(1.3), (2, 200))).ravel().tolist())
    rows = json.loads(command("power", "trial", "--json").out)
    assert (rows[0]["spread"], rows[0]["noise"]) == pytest.approx((1.5, 1.3), rel=0.04)
    assert rows[0]["kernels"] > rows[1]["kernels"] > rows[-1]["kernels"]
    smallest = paired(run.root)["detectable"][0]
    at_two_repeats = json.loads(command("power", "--effect", smallest, "--kernels", 200, "--json").out)[1]
    assert at_two_repeats["power"] == pytest.approx(0.8, abs=0.001)


def test_a_pair_with_no_spread_is_left_out_and_the_others_are_sized(workspace, command):
    speedups = {"varied": [2.0, 3.0, 5.0, 4.0], "flat": [1.0] * 4, "c": [1.0] * 4}
    setups = [make_setup(name, ("k0", "k1", "k2", "k3")) for name in speedups]
    run = make_run(workspace, *setups, pairs=[("flat", "c"), ("varied", "c")])
    for setup, values in zip(setups, speedups.values(), strict=True):
        add_wave(run, setup, values)

    rows = json.loads(command("power", "trial", "--json").out)

    assert {row["treatment"] for row in rows} == {"varied"}
    assert any(note.startswith("Left out flat,c") for note in rows[0]["notes"])
    assert "a pilot needs 3 or more" in command("power", "trial", "--pair", "flat,c", code=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--spread", "0.3"], "factors of 1 or more"),
        (["--spread", "nan"], "factors of 1 or more"),
        (["--spread", "1"], "factors of 1 or more"),
        (["--noise", "1.2"], "factors of 1 or more"),
        (["--spread", "1.5", "--effect", "1"], "other than 1"),
        (["trial", "--spread", "1.5"], "not both"),
        (["trial"], "a pilot needs 3 or more kernels"),
    ],
)
def test_mistakes_name_their_fix(workspace, command, arguments, message):
    make_run(workspace, make_setup("t"), make_setup("c"), pairs=[("t", "c")])
    assert message in command("power", *arguments, code=2).err


def test_an_effect_too_small_for_any_number_of_kernels_says_so(command):
    assert "too many" in command("power", "--spread", "3", "--effect", "1.0001").out


@pytest.mark.parametrize(
    ("kernels", "pairs", "warning"),
    [(5, 1, "t0,c cannot reach significance on 5"), (6, 1, None), (6, 2, "only if others"), (7, 3, None)],
)
def test_a_plan_is_warned_of_pairs_that_cannot_be_significant(workspace, kernels, pairs, warning):
    treatments = [make_setup(f"t{index}") for index in range(pairs)]
    control = make_setup("c", treatments[0].kernels[:kernels])
    plan = read_plan(make_run(workspace, *treatments, control, pairs=[(each.setup, "c") for each in treatments]))
    assert [warning in each for each in reach_warnings(plan)] == [True] * bool(warning)


def test_plan_prints_the_warning_and_the_analysis_costs_it_no_import(workspace):
    script = (
        "import sys, hpcbench.analysis.statistics.reach, hpcbench.analysis.study, hpcbench.cli.main;"
        "assert not {'numpy', 'scipy', 'pandas'} & set(sys.modules);"
        "hpcbench.cli.main.main(['plan', 'demo', '--system', 'local', '--kernels', 'dot'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=workspace, capture_output=True, text=True, timeout=60)
    assert "cannot reach significance on 1 kernel" in done.stdout, done.stderr
