import re

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Baseline, Device, Language, Preset
from hpcbench.kernels.loading import load_kernel
from tests.judge.support import changed_kernel, kernel
from tests.support import hpcbench


def test_a_manifest_keeps_its_order(tmp_path):
    sizes = ("{M: {M: 200, N: 300}}", "{S: {N: 3, M: 2}, M: {M: 2k, N: 3e3}}\nlanguages: c")
    chosen = changed_kernel(tmp_path, "row_max", manifest_yaml=sizes)
    assert list(chosen.sizes(Preset.M).items()) == [("N", 3000), ("M", 2000)]
    assert chosen.outputs == ("top",)
    assert [chosen.allows(language, Device.CPU) for language in (Language.C, Language.CPP)] == [True, False]


def test_a_baseline_is_never_swapped(tmp_path):
    chosen = changed_kernel(tmp_path, "axpy", reference_c=None)
    assert (kernel("axpy").baseline(None), chosen.baseline(None)) == ("c", "numpy")
    with pytest.raises(UserError, match=r"needs a reference\.c"):
        chosen.baseline(Baseline.C)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("summary", "sumary", r'manifest.yaml:2: sumary: unknown key. Did you mean "summary"'),
        ("level: 1", "level: 4", r":1: level: should be less than or equal to 3"),
        ("level: 1", "level: 1\nlevel: 2", r':2: duplicate key "level"'),
        ("shape: [N]}", "shape: [K]}", r':6: args.x: no size symbol "K"'),
        ("float64, range", "double, range", r':5: args.a.dtype: "double" is not allowed'),
        (", intent: inout", "", "no output to check"),
        ("[0.5, 2]", "[2, 0.5]", "lowest, highest"),
        ("range: [0.5, 2]", "intent: out", r"shape: \[1\]"),
        ("  a:", "  N:", "has this name too"),
        ("  a:", "  double:", "cannot name"),
        ("S: {N: 512}", "S: {K: 512}", "the same symbols"),
        ("args:", "symbols: {N: {multiple_of: 64}}\nargs:", "multiple of 64"),
        ("args:", "tolerance: {relative: 0.1}\nargs:", "reason: this key is required"),
        ("float64, shape: [N]}", "uint8, shape: [N], range: [-1, 3]}", "uint8 cannot hold"),
        ("float64, shape: [N]}", "int32, shape: [N], range: [0.2, 0.8]}", "int32 cannot hold"),
        ("args:", "args:\n" + "".join(f"  s{i}: {{dtype: int8}}\n" for i in range(60)), "at most 56"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        changed_kernel(tmp_path, "axpy", manifest_yaml=(old, new))


def test_loading_runs_no_code_and_needs_the_reference(tmp_path):
    chosen = changed_kernel(tmp_path, "axpy", reference_py=("def", "raise SystemExit\ndef"))
    chosen.reference_py.unlink()
    with pytest.raises(UserError, match=r"reference\.py: cannot read it"):
        load_kernel(chosen.folder)


@pytest.mark.parametrize(
    ("old", "new"),
    [("shape: [N]}", "shape: [CODE]}"), ("range: [0.5, 2]", "value: CODE"), ("args:", "flops: CODE\nargs:")],
    ids=["shape", "value", "flops"],
)
def test_an_expression_is_never_run(tmp_path, monkeypatch, old, new):
    monkeypatch.chdir(tmp_path)
    code = "open('ran', 'w').write('1')"
    with pytest.raises(UserError, match=r"manifest\.yaml:\d+: .*not allowed"):
        changed_kernel(tmp_path, "axpy", manifest_yaml=(old, new.replace("CODE", f'"{code}"')))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("command", ["grade", "check"])
def test_a_preset_that_does_not_fit_memory_is_refused_before_anything_is_drawn(tmp_path, command):
    """No machine can map this much, so a missed refusal fails at once too."""
    huge = changed_kernel(tmp_path, "axpy", manifest_yaml=("S: {N: 512}", "S: {N: 1e14}"))
    if command == "grade":
        said = hpcbench("grade", huge.folder, huge.reference_c, "--preset", "S", code=2).stderr
    else:
        said = hpcbench("kernels", "check", huge.folder, code=1).stdout
    assert re.search(r"axpy/manifest\.yaml: preset S needs [\d,.]+ GiB.*Choose a smaller preset", said), said
