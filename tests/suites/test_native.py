"""`suite check` of native kernels, and the sandbox around their code. The kernels are written here, as adapted."""

import json

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Device
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.reference import Reference
from hpcbench.suites.common.interface import CheckRequest
from hpcbench.suites.common.native import checking as native
from tests.support import need

OWN = "import numpy as np\ndef case(N):\n    x = np.linspace(1, 2, N)\n    return {{'x': x}}, {{'y': {} * x}}\n"
CONSTANT = "def inputs(rng, N):\n    return {'x': [1.5] * N}\n"
POSITIVE = "def inputs(rng, N):\n    return {'x': rng.random(N)}\n"


def adapted(root, name, body="y[:] = 2 * x", own=2, before="", protocol=None, **keys):
    folder = root / name
    folder.mkdir()
    arrays = {"x": {"dtype": "float64", "shape": ["N"]}, "y": {"dtype": "float64", "shape": ["N"], "intent": "out"}}
    origin = {"suite": "s", "format": "npbench", "task": name, "protocol": protocol}
    manifest = {"level": 1, "summary": "", "origin": origin, "sizes": {"S": {"N": 100}}, "args": arrays, **keys}
    (folder / "manifest.yaml").write_text(json.dumps(manifest))
    (folder / "reference.py").write_text(f"{before}\ndef {name}(x, y):\n    {body}\n")
    (folder / "reference_torch.py").write_text(f"def {name}(x, y):\n    {body}\n")
    (folder / "own.py").write_text(OWN.format(own))
    return load_kernel(folder)


def check(kernels, device=None, **grading):
    checking = CheckRequest(workspace=Workspace.find(), grading=Grading(**grading), device=device)
    return {each.kernel: each for each in native.check(kernels, checking)}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("native")


@pytest.fixture(scope="module")
def checks(root):
    kernels = [
        adapted(root, "sound"),
        adapted(root, "miswrapped", own=3),
        adapted(root, "constant", before=CONSTANT),
        adapted(root, "declared", before=CONSTANT, protocol="fixed"),
        adapted(root, "zero", "y[:] = 0", own=0, protocol="fixed"),
        adapted(root, "relu", "y[:] = x * (x > 0)", own=1, before=POSITIVE),
        adapted(root, "copy", "y[:] = x", own=1),
        adapted(root, "coarse", tolerance={"relative": 1e-3, "reason": "a test"}),
        adapted(root, "lax", tolerance={"relative": 0.9, "reason": "a test"}),
        adapted(root, "lacking", packages=["no_such_package"]),
        adapted(root, "undeclared", before="import yaml"),
        adapted(root, "writes", before=f"open({str(root / 'escaped')!r}, 'w')"),
        adapted(root, "hangs", "while True: pass"),
        adapted(root, "greedy", "bytearray(2**33)"),
        adapted(root, "exits", "import os; os._exit(0)"),
    ]
    return check(kernels, call_timeout=2)


def test_a_sound_kernel_is_ok_and_shortcuts_were_tried(checks):
    found = {
        name: (each.inputs, each.empty_passes, each.zeros_pass) for name, each in checks.items() if each.status == "ok"
    }
    assert found == {
        "sound": ("seeded", False, False),
        "declared": ("fixed", False, False),
        "relu": ("seeded", False, False),
    }
    assert checks["zero"].zeros_pass


@pytest.mark.parametrize(
    ("kernel", "status", "detail"),
    [
        ("miswrapped", "refused", "fails against the suite's own output"),
        ("constant", "refused", "Its protocol must be fixed"),
        ("zero", "refused", 'The check "zeros fails" failed'),
        ("copy", "refused", "a copy of the input"),
        ("coarse", "refused", "the next lower precision"),
        ("lax", "refused", "passes"),
        ("lacking", "unchecked", "It needs no_such_package"),
        ("undeclared", "refused", "No module named 'yaml'"),
        ("writes", "refused", "(reference.py:1)"),
        ("hangs", "refused", "took longer than 2 s"),
        ("greedy", "refused", "MemoryError"),
        ("exits", "refused", "ended its process (exit code 0)"),
    ],
)
def test_any_other_says_why_it_is_not(checks, root, kernel, status, detail):
    assert checks[kernel].status == status
    assert detail in checks[kernel].detail
    assert not (root / "escaped").exists()


def test_small_elements_count_if_another_scale_shows_them(tmp_path):
    wide = "import numpy as np\ndef inputs(rng, N):\n    return {'x': rng.uniform(-300, 300, N)}\n"
    bodies = {"saturates": "1 / (1 + np.exp(-x))", "fades": "x * 0.1 ** np.arange(len(x))"}
    kernels = [adapted(tmp_path, name, f"y[:] = {body}", f"{body} + 0", wide) for name, body in bodies.items()]
    checks = check(kernels)
    assert checks["saturates"].status == "ok" and "small elements count" in checks["fades"].detail, checks


def test_an_input_that_a_suite_lists_as_an_output_refuses_no_kernel(tmp_path):
    kernel = adapted(tmp_path, "kept")
    manifest = json.loads((kernel.folder / "manifest.yaml").read_text())
    manifest["args"]["x"]["intent"] = "inout"
    (kernel.folder / "manifest.yaml").write_text(json.dumps(manifest))
    (kernel.folder / "own.py").write_text(OWN.format("2 * x, 'x': 1"))
    checked = check([load_kernel(kernel.folder)])["kept"]
    assert checked.status == "ok", checked.detail


def test_a_suite_s_code_is_never_run_in_the_judge_s_process(tmp_path):
    with pytest.raises(UserError, match="only in the sandbox"):
        Reference(adapted(tmp_path, "k", before=f"open({str(tmp_path / 'ran')!r}, 'w')"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.full
def test_a_torch_reference_is_checked_for_a_gpu(tmp_path):
    pytest.importorskip("torch")
    kernels = [adapted(tmp_path, "sound", before="import torch", packages=["torch"]), adapted(tmp_path, "off", own=3)]
    checks = check(kernels, Device.GPU)
    assert (checks["sound"].status, checks["sound"].zeros_pass) == ("ok" if find_gpus() else "unchecked", False), checks
    assert "fails against the suite's own output" in checks["off"].detail


@pytest.mark.full
def test_bubblewrap_needs_no_fork_server(tmp_path):
    need("bwrap")
    kernel = adapted(tmp_path, "sound", before="import scipy", packages=["scipy"])
    assert check([kernel], isolation="bubblewrap")["sound"].status == "ok"
