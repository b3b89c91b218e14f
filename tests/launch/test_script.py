"""Scripted replies that name a kernel's implementation."""

import json

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.paths import Workspace
from hpcbench.kernels.selectors import Catalog
from hpcbench.runtime.serving.scripted.replies import find_implementations, read_script
from tests.lab import Lab, source
from tests.support import ROOT

CATALOG = Catalog(Workspace(ROOT, ROOT))


def test_the_gpu_demo_writes_each_kernels_own_source():
    path = ROOT / "envs/scripted-replies-gpu.yaml"
    script, files = read_script(path), find_implementations(path, CATALOG)
    for kernel in CATALOG.tag("demo-gpu"):
        for language, name in (("triton", "triton.py"), ("hip", "hip.hip")):
            reply = script.reply([{"role": "user", "content": f"Kernel: {kernel.id}\nLanguage: {language}\n"}])
            expected = (kernel.folder / "implementations" / name).read_text()
            assert reply.with_source(files).arguments == {"source": expected}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"call": "write", "implementation": "softmx/triton.py"}, 'Did you mean "softmax"'),
        ({"call": "write", "implementation": "softmax/tritn.py"}, 'Did you mean "softmax/triton.py"'),
        ({"call": "write", "implementation": "softmax/../reference.c"}, "no implementation"),
        ({"call": "write", "implementation": "softmax/triton.py", "arguments": {"source": ""}}, "no `arguments`"),
        ({"implementation": "softmax/triton.py"}, "call: write"),
    ],
)
def test_a_bad_implementation_is_refused_with_its_place(tmp_path, reply, message):
    (path := tmp_path / "replies.yaml").write_text(json.dumps({"conversations": [{"replies": [reply]}]}))
    with pytest.raises(UserError, match=rf"replies\.yaml:1: .*{message}"):
        find_implementations(path, CATALOG)


@pytest.mark.full
def test_a_run_submits_the_implementation_and_notices_an_edit(tmp_path):
    lab, file = Lab(tmp_path), "benchmarks/loop_level_reasoning/times2/implementations/c.c"
    lab.write(file, source("times2"))
    lab.write("tags/tiny.txt", "times2")
    lab.script(lambda kernel: [{"call": "write", "implementation": "times2/c.c"}, {"call": "submit"}])
    lab.experiment(models=["scripted"], languages=["c"])
    lab.submit()
    assert {grade.status for job in lab.jobs() for grade in lab.history(job).grades.values()} == {"ok"}
    lab.write(file, source("times2", 7))
    assert "the implementation times2/c.c changed" in lab.submit(code=2)
