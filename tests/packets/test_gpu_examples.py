"""Every GPU example on the shipped pages is a whole submission, which the judge compiles for gfx950."""

import re

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Device, Kind, Language
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.judge.local import local_judge
from tests.judge.support import kernel_of, need_language
from tests.packets.test_examples import PACKETS, blocks

FENCES = {Language.TRITON: "python", Language.FLYDSL: "python", Language.HIP: "cpp"}


def array(*shape, dtype="float32", intent="in"):
    return {"dtype": dtype, "shape": list(shape), "intent": intent}


# Each one's args, and the body of its reference.
COMPUTATIONS = {
    "power_spectrum": ({"re": array("N"), "im": array("N"), "out": array("N", intent="out")}, "re * re + im * im"),
    "cauchy_loss": (
        {"scale": {"dtype": "float32", "range": [1, 2]}, "x": array("N"), "out": array(1, intent="out")},
        "np.log1p((x / scale) ** 2).sum()",
    ),
    "total_variation": ({"x": array("N", "K"), "out": array("N", intent="out")}, "abs(np.diff(x)).sum(axis=1)"),
    "best_match": (
        {
            "a": array("N", "K", dtype="bfloat16"),
            "b": array("N", "K", dtype="bfloat16"),
            "out": array("N", intent="out"),
        },
        "(np.float32(a) @ np.float32(b).T).max(axis=1)",
    ),
    "gram_matrices": (
        {"x": array("N", 16, "K", dtype="bfloat16"), "out": array("N", 16, 16, intent="out")},
        "np.float32(x) @ np.float32(x).mT",
    ),
}


def examples():
    for language, fence in FENCES.items():
        sources = blocks(PACKETS / "lang-skills" / language, fence)
        assert sources
        for source in sources:
            (name,) = (each for each in COMPUTATIONS if f" {each}(" in source)
            yield pytest.param(language, source, name, id=f"{language}-{name}")


@pytest.fixture(scope="module")
def judge():
    if find_gpus():
        pytest.skip("this is the judge's path for a machine with no GPU")
    with local_judge([], Grading(), Device.GPU) as local:
        yield local


@pytest.mark.full
@pytest.mark.parametrize(("language", "source", "name"), list(examples()))
def test_an_example_compiles_for_gfx950_without_spills(judge, tmp_path, language, source, name):
    need_language(language)
    args, value = COMPUTATIONS[name]
    kernel = kernel_of(tmp_path, name, args, f"out[:] = {value}", N=3001, K=64)
    result = judge.grade(kernel, Source(language=language, source=source), Kind.SCORE)
    assert result.status == "compiled", result.detail
    assert "Compiled for gfx950" in result.detail
    assert set(re.findall(r"(\d+) spills", result.detail)) == {"0"}
    assert ("outputs were right" in result.detail) == (language == "triton" and name != "best_match")
