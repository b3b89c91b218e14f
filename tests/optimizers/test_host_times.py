"""How a grade is put into words: its speedup, a GPU's host times, and its flaw."""

import pytest
import typer

from hpcbench.cli.judge import _report
from hpcbench.core.grade import Grade
from hpcbench.judge.service.routes import TIMES
from hpcbench.optimizers.task.tools import verdict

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


@pytest.mark.parametrize(
    ("speedup", "baseline_ns", "candidate_ns", "preview", "printed"),
    [
        (
            1,
            3_072_000,
            988_000,
            "3.11 (0.988 ms against the baseline's 3.072 ms). The rounds",
            "1.000 (the times give 3.109",
        ),
        (1, 1_000_000, 2_000_000, "to be sure of that, so it is credited as 1.00.", "1.000 (the times give 0.500"),
        (1.4, 2100, 1500, "1.40 (0.0015 ms against the baseline's 0.0021 ms). The host", "1.400\n"),
        (0.0004, 10**6, 2500 * 10**6, "0.0004 (2500.000 ms against the baseline's 1.000 ms). The host", "0.0004\n"),
    ],
)
def test_a_speedup_agrees_with_its_times_or_says_why_not(capsys, speedup, baseline_ns, candidate_ns, preview, printed):
    grade = TIMED.model_copy(update={"speedup": speedup, "baseline_ns": baseline_ns, "candidate_ns": candidate_ns})
    assert preview in verdict(grade).text
    with pytest.raises(typer.Exit):
        _report(grade, as_json=False)
    assert f"speedup    {printed}" in capsys.readouterr().out
