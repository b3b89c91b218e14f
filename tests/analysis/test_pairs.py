"""Which setups are compared, on which slots, and when a comparison is refused."""

import json

import pytest
from scipy.stats import gmean

from hpcbench.analysis.api import paired
from hpcbench.cli.analysis import report_run
from hpcbench.core.errors import UserError
from tests.analysis.campaign import add_episodes
from tests.store.runs import add_pass, add_wave, make_run, make_setup


def speeds(*arguments, **options):
    return list(paired(*arguments, **options).query("leg == 'speed'").itertuples())


def pair(workspace, treatment=None, control=None, **grades):
    setups = [make_setup(name, engine="vllm", **each or {}) for name, each in (("t", treatment), ("c", control))]
    run = make_run(workspace, *setups, pairs=[("t", "c")])
    add_wave(run, setups[0], [2, 8] * 4, tokens=100, **grades)
    add_wave(run, setups[1], [1] * 8, tokens=1030)
    return run


@pytest.fixture
def matrix(workspace):
    setups = [make_setup(m + p, engine="vllm", model=m, packet=p or "none") for m in "ab" for p in ("", "skills")]
    run = make_run(workspace, *setups, pairs=[("askills", "a", "packet"), ("bskills", "b", "packet")])
    for setup, speedups in zip(setups, ([1] * 8, [2] * 8, [3] * 8, [24] * 7 + ["lost"]), strict=True):
        add_wave(run, setup, speedups)
    return run


def test_an_overall_effect_averages_pairs_within_each_kernel(matrix):
    first, _, overall = speeds(matrix.root)
    assert (overall.treatment, overall.control, overall.overall, overall.n) == ("packet=skills", "packet=none", True, 8)
    assert overall.ratio == pytest.approx(gmean([4] * 7 + [2]))
    assert overall.p_value == overall.p_adjusted == 2 / 2**8
    assert (first.differences, first.exploratory, overall.exploratory, overall.n_missing_slots) == ([], False, False, 1)


def test_any_axis_can_be_paired_afterwards_and_is_exploratory(matrix):
    rows = speeds(matrix.root, vary="model=a")
    assert [(row.treatment, row.control) for row in rows] == [
        ("b", "a"),
        ("bskills", "askills"),
        ("model=b", "model=a"),
    ]
    assert all(row.exploratory for row in rows)
    (crossed,) = speeds(matrix.root, pairs=["bskills,a"])
    assert (crossed.exploratory, crossed.differences) == (True, ["model: b against a", "packet: skills against none"])


def test_slices_are_exploratory_and_adjusted_together(workspace):
    run = pair(workspace)
    rows = speeds(run.root, by="level")
    assert [(row.slice, row.n, round(row.ratio), row.exploratory) for row in rows] == [
        ("level=1", 4, 2, True),
        ("level=2", 4, 8, True),
    ]
    (row,) = speeds(run.root, where="level = 2 AND kernel != 'k1'")
    assert (row.n, row.n_missing, row.exploratory) == (3, 0, True)
    assert "Only slots where level = 2 AND kernel != 'k1'." in row.notes


def test_slicing_by_a_setups_axis_keeps_the_pairs_within_each_value(matrix):
    first, second = speeds(matrix.root, by="model")
    assert [(row.slice, row.treatment) for row in (first, second)] == [("model=a", "askills"), ("model=b", "bskills")]
    assert (first.p_value, first.p_adjusted) == (2 / 2**8, 4 / 2**8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--where", "speedup > 2"], "cannot be chosen by their results"),
        (["--where", "true; DROP TABLE slots"], "Write a SQL condition"),
        (["--where", "level = 7"], "no slot meets"),
        (["--by", "outcome"], 'no column "outcome"'),
        (["--by", "operator"], "no slot has a value"),
        (["--by", "packet"], "no pair has both"),
        (["--vary", "packet"], "AXIS=CONTROL"),
        (["--vary", "packet=skill"], 'Did you mean "skills"'),
        (["--vary", "language=c"], "nothing pairs"),
        (["--allow", "everything"], "--allow: no refused difference"),
        (["--cost-card", "dear"], 'no cost card "dear"'),
        (["--budget", "lots"], "--budget"),
        (["--pair", "a,a@trial"], "two different setups"),
        (["trial", "--study", "study"], "not both"),
    ],
)
def test_mistakes_name_their_fix(matrix, command, arguments, message):
    assert message in command("paired", *arguments, code=2).err


