"""The NumPy front end for TVM. The judge compares what it lowers with NumPy, at sizes from 1 upwards."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

import hpcbench

pytestmark = pytest.mark.full

MANIFEST = """level: 1
summary: A test
sizes: {S: {M: 40, N: 50, D: 3}}
symbols: {D: {fixed: true}}
args:
  s: {dtype: float64}
  a: {dtype: float64, shape: [M, N]}
  w: {dtype: float64, shape: [D, "max(N, 2) + 1"]}
  k: {dtype: int32, shape: [N], range: [-3, 2]}
  y: {dtype: float64, shape: [M, N], intent: inout}
  z: {dtype: float64, shape: [N], intent: out}
"""
EXPRESSIBLE = {
    "slices": "y[1:, ::2] += a[:-1, ::-2] * s; y[-1] = a[0, ::-1]; z[:] = 1; z[len(z) // 2 :] = y[0, len(z) // 2 :]",
    "old values": "z[:] = y[0]; y[:] = y[::-1] + s; z += y[-1]",
    "views": "row, first = y[0], y[0, 0]; row *= 2; y += first; z[...] = row",
    "reductions": "y -= a.mean(1, keepdims=True) + np.max(a); z[:] = a.min(axis=0) + np.count_nonzero(k > 0)",
    "products": "y[:] = a @ (y.T @ a) + np.outer(a[:, 0], y[0]); z[:] = np.einsum('ij,ij->j', a, y)",
    "gathers": "z[:] = w[:, 1][k] + k // 2 + k % 2 + (k << 1 & 4); y[:] = np.where(a > s, np.exp(a) ** 2, abs(y))",
    "shapes": "t = np.ones(y.size); t += y.ravel() / len(y); y[:] = t.reshape(-1, len(z)); z[:] = np.arange(len(z))",
    "fixed loops": "z[:] = 0\n    for row in w: z += row[: len(z)].astype(np.float32)",
}
NOT_EXPRESSIBLE = {
    "for i in range(len(z)): z[i] = s": "a Python loop",
    "z[:] = s if s > 0 else 0": "a Python loop, branch",
    "z[:] = np.cumsum(a[0])": "cumsum",
    "y[a > 0] = 0": "a mask",
    "z[k] = s": "a write through an index array",
    "y.T[0] = s": "transposed",
}
IN_PLACE = "z[:] = s; y += a"
# One process lowers them all. TVM stays out of this one, where its LLVM would meet numba's and Triton's.
LOWER_EACH = """import contextlib, os, pathlib, sys
sys.modules["torch"] = None
from hpcbench.contrib.tvm.lower import lower
from hpcbench.core.terms import Language
from hpcbench.judge.statement.signatures import signature
from hpcbench.kernels.loading import load_kernel
for folder in sys.argv[1:]:
    os.chdir(folder)
    kernel = load_kernel(pathlib.Path("trial"))
    with contextlib.suppress(SystemExit):
        pathlib.Path("result").write_text(lower(kernel, signature(kernel, Language.C)))
"""


@pytest.fixture(scope="module")
def lowered(tmp_path_factory):
    """For each body, a folder with the kernel and its `result` or `reason`."""
    if not find_spec("tvm"):
        pytest.skip("apache-tvm is not installed")
    folders = {body: tmp_path_factory.mktemp("tvm") for body in (*EXPRESSIBLE.values(), *NOT_EXPRESSIBLE, IN_PLACE)}
    for body, folder in folders.items():
        (folder / "trial").mkdir()
        (folder / "trial/manifest.yaml").write_text(MANIFEST)
        (folder / "trial/reference.py").write_text(f"import numpy as np\ndef trial(s, a, w, k, y, z):\n    {body}\n")
    subprocess.run([sys.executable, "-c", LOWER_EACH, *folders.values()], check=True, timeout=200)
    return folders


@pytest.mark.parametrize("case", EXPRESSIBLE)
def test_it_computes_what_numpy_does(case, lowered):
    folder = lowered[EXPRESSIBLE[case]]
    assert (folder / "result").exists(), (folder / "reason").read_text()
    grade = hpcbench.grade(
        str(folder / "trial"), (folder / "result").read_text(), language="c", preset="S", kind="score"
    )
    assert grade.correct, grade.detail


@pytest.mark.parametrize("body", NOT_EXPRESSIBLE)
def test_it_refuses_what_is_no_tensor_expression(body, lowered):
    assert NOT_EXPRESSIBLE[body] in (lowered[body] / "reason").read_text()


def test_an_array_is_copied_only_if_an_old_value_is_read_after_it_is_overwritten(lowered):
    assert "void *tvm_old_y" not in (lowered[IN_PLACE] / "result").read_text()
    assert "void *tvm_old_y" in (lowered[EXPRESSIBLE["old values"]] / "result").read_text()
