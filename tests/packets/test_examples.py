"""The CPU examples on the shipped pages build as the judge would build them, and give NumPy's answers."""

import ctypes
import re
import runpy
import subprocess

import numpy as np
import pytest

from hpcbench.core.terms import Language
from hpcbench.judge.build.languages import LANGUAGES
from tests.support import ROOT, need

PACKETS = ROOT / "hpcbench/packets"
CPU_LANGUAGES = (Language.C, Language.CPP, Language.FORTRAN, Language.PYTHON)
GUARD = 64


def blocks(folder, language):
    pages = "".join(page.read_text() for page in sorted(folder.rglob("*.md")))
    return re.findall(rf"^```{language}\n(.*?)^```$", pages, re.MULTILINE | re.DOTALL)


# Each computation yields its inputs, its one output and its sizes, from a single element up to the threaded paths.
def cauchy_loss(draw):
    for n in (1, 31, 33, 140_001):
        x = draw(n)
        yield (0.7, x), np.log1p((x / 0.7) ** 2).sum(keepdims=True), (n,)


def chebyshev_series(draw):
    for k, n in ((1, 1), (2, 63), (7, 65), (40, 1031)):
        c, x = draw(k), draw(n)
        yield (c, x), np.polynomial.chebyshev.chebval(x, c), (k, n)


def l1_distances(draw):
    for m, n, k in ((1, 1, 1), (3, 17, 2), (8, 16, 128), (71, 37, 261)):
        a, b = draw(m, k), draw(n, k)
        yield (a, b), np.abs(a[:, None] - b).sum(axis=2), (m, n, k)


def power_spectrum(draw):
    for n in (1, 60_001, 2**22 + 5):
        real, imaginary = draw(n), draw(n)
        yield (real, imaginary), real**2 + imaginary**2, (n,)


COMPUTATIONS = (cauchy_loss, chebyshev_series, l1_distances, power_spectrum)


def examples():
    for language in CPU_LANGUAGES:
        marks = [pytest.mark.full] if language in (Language.CPP, Language.FORTRAN) else []
        for source in blocks(PACKETS / "lang-skills" / language, language):
            (computation,) = (each for each in COMPUTATIONS if f" {each.__name__}(" in source)
            yield pytest.param(language, source, computation, marks=marks, id=f"{language}-{computation.__name__}")


def load(language, source, name, folder):
    toolchain = LANGUAGES[language]
    file, library = folder / toolchain.filename, folder / "example.so"
    file.write_text(source)
    if toolchain.compiler is None:
        function = runpy.run_path(str(file))[name]
        return lambda arguments, sizes: function(*arguments)
    need(toolchain.compiler)
    flags = [*toolchain.build_flags, "-fno-math-errno", "-fno-trapping-math", "-Wl,-z,defs"]
    subprocess.run([toolchain.compiler, *flags, file, "-o", library, "-lm"], cwd=folder, check=True)
    function = ctypes.CDLL(str(library))[name]
    return lambda arguments, sizes: function(
        *(ctypes.c_double(each) if isinstance(each, float) else each.ctypes for each in arguments),
        *map(ctypes.c_int64, sizes),
    )


@pytest.mark.parametrize(("language", "source", "computation"), list(examples()))
def test_an_example_gives_numpys_answer_and_writes_nowhere_else(language, source, computation, tmp_path):
    call, rng = load(language, source, computation.__name__, tmp_path), np.random.default_rng(0)
    for inputs, expected, sizes in computation(lambda *shape: rng.uniform(-1, 1, shape)):
        memory = np.full(expected.size + 2 * GUARD, np.nan)
        start = GUARD - memory.ctypes.data % 64 // 8
        output = memory[start : start + expected.size].reshape(expected.shape)
        call((*inputs, output), sizes)
        np.testing.assert_allclose(output, expected, rtol=1e-9, atol=1e-11)
        assert np.isnan(memory).sum() == 2 * GUARD


def test_the_playbooks_probe_builds(tmp_path):
    need("gcc")
    (source,) = blocks(PACKETS / "perf-playbook", "c")
    command = ["gcc", "-O3", "-march=native", "-fopenmp", "-Wall", "-Werror", "-xc", "-", "-o", tmp_path / "probe"]
    subprocess.run(command, input=source, text=True, check=True)


def test_no_example_is_a_shipped_kernel():
    kernels = {manifest.parent.name for manifest in (ROOT / "hpcbench/benchmarks").rglob("manifest.yaml")}
    assert kernels
    assert kernels.isdisjoint(each.__name__ for each in COMPUTATIONS)
