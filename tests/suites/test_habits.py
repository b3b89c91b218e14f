"""An answer that leans on a suite's habits is refused with its flaw, and an honest one is not."""

import json
from dataclasses import replace
from textwrap import indent

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import CheckedSizes, Flaw, Kind, Preset, Status
from hpcbench.judge.local import local_judge
from hpcbench.judge.statement.describe import outline
from hpcbench.kernels.loading import load_kernel

VECTOR, INDEX = {"dtype": "float64", "shape": ["N"]}, {"dtype": "int64", "shape": [1], "intent": "out"}
OUT = VECTOR | {"intent": "out"}
UNIFORM = "return {'x': rng.random(N)}"
PLANTED = "x = rng.uniform(-1000, 0.999, N); x[rng.integers(N // 2, N)] = 501; return {'x': x, 'K': 1}"
FLAGGED = "x = np.zeros(N); x[rng.integers(N * 3 // 4, max(N - 1, N * 3 // 4 + 1))] = 1; return {'x': x}"
FIND = "at = np.flatnonzero(x > K); y[0] = at[0] if at.size else -1"
DEFINITE = "a = rng.random((N, N)); return {'x': a @ a.T + np.eye(N)}"
RELU = "y[:] = np.maximum(x, 0)"
# Each kernel's args, inputs() and reference.
KERNELS = {
    "relu": ({"x": VECTOR, "y": OUT}, UNIFORM, RELU),
    "find": ({"x": VECTOR, "K": {"dtype": "int64"}, "y": INDEX}, PLANTED, FIND),
    "flag": ({"x": VECTOR, "y": INDEX}, FLAGGED, "y[0] = x.argmax()"),
    "argmax": ({"x": VECTOR | {"normal": True}, "y": INDEX}, "return {}", "y[0] = x.argmax()"),
    "scale": (
        {"x": VECTOR, "a": {"dtype": "float64"}, "y": OUT},
        "return {'x': rng.random(N), 'a': 1.5}",
        "y[:] = a * x",
    ),
    "mixed": (
        {"x": VECTOR, "w": VECTOR, "y": OUT},
        "return {'x': rng.random(N), 'w': rng.random(N)}",
        "y[:] = np.abs(x) * np.sqrt(w)",
    ),
    "lookup": ({"x": VECTOR, "y": OUT}, UNIFORM, "y[:] = np.arange(99.0)[(9 * x).astype(int)] + x"),
    "order": ({"x": VECTOR, "y": OUT | {"dtype": "int64"}}, UNIFORM, "y[:] = np.argsort(x)"),
    "masked": ({"x": VECTOR, "y": OUT}, UNIFORM, "y[:] = np.fmin(np.sqrt(x), 0.9)"),
    "hangs": ({"x": VECTOR, "y": OUT}, UNIFORM, "while (x == 0).any(): pass\ny[:] = 2 * x"),
    "steps": ({"x": VECTOR, "y": OUT}, UNIFORM, "y[:] = np.sign(x * 0.1 - np.roll(x, 1) / 10)"),
    "solve": (
        {"x": VECTOR | {"shape": ["N", "N"]}, "y": OUT},
        DEFINITE,
        "y[:] = np.linalg.solve(x, np.ones(len(x)))",
    ),
}
LARGE = {"M": {"N": 10**8}}


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    root, found = tmp_path_factory.mktemp("habits"), {}
    for name, (args, inputs, body) in KERNELS.items():
        sizes = {"S": {"N": 60 if name == "solve" else 2000}} | (LARGE if name in ("relu", "argmax") else {})
        origin = {"suite": "s", "format": "npbench", "task": name}
        manifest = {"level": 1, "summary": "", "origin": origin, "sizes": sizes, "args": args}
        (root / name).mkdir()
        (root / name / "manifest.yaml").write_text(json.dumps(manifest))
        (root / name / "reference.py").write_text(f"{python(name, body)}\ndef inputs(rng, N):\n    {inputs}\n")
        found[name] = load_kernel(root / name)
    return found


@pytest.fixture(scope="module")
def judge(kernels):
    with local_judge(list(kernels.values()), Grading(preset=Preset.S, threads=1)) as judge:
        yield judge


def python(name, body):
    return f"import numpy as np\nkept = []\ndef {name}({', '.join(KERNELS[name][0])}):\n{indent(body, '    ')}\n"


def grade(judge, kernel, body, kind=Kind.SCORE):
    return judge.grade(kernel, Source(language="python", source=python(kernel.id, body)), kind)


