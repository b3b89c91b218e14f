"""Who is shown a GPU grade's host times, and its flaw."""

import pytest
import typer

from hpcbench.agents.tools import verdict
from hpcbench.cli.judge import _report
from hpcbench.core.grade import Grade
from hpcbench.judge.service.routes import TIMES

COMMON = {"id": "g", "kernel": "k", "language": "triton", "kind": "score", "protocol": "p", "preset": "M", "threads": 1}
COMMON |= {"source_sha256": "0", "baseline": "torch", "isolation": "none", "exclusive": True}
TIMED = Grade(
    **COMMON,
    **{"status": "ok", "correct": True, "speedup": 2, "baseline_ns": 8000, "candidate_ns": 4000},
    **{"baseline_host_ns": 11_000, "candidate_host_ns": 29_000},
)


def test_a_preview_gives_both_host_times():
    assert "0.029 ms to make a call, against the baseline's 0.011 ms" in verdict(TIMED).text


def test_every_time_of_a_submission_is_withheld():
    assert {name for name in Grade.model_fields if name.endswith("_ns")} - set(TIMES) == {"phases_ns"}


@pytest.mark.parametrize(
    ("grade", "line"),
    [
        (TIMED, "host       0.029 ms to make a call, against the baseline's 0.011 ms"),
        (
            Grade(**COMMON, status="wrong", correct=False, flaw="size"),
            "flaw       size: right only at the suite's size",
        ),
    ],
)
def test_grade_prints_them(capsys, grade, line):
    with pytest.raises(typer.Exit):
        _report(grade, as_json=False)
    assert line in capsys.readouterr().out
