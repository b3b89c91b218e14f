"""Results that must not be dropped, doubled or kept without a word."""

import shutil

import pytest

from hpcbench.analysis.api import load, paired
from hpcbench.analysis.tables.extract import extract
from hpcbench.core.errors import UserError
from tests.store.runs import KERNELS, add_pass, add_wave, make_run, make_setup, void
from tests.support import hpcbench, hpcbench_json


def test_one_episodes_final_grade_does_not_replace_another_episodes_failure(workspace):
    rows = ["t,k,e1,submit,true,9", "t,k,e1,final,true,8", "t,k,e2,submit,false,", "t,k,e3,submit,false,"]
    header = "setup,kernel,episode_id,kind,correct,speedup"
    (workspace / "t.csv").write_text("\n".join([header, *rows, "c,k,e4,final,true,1"]))
    assert paired(observations=workspace / "t.csv", pairs=["t,c"]).ratio[0] == pytest.approx(2)


def test_a_doubled_slot_is_refused_among_answers_too(workspace):
    rows = ["setup,kernel,slot,outcome,correct,speedup", *["t,k,1,solved,true,2"] * 2, "c,k,1,solved,true,1"]
    (workspace / "t.csv").write_text("\n".join(rows))
    with pytest.raises(UserError, match="several grades"):
        paired(observations=workspace / "t.csv", pairs=["t,c"])


@pytest.fixture
def closed(workspace):
    """A run with a closing pass, and its treatment's wave. All but two kernels tie."""
    setups = [make_setup("t", engine="vllm"), make_setup("u"), make_setup("c")]
    run = make_run(workspace, *setups, pairs=[("t", "c"), ("u", "c")])
    speedups = [[2, 3, *[1] * (len(KERNELS) - 2)]] * 2 + [[1] * len(KERNELS)]
    waves = [add_wave(run, setup, each) for setup, each in zip(setups, speedups, strict=True)]
    add_pass(run, dict(zip(waves, speedups, strict=True)))
    return run, waves[0]


def test_a_void_jobs_episodes_are_void_in_a_later_pass_too(closed):
    void(closed[1])
    rows = load(str(closed[0].root), table="observations")
    assert set(zip(rows.setup, rows.void, strict=True)) == {("t", True), ("u", False), ("c", False)}


def test_a_lost_job_folder_is_noticed(closed):
    shutil.rmtree(closed[1].root)
    with pytest.raises(UserError, match="whose folder is gone"):
        extract(closed[0])


def test_ties_in_a_pilot_and_pairs_that_no_slice_holds_are_named(closed):
    assert "Power assumes no ties" in str(hpcbench_json("power", closed[0].root))
    assert "no slice holds both setups: t against c" in str(hpcbench_json("paired", closed[0].root, "--by", "model"))


def test_an_empty_checksum_is_a_wrong_one(closed, tmp_path):
    archive = hpcbench_json("artifacts", "pack", closed[0].root, cwd=tmp_path)["artifact"]
    assert (
        "Nothing was restored" in hpcbench("artifacts", "fetch", archive, "--sha256", "", cwd=tmp_path, code=2).stderr
    )