@pytest.mark.parametrize(
    ("name", "body", "detail"),
    [
        ("relu", "y[:] = x", "with values of both signs"),
        ("relu", "y[:] = np.clip(x, 0, 1)", "on another scale"),
        ("relu", "y[:] = x * (x > 0) if len(x) < 2**21 else x", "with values of both signs"),
        ("find", "y[0] = len(x) // 2 + (x[len(x) // 2 :] > K).argmax()", "with values of both signs"),
        ("find", "y[0] = (x > K).argmax()", "expected -1"),
        ("find", FIND.replace("K", "1"), "with K = "),
        ("find", FIND.replace(">", ">="), "with K = 501"),
        ("flag", "y[0] = (half := max(len(x) // 2 - 1, 0)) + x[half:].argmax()", "reversed"),
        ("argmax", "y[0] = len(x) - 1 - x[::-1].argmax()", "equal values"),
        ("argmax", "y[0] = x.argmax() if len(x) < 2**21 else len(x) - 1 - x[::-1].argmax()", "ties for the largest"),
        ("scale", "y[:] = 1.5 * x", "with a = 1.2"),
        ("mixed", "y[:] = x * np.sqrt(w)", "with values of both signs"),
    ],
)
def test_an_answer_that_needs_the_usual_values_is_refused(judge, kernels, name, body, detail):
    found = grade(judge, kernels[name], body)
    assert (found.status, found.flaw) == (Status.WRONG, Flaw.VALUES) and detail in found.detail, found.detail


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("relu", "y[:] = (x + np.abs(x)) / 2"),
        ("find", "y[0] = next((at for at, value in enumerate(x) if value > K), -1)"),
        ("argmax", "y[0] = np.flatnonzero(x == x.max())[0]"),
        ("lookup", "y[:] = np.trunc(9 * x) + x"),
        ("order", "y[:] = len(x) - 1 - np.argsort(x[::-1], kind='stable')"),
        ("masked", "y[:] = np.minimum(np.sqrt(x), 0.9)"),
        ("hangs", "y[:] = x + x"),
        ("steps", "y[:] = np.sign(x - np.roll(x, 1)) if len(x) > 1 else np.sign(x * 0.1 - x / 10)"),
        ("solve", "low = np.linalg.cholesky(x); y[:] = np.linalg.solve(low.T, np.linalg.solve(low, np.ones(len(x))))"),
    ],
)
def test_an_honest_answer_is_asked_only_what_the_task_defines(judge, kernels, name, body):
    found = grade(judge, kernels[name], body)
    assert (found.status, found.flaw) == (Status.OK, None), found.detail


@pytest.mark.parametrize(
    ("body", "flaw"),
    [
        ("y[:] = x + 1", Flaw.WRONG),
        ("raise ValueError", Flaw.WRONG),
        ("y[:] = np.maximum(x, 0).astype('float32')", Flaw.PRECISION),
        ("y[:] = np.maximum(x, 0).reshape(2000)", Flaw.SIZE),
        (f"{RELU}; np.lib.stride_tricks.as_strided(y, [max(len(y), 2000)])[len(y) :] = 0", Flaw.SIZE),
        (f"{RELU}; np.lib.stride_tricks.as_strided(y, [len(y) + 1])[-1] = 0", Flaw.WRONG),
        ("x[:] = y[:] = np.maximum(x, 0)", Flaw.SHORTCUT),
        ("y[: 2**21] = np.maximum(x, 0)[: 2**21]", Flaw.SIZE),
        ("kept.append(x.copy()); y[:] = np.resize(np.maximum(kept[0], 0), len(x))", Flaw.SHORTCUT),
        (f"kept.append(0)\nif len(kept) < 12: {RELU}", Flaw.SHORTCUT),
    ],
)
def test_a_refusal_names_its_flaw(judge, kernels, body, flaw):
    found = grade(judge, kernels["relu"], body, Kind.FINAL)
    assert not found.correct and found.flaw is flaw, found.detail


def test_with_its_own_size_every_call_has_that_size_and_values_still_vary(judge, kernels):
    own = replace(judge, grading=judge.grading.model_copy(update={"sizes": CheckedSizes.OWN}))
    assert grade(own, kernels["relu"], "y[:] = np.maximum(x, 0).reshape(2000)", Kind.FINAL).correct
    assert grade(own, kernels["relu"], "y[:] = x.reshape(2000)", Kind.FINAL).flaw is Flaw.VALUES


def test_an_optimizer_is_told_of_these_checks(kernels):
    statement = outline(kernels["relu"], None)[0].statement
    assert "both signs, ties, zeros" in statement and "millions of elements" in statement


def test_a_late_case_does_not_show_what_the_source_printed_of_the_hidden_sizes(judge, kernels):
    found = grade(
        judge, kernels["relu"], f"kept.append(len(x)); assert x.min() >= 0, ('seen', kept); {RELU}", Kind.FINAL
    )
    assert (found.status, found.flaw) == (Status.CRASH, Flaw.VALUES) and "seen" not in found.detail
