"""Work that is done beside a grade, or after its reply, must change no verdict."""

from dataclasses import replace

import psutil
import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Device, Flaw, Kind, Language, Status
from hpcbench.judge.backends.gpu import backend
from hpcbench.judge.backends.gpu.operations import GpuOperations
from hpcbench.judge.host.gpus import NO_GPU, NVIDIA
from hpcbench.judge.local import local_judge
from hpcbench.judge.protocol.backend import GradeOrder
from tests.judge.gpu import tasks
from tests.judge.gpu.support import implementation, shipped
from tests.lab import Lab


@pytest.fixture(scope="module")
def judge():
    """Main memory stands in for the GPU."""
    with local_judge([], Grading(preset="S"), Device.GPU) as local:
        yield replace(local, lane=replace(local.lane, gpu=NO_GPU))


@pytest.mark.parametrize(("other", "built"), [("sm_90", b"library"), ("sm_80", None)])
def test_a_source_is_built_ahead_only_if_every_gpu_could_run_the_result(judge, monkeypatch, other, built):
    gpus = [replace(NO_GPU, vendor=NVIDIA, architecture=architecture) for architecture in ("sm_90", other)]
    monkeypatch.setattr(backend, "find_gpus", lambda: gpus)
    monkeypatch.setattr(judge.grader.gpu.resources.builder, "build", lambda source, context: b"library")
    order = GradeOrder(shipped("softmax"), implementation("softmax", Language.CUDA), judge.grading, Kind.SCORE)
    context = judge.grader.context(judge.grading, replace(judge.lane, gpu=gpus[0]))
    assert judge.grader.gpu.build_ahead(order, context) == built


@pytest.mark.full
def test_an_interrupted_call_spoils_no_later_one(judge, monkeypatch):
    pytest.importorskip("torch")
    kernel = shipped("softmax")
    source = Source(language=Language.PYTHON, source=kernel.reference_torch.read_text())
    client = judge.grader.gpu._client(NO_GPU)
    receive = client._receive
    messages = []

    def interrupted_before_the_reply():
        if messages:
            raise KeyboardInterrupt
        messages.append(receive())

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(client, "_receive", interrupted_before_the_reply)
        client.call(judge.context, GpuOperations.prepare, kernel)

    grade = judge.grade(kernel, source, Kind.SCORE)
    assert grade.status is Status.OK, grade.detail
    assert frozen_workers(judge, kernel) == 2, "the baseline's, and one that is ready for the next source"


@pytest.mark.full
@pytest.mark.parametrize(("call_timeout", "workers"), [(0.99, 1), (None, 2)])
def test_the_next_worker_opens_beside_the_last_cases_unless_their_limit_is_tight(
    judge, tmp_path_factory, call_timeout, workers
):
    """The answer fails in those cases, so its grade starts no worker later."""
    pytest.importorskip("torch")
    problems = {"relu": tasks.problem(*tasks.PROBLEMS["relu"])}
    kernel = tasks.add_problems(Lab(tmp_path_factory.mktemp("lab")), tmp_path_factory.mktemp("copy"), problems)["relu"]
    source = Source(language=Language.PYTHON, source=tasks.answer(tasks.ANSWERS["the file's batch"][1]))
    limited = replace(judge, grading=judge.grading.model_copy(update={"call_timeout": call_timeout}))
    assert limited.grade(kernel, source, Kind.SCORE).flaw is Flaw.SIZE
    assert frozen_workers(limited, kernel) == workers


def frozen_workers(judge, kernel):
    client = judge.grader.gpu._client(NO_GPU)
    client.call(judge.context, GpuOperations.prepare, kernel)  # it follows the last grade's clean-up
    descendants = psutil.Process(client._process.pid).children(recursive=True)
    return sum(each.status() == psutil.STATUS_STOPPED for each in descendants)
