"""An import on a real Slurm cluster."""

import shutil

import pytest

from tests.lab import source
from tests.support import wait_for

pytestmark = pytest.mark.full


def test_an_import_is_graded_and_closed_from_its_frozen_files(lab):
    for kernel in ("times2", "times3"):
        lab.write(f"answers/{kernel}.c", source(kernel))
    lab.experiment(imports={"theirs": "answers"})
    lab.submit()
    shutil.rmtree(lab.root / "answers")
    wait_for(lambda: lab.json("runs")[0]["state"] == "complete", 280)

    answers = lab.answers()
    assert list(answers.outcome) == ["solved", "solved", "failed"]
    assert list(answers["pass"].dropna()) == ["closing", "closing"]
    assert {job.spec.setup.operations.executor for job in lab.jobs().values()} == {"slurm"}
