import json
import os
import subprocess
import sys

import pytest

from hpcbench.core.grade import Grade
from hpcbench.judge.checks.calibrate import summarize
from tests.judge.support import HERE, TOKEN, Client, changed_kernel, kernel, reference, rows
from tests.support import hpcbench, hpcbench_json

AXPY = kernel("axpy")


def test_grade_works_in_folders_with_spaces_and_accents(tmp_path):
    folder = tmp_path / "mes données"
    chosen = changed_kernel(folder, "axpy")
    (folder / "très vite.txt").write_bytes(b"\xef\xbb\xbf" + chosen.reference_py.read_bytes().replace(b"\n", b"\r\n"))
    options = {"cwd": folder, "env": {"TMPDIR": str(folder), "HPCBENCH_THREADS": "1"}}
    grade = Grade(**hpcbench_json("grade", chosen.folder, "très vite.txt", "--language", "python", **options))
    assert (grade.status, grade.kind, grade.threads) == ("ok", "final", 1)
    assert "95% interval" in hpcbench("grade", "./axpy", "axpy/reference.c", "--flag=-O2", **options).stdout
    assert sorted(each.name for each in folder.iterdir()) == ["axpy", "très vite.txt"]


def test_a_negative_verdict_exits_1():
    done = hpcbench(
        "grade", AXPY.folder, HERE / "faulty/never_returns.c", "--timeout", "0.2", "--kind", "score", code=1
    )
    assert "timeout" in done.stdout and "limit of 0.2 s" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["grade", "saxpi", AXPY.reference_c], 'Did you mean "saxpy"'),
        (["grade", AXPY.folder, "missing.c"], "missing.c: cannot read it"),
        (["grade", AXPY.folder, AXPY.folder / "manifest.yaml"], "--language"),
        (["grade", AXPY.folder, AXPY.reference_c, "--timeout", "0"], "--timeout: should be greater than 0"),
        (["grade", AXPY.folder, AXPY.reference_c, "--preset", "XL"], 'no preset "XL"'),
        (["judge", "--kernels", "saxpy"], "HPCBENCH_JUDGE_TOKEN"),
        (["kernels", "new", "two words"], "cannot name a function"),
        (["kernels", "new", "saxpy"], "exists already"),
    ],
)
def test_a_mistake_exits_2(arguments, cause, tmp_path):
    assert cause in hpcbench(*arguments, code=2, cwd=tmp_path).stderr


def test_the_judge_command_serves_until_it_is_terminated(tmp_path):
    command = [
        sys.executable,
        "-m",
        "hpcbench",
        "judge",
        "--kernels",
        AXPY.folder,
        "--shard",
        tmp_path / "a.db",
        "--json",
    ]
    with subprocess.Popen(command, env=os.environ | {"HPCBENCH_JUDGE_TOKEN": TOKEN}, stdout=subprocess.PIPE) as judge:
        try:
            id_ = Client(json.loads(judge.stdout.readline())["url"]).grade("/score", reference())["id"]
        finally:
            judge.terminate()
    assert judge.returncode == 0
    assert [row["id"] for row in rows(tmp_path / "a.db", "grades")] == [id_]


def test_a_c_preview_imports_no_heavy_library():
    code = """
import sys
import hpcbench.judge.build.languages
assert "numpy" not in sys.modules
from hpcbench.judge import local
from hpcbench.judge.service import server as service
from tests.judge.support import kernel, reference
assert local.grade_source(kernel("axpy"), reference(), local.Grading(), local.Kind.SCORE).correct
print({"scipy", "numba", "pandas"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=HERE.parent.parent, text=True) == "set()\n"


def test_profile_prints_the_report():
    assert "Vectorization, by gcc" in hpcbench("profile", AXPY.folder, AXPY.reference_c).stdout


def test_calibrate_counts_unchanged_grades():
    result = hpcbench_json("calibrate", "--kernels", AXPY.folder, "--grades", "1")  # too few to raise an alarm
    assert result["grades"] == 1
    assert result["coverage"] + result["confirmed_rate"] == 1


def test_calibration_raises_an_alarm_above_5_percent(grade):
    base = grade("axpy", reference())
    no, yes = (base.model_copy(update={"confirmed": each}) for each in (False, True))
    assert [summarize([yes] * count + [no] * (200 - count)).sound for count in (0, 18, 19)] == [True, True, False]


def test_a_new_kernel_is_listed_shown_and_admitted_until_it_is_broken(tmp_path):
    folder = tmp_path / "benchmarks" / "machine_learning" / "mine"
    hpcbench("kernels", "new", "mine", "--track", "machine_learning", cwd=tmp_path)
    listed = hpcbench_json("kernels", "list", "mine", "--workspace", tmp_path)
    assert listed == [{"kernel": "mine", "track": "machine_learning", "level": 1}]
    assert "void mine(double scale," in hpcbench("kernels", "show", "mine", cwd=tmp_path).stdout
    assert hpcbench_json("kernels", "check", "mine", cwd=tmp_path)[0]["status"] == "ok"
    (folder / "reference.c").write_text(hpcbench("kernels", "show", "mine", "--stub", cwd=tmp_path).stdout)
    assert "never written" in hpcbench("kernels", "check", "mine", cwd=tmp_path, code=1).stdout


def test_a_kernel_is_shown_with_the_baseline_of_the_languages_device():
    shown = hpcbench_json("kernels", "show", "adamw_step", "--language", "triton")
    assert shown["baseline"] == "torch"
