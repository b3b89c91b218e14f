"""The inputs that a check tries, each with its expected outputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hpcbench.core.files import read_text
from hpcbench.judge.errors import JudgeError
from hpcbench.judge.host.guests import GuestError
from hpcbench.judge.local import LocalJudge
from hpcbench.judge.protocol.compare import magnitudes
from hpcbench.judge.protocol.edges import EdgeCase, solved
from hpcbench.judge.protocol.references import guest_memory
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.dtypes import is_real, numpy_dtype
from hpcbench.kernels.reference import Reference, Spread
from hpcbench.kernels.sizes import hidden_sizes

OWN = "own.py"


def own_case(judge: LocalJudge, reference: Reference, limit_s: float) -> EdgeCase:
    """Return the inputs and the outputs that the suite's own code gives, through the kernel's own.py."""
    kernel = reference.kernel
    context = judge.context
    sizes = kernel.sizes(judge.grading.preset)
    file = kernel.folder / OWN
    memory_bytes = guest_memory(kernel, context)
    try:
        with context.toolkit.guests.start(
            kernel.manifest.packages, readable=[kernel.folder], memory_bytes=memory_bytes, isolation=context.isolation
        ) as guest:
            guest.limit_s = limit_s
            guest.load(read_text(file), file)
            inputs, outputs = guest.call("case", **sizes)
    except GuestError as error:
        raise JudgeError(f"The suite's own code {error}") from None

    draw = reference.draw(sizes, 0, Spread.WHOLE)  # for any arg that own.py does not give
    expected = {}
    for name in kernel.outputs:
        arg = kernel.manifest.args[name]
        array = np.asarray(outputs.get(name, ()))
        if array.shape != arg.dimensions(sizes) or array.dtype.kind not in "biufV":  # V: the narrow reals
            raise JudgeError(f"The suite's own {name} is {array.dtype} of shape {array.shape}, unlike the manifest's.")
        expected[name] = np.ascontiguousarray(array, numpy_dtype(arg.dtype))
    draw = replace(draw, values=draw.values | reference.conformed(inputs, sizes))
    return EdgeCase(draw, expected, magnitudes(expected))


def hidden_case(judge: LocalJudge, reference: Reference, seeds: Seeds) -> EdgeCase:
    """Return a case at odd hidden sizes, or at the preset's own under `sizes: own`."""
    kernel = reference.kernel
    preset = judge.grading.preset
    if kernel.keeps_own_size(judge.grading.sizes):
        sizes = kernel.sizes(preset)
    else:
        sizes = hidden_sizes(kernel, preset, seeds.rng())[1]
    return solved(reference, reference.draw(sizes, seeds.of("hidden"), Spread.WHOLE))


def perturbations(case: EdgeCase) -> Iterator[tuple[str, int, float]]:
    """Yield each output's name, the index of its largest finite element, and a wrong value for that element."""
    for name, array in case.expected.items():
        wide = array.reshape(-1).astype(np.float64)
        finite = np.isfinite(wide)
        if not finite.any():
            continue
        index = int(np.where(finite, np.abs(wide), -1).argmax())
        if is_real(array.dtype):
            yield name, index, float(wide[index]) / 2 or 1
        else:
            yield name, index, int(array.flat[index]) ^ 1
