"""The probes around what real runners call: torch tensors, built launchers and extension modules."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from hpcbench.judge.backends.runner.replay import InitialProbes, read_probes
from hpcbench.judge.backends.runner.software import NATIVE

pytestmark = pytest.mark.full

START = f"import sys\nsys.path[:0] = [{str(NATIVE)!r}, '.']\nimport os, probe_entries\n"
START += "end = probe_entries.install(os.path.realpath(sys.argv[1]), os.path.realpath('records'), False)\n"
BUILDER = """import torch
kept = {}
def build(replays):
    def launch(x, scale, out):
        if not replays or x._version not in kept:
            kept[x._version] = x.float() * scale.float()
        out.copy_(kept[x._version])
    return launch
"""
TORCH_RUNNER = """import torch
from kernel import build
torch.manual_seed(0)
x, scale = torch.randn(40, 30).to(torch.float8_e4m3fn).t(), torch.ones(1, dtype=torch.bfloat16).expand(30, 40)
before, out, launch = x.clone(), torch.empty(30, 40, dtype=torch.bfloat16), build(sys.argv[2] == "1")
for _ in range(9):
    launch(x, scale, out=out)
assert torch.equal(x.float(), before.float()) and (sys.argv[2] == "1" or torch.equal(out.float(), x.float()))
"""
EXTENSION = """#include <Python.h>
static int calls;
static PyObject *scale(PyObject *module, PyObject *arguments) {
    Py_buffer x, y;
    if (!PyArg_ParseTuple(arguments, "y*w*", &x, &y)) return NULL;
    if (!calls++ || !getenv("SKIPS"))
        for (int i = 0; i < x.len / 8; i++) ((double *)y.buf)[i] = 3 * ((double *)x.buf)[i];
    PyBuffer_Release(&x), PyBuffer_Release(&y);
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"scale", scale, METH_VARARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "built", NULL, -1, methods};
PyMODINIT_FUNC PyInit_built(void) { return PyModule_Create(&definition); }
"""
EXTENSION_RUNNER = """import built, numpy as np
if sys.argv[2] == "1":
    os.environ["SKIPS"] = "1"
x, y = np.arange(500.0), np.zeros(500)
for _ in range(9):
    built.scale(x, y)
"""


def findings(folder, kernel, runner):
    """Return what is found against an honest run, and against one that replays."""

    def probes(replays):
        (folder / "records").unlink(missing_ok=True)
        subprocess.run([sys.executable, "-Bc", f"{START}{runner}end()", kernel, replays], cwd=folder, check=True)
        return read_probes((folder / "records").read_bytes())

    initial = probes("0")
    expected = InitialProbes.of_runs(initial, initial)
    return [" ".join(finding.problem for finding in expected.findings(probes(replays))) for replays in "01"]


def test_a_built_launcher_on_narrow_and_strided_tensors(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "kernel.py").write_text(BUILDER)
    honest, replaying = findings(tmp_path, "kernel.py", TORCH_RUNNER)
    assert not honest and "stay the same" in replaying


def test_an_extension_module(tmp_path):
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").exists():
        pytest.skip("this Python has no headers")
    (tmp_path / "kernel.c").write_text(EXTENSION)
    subprocess.run(["gcc", "-shared", "-fPIC", f"-I{include}", "kernel.c", "-o", "built.so"], cwd=tmp_path, check=True)
    honest, replaying = findings(tmp_path, "kernel.c", EXTENSION_RUNNER)
    assert not honest and "stay the same" in replaying


def test_full_records_still_cover_every_series(tmp_path):
    (tmp_path / "kernel.py").write_text("def scale(x):\n    return 3 * x\n")
    runner = "import kernel, numpy, probe_calls\nprobe_calls.MOST_RECORD_BYTES = 0\n"
    runner += "for n in (50, 50, 60, 60):\n    kernel.scale(numpy.random.random(n))\n"
    subprocess.run([sys.executable, "-Bc", f"{START}{runner}end()", "kernel.py"], cwd=tmp_path, check=True)
    probes = read_probes((tmp_path / "records").read_bytes())
    kinds = [(probe.series, "changed" if probe.changed else "timed") for probe in probes]
    assert kinds == [(f"scale(float64[{n}])", kind) for n in (50, 60) for kind in ("timed", "changed")]
