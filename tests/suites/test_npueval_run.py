"""An experiment in aie, its export, and NPUEval's results. The model is scripted, and the cycles are made up."""

import json
import math
from dataclasses import replace

import pytest

import hpcbench
from hpcbench.cli.main import main
from hpcbench.core.errors import UserError
from hpcbench.core.terms import SuiteFormat
from hpcbench.judge.backends.aie.row import NpuEvalRow
from hpcbench.launch.control.views.status import run_status
from hpcbench.suites.adding import add_suite
from hpcbench.suites.common.interface import Adaptation
from hpcbench.suites.npueval.results import KEPT, import_results
from hpcbench.suites.npueval.solutions import Solution
from tests.suites.npueval_rows import BODIES, VECTOR_CODE, row, source, write_suite

SHIFT, BLEND, SUM = BODIES


def write_result(folder, name, code, cycles, device="NPU Phoenix", **fields):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}_wrapper.cc").write_text(code + row(name)["program_code"])
    result = {"result": "Pass", "total_cycles": cycles, "vector_cycles": 25, "xdna_info": {"device": device}}
    (folder / f"{name}_wrapper.json").write_text(json.dumps(result | fields))


def solution(code):
    answer = dict.fromkeys(KEPT) | {"status": "ok", "outcome": "solved"}
    return Solution(answer, NpuEvalRow.model_validate(row(SUM)), code)


def test_a_result_counts_only_for_the_source_that_it_was_measured_on(tmp_path):
    codes = [source(SUM, f"*out = 0 * {number};") for number in range(6)]
    write_result(tmp_path / "canonical", SUM, solution(None).row.canonical, 400)
    write_result(tmp_path / "a", SUM, codes[0], 100)
    write_result(tmp_path / "b", SUM, codes[1], 50, result="Fail")
    write_result(tmp_path / "c", SUM, codes[2], math.inf)
    write_result(tmp_path / "d", SUM, codes[3].replace("0 * 3", "0 * 9"), 10)
    write_result(tmp_path / "e", SUM, codes[4], 10)
    write_result(tmp_path / "f", SUM, codes[4], 10, result="Fail")
    write_result(tmp_path / "g", SUM, codes[5], -1)
    codes[0] += 'int main() { if (1) { return 0; } }\n// extern "C" and so on'
    imported = import_results(list(map(solution, codes)), [tmp_path])
    table = imported.table
    assert list(table.outcome) == ["solved", "failed", "solved", *["unchecked"] * 3]
    assert (table.speedup[0], table.vector_score[0], imported.platform) == (4, 0.25, "npu-phoenix")
    assert table.speedup[1:].isna().all() and list(table.timed[:3]) == [True, True, False]
    (totals,) = replace(imported, table=table.assign(setup="only")).totals()
    assert (totals.passed, totals.failed, totals.missing, totals.mean_vector_score) == (2, 1, 3, 0.25)
    assert imported.kernels_without_baseline == 0
    causes = ("total_cycles", "both passed and failed", "no slot of this run")
    assert [cause in problem for cause, problem in zip(causes, imported.problems, strict=True)] == [True] * 3


@pytest.mark.parametrize("cycles", [0, -40])
def test_a_failure_stands_whatever_its_trace_says(tmp_path, cycles):
    write_result(tmp_path, SUM, source(SUM), cycles, result="Fail")
    imported = import_results([solution(source(SUM))], [tmp_path])
    assert (list(imported.table.outcome), imported.problems) == (["failed"], [])


def test_nobody_is_blamed_where_the_canonical_solution_fails(tmp_path):
    codes = [source(SUM, "*out = 0;"), source(SUM, "*out = 1;")]
    write_result(tmp_path / "canonical", SUM, solution(None).row.canonical, None, result="Fail")
    write_result(tmp_path / "a", SUM, codes[0], 100)
    write_result(tmp_path / "b", SUM, codes[1], None, result="Fail")
    imported = import_results(list(map(solution, codes)), [tmp_path])
    assert list(imported.table.outcome) == ["unchecked"] * 2
    (problem,) = imported.problems
    assert f"canonical solution of {SUM} failed" in problem


def test_a_source_that_can_stop_the_npus_clock_is_suspect(tmp_path):
    codes = [source(SUM, f"{first} *out = 0;") for first in ("event1();", "")]
    for index, code in enumerate(codes):
        write_result(tmp_path / str(index), SUM, code, 100)
    assert list(import_results(list(map(solution, codes)), [tmp_path]).table.suspect) == [True, False]