@pytest.mark.parametrize(
    "grades", [{"platform": "xeon"}, {"protocol": "runner"}, {"preset": "L"}, {"baseline": "numpy"}, {"threads": 64}]
)
def test_another_way_of_timing_is_refused_unless_allowed(workspace, command, grades):
    ((name, value),) = grades.items()
    run = pair(workspace, **grades)
    with pytest.raises(UserError, match=f"{name}: {value} against .* --allow {name}"):
        paired(run.root)
    assert speeds(run.root, allow=[name])[0].differences[0].endswith("(allowed)")
    assert f"more than one {name}" in command("summary").out


def test_another_limit_is_refused_unless_it_is_the_variant(workspace, capsys):
    run = pair(workspace / "unlike", {"budget_tokens": 500, "temperature": 1.5})
    with pytest.raises(UserError, match="budget_tokens: 500 against 2000000"):
        paired(run.root)
    report_run(run)
    assert "--allow budget_tokens" in capsys.readouterr().out
    (row,) = speeds(
        pair(workspace, {"budget_tokens": 500, "budget_time": 90, "temperature": 1.5, "variant": "short"}).root
    )
    assert set(row.differences) == {
        "variant: short against default",
        "budget_tokens: 500 against 2000000",
        "budget_time: 1m30s against 30m",
        "temperature: 1.5 against none",
    }


def test_two_runs_are_paired_and_stay_provisional(workspace):
    setup = make_setup("t")
    for stamp, speedup, sha256 in (
        ("20200101-000000", 2, "0"),
        ("20210101-000000", 2, "1"),
        ("20220101-000000", 6, "0"),
    ):
        run = make_run(workspace, setup, stamp=stamp, sha256=sha256)
        add_pass(run, {add_wave(run, setup, [9] * 8): [speedup] * 8})
    old = "trial-20200101-000000"
    for options in ({"pairs": [f"t,t@{old}"]}, {"pairs": [f"t@trial,t@{old}"]}, {"vary": f"run={old}"}):
        (row,) = speeds(workspace=workspace, **options)
        assert (row.control, row.ratio, row.provisional, row.exploratory) == (f"t@{old}", pytest.approx(3), True, True)
    with pytest.raises(UserError, match="kernel: 0 against 1"):
        paired(workspace=workspace, vary="run=trial-20210101-000000")


def test_a_bare_table_pairs_runs_and_axes_too(workspace):
    rows = [
        f"{setup},{packet},{run},dot,1,{speedup}"
        for setup, packet, run, speedup in (("t", "p", "new", 6), ("t", "p", "old", 2), ("c", "none", "new", 4))
    ]
    (file := workspace / "table.csv").write_text("\n".join(["setup,packet,run,kernel,correct,speedup", *rows]))
    assert speeds(observations=file, vary="run=old")[0].ratio == pytest.approx(3)
    assert speeds(observations=file, pairs=["t@old,c"])[0].ratio == pytest.approx(0.5)
    assert speeds(observations=file, vary="packet=none", where="run = 'new'")[0].ratio == pytest.approx(1.5)


def test_a_cost_card_weighs_tokens_and_an_unknown_split_is_no_cost(workspace):
    run = pair(workspace)
    assert paired(run.root, cost_card="dear-output").iloc[2].ratio == pytest.approx((1000 + 50) / (70 + 50))
    setups = [make_setup(name, ("dot",), engine="vllm") for name in "tc"]
    run = make_run(workspace / "unsplit", *setups, pairs=[("t", "c")])
    for setup in setups:
        add_episodes(run, setup, [[("submit", 100, "source", 2.0)]])
    rows = paired(run.root, cost_card="dear-output")
    assert rows["leg"].tolist() == ["speed", "solved"]
    assert "The cost of 2 slot(s) is unknown" in rows["notes"][0][-1]


def test_both_policies_stand_side_by_side(workspace, command):
    pair(workspace)
    rows = [(row["leg"], row["policy"]) for row in json.loads(command("paired", "--policy", "both", "--json").out)]
    assert rows == [
        (leg, policy) for leg in ("speed", "solved", "cost") for policy in ("served", "solved") if leg != policy
    ]
    assert sum(line.startswith("speed") for line in command("paired").out.splitlines()) == 2
