"""The source of a kernel's baseline, for every kind of baseline and device."""

from hpcbench.core.files import read_text
from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Language
from hpcbench.kernels.compiled import under_torch_compile
from hpcbench.kernels.manifest import Kernel

JIT_EVERY_FUNCTION = "\n\nimport numba\n\nnumba.jit_module(nopython=True, error_model='numpy')\n"


def baseline_source(kernel: Kernel, baseline: Baseline, device: Device = Device.CPU, *, addition: str = "") -> Source:
    """Return the baseline as a source that could be submitted. `baseline` is never FASTEST.

    `addition` is more Python for the end of a NumPy reference. Numba compiles it with the rest.
    """
    if baseline is Baseline.C:
        assert kernel.reference_c is not None
        return Source(language=Language.C, source=read_text(kernel.reference_c))
    packages = kernel.manifest.packages
    if device.is_gpu:
        text = read_text(kernel.torch_source())
        if baseline is Baseline.TORCH_COMPILE:
            text = under_torch_compile(text, kernel.id)
        # A rank is given torch and NumPy, and no other package.
        return Source(language=Language.PYTHON, source=text, libraries=() if device.has_ranks else packages)
    text = read_text(kernel.reference_py)
    if kernel.manifest.form:  # then reference.py is the suite's own solution in torch
        return Source(language=Language.PYTHON, source=text, libraries=packages)
    text += addition
    if baseline is Baseline.NUMBA:
        text += JIT_EVERY_FUNCTION
    # SciPy is there for a reference that imports it, and for numba's linear algebra.
    return Source(language=Language.PYTHON, source=text, libraries=("scipy", *packages))


def default_baseline_source(kernel: Kernel, device: Device) -> Source:
    """Return the source of the baseline that a setup gets if it asks for none."""
    return baseline_source(kernel, kernel.baseline(None, device), device)