def test_results_with_no_source_or_from_two_npus_are_refused(tmp_path):
    write_result(tmp_path / "a", SUM, source(SUM), 100)
    write_result(tmp_path / "b", SUM, solution(None).row.canonical, 100, "NPU Strix")
    with pytest.raises(UserError, match="differ in their NPU"):
        import_results([solution(source(SUM))], [tmp_path])
    (tmp_path / f"a/{SUM}_wrapper.cc").unlink()
    with pytest.raises(UserError, match="what it measured is unknown"):
        import_results([solution(source(SUM))], [tmp_path / "a"])


def test_the_table_is_not_written_under_another_formats_name(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["suite", "import", "npueval", "x", "results", "--out", "npu.parquet"])
    assert "ends in .csv" in capsys.readouterr().err


@pytest.mark.full
def test_an_experiment_goes_to_a_paired_table_and_to_an_npu_and_back(lab):
    add_suite(lab.workspace, SuiteFormat.NPUEVAL, Adaptation(suite="npueval", path=write_suite(lab.root / "copy")))
    lab.experiment(
        study="npueval",
        models=["scripted"],
        languages=["aie"],
        reply="code_block",
        variants={"default": {}, "once": {"max_turns": 1}},
        pairs=[{"vary": "variant", "control": "once"}],
    )
    bodies = {SHIFT: ["out[0] = in[0] + bye;", None], BLEND: [None], SUM: [VECTOR_CODE, None]}
    conversations = [
        {
            "when": f"/* The task {name}. */",
            "replies": [{"say": f"```cpp\n{source(name, body)}```", "usage": [100, 0, 20]} for body in replies],
        }
        for name, replies in bodies.items()
    ]
    lab.write("envs/scripted-replies.yaml", json.dumps({"conversations": conversations}))
    retries, once = "x-scripted-aie", "x-scripted-aie-once"

    output = lab.submit()
    assert "Not timed" in output and "rovisional" not in output, output
    answers = lab.answers()
    assert list(answers.outcome) == ["solved", "solved", "unchecked", "failed", "solved", "unchecked"]
    assert set(answers.protocol) == {"fixed"} and answers.speedup.isna().all() and answers.candidate_ns.isna().all()
    assert [(each.failed, each.unchecked) for each in run_status(lab.run).setups] == [(0, 1), (1, 1)]
    assert not any(job.spec.pass_ for job in lab.jobs().values())
    heard = "".join(file.read_text() for file in lab.run.job(f"{retries}.wave1").transcripts())
    assert "That did not pass. build_error: shift_int8.cc:5:22: error" in heard and heard.count("did not pass") == 1
    solved, cost = hpcbench.paired(lab.run.root).to_dict("records")
    assert (solved["leg"], solved["n"], solved["n_missing"], solved["difference"]) == ("solved", 2, 1, 0.5)
    assert (cost["leg"], cost["ratio"]) == ("cost", pytest.approx(0.5**0.5))

    lab.command("suite", "export", "npueval", "x", "--out", "solutions")
    files = sorted((lab.root / "solutions").rglob("*.json"))
    codes = {file.relative_to(lab.root / "solutions"): json.loads(file.read_text())["code"] for file in files}
    assert len(codes) == 9 and {str(k): v for k, v in codes.items()}[f"{once}/slot-1/{SUM}.json"] == source(
        SUM, VECTOR_CODE
    )
    for file, code in codes.items():
        cycles, result = 800 if file.parts[0] == "canonical" else 100, "Fail" if "bye" in code else "Pass"
        write_result(lab.root / "results" / file.parent, file.stem, code, cycles, result=result)
    imported = lab.json("suite", "import", "npueval", "x", "results")
    assert imported["problems"] == []
    assert "Compare setups with" in lab.command("suite", "import", "npueval", "x", "results").stdout
    assert [slot["speedup"] for slot in imported["slots"]] == [8, 8, 8, None, 8, 8]
    speed, *_ = hpcbench.paired(observations=imported["table"], pairs=[(retries, once)]).to_dict("records")
    assert (speed["leg"], speed["n"], speed["ratio"]) == ("speed", 3, pytest.approx(2))
