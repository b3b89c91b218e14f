"""nvcc's flags as hipcc takes them. On ROCm, torch translates an extension's source and leaves its flags alone."""

import re
from collections.abc import Iterable

FLUSH = "-fgpu-flush-denormals-to-zero"
APPROXIMATE = "-fno-hip-fp32-correctly-rounded-divide-sqrt"
# hipcc's flags for an nvcc flag's name and value.
# Fast math is not clang's -ffast-math, which also assumes that no value is infinite.
COUNTERPARTS = {
    ("use_fast_math", ""): (FLUSH, APPROXIMATE, "-fgpu-approx-transcendentals"),
    ("ftz", "true"): (FLUSH,),
    ("prec-div", "false"): (APPROXIMATE,),
    ("prec-sqrt", "false"): (APPROXIMATE,),
    ("fmad", "false"): ("-ffp-contract=off",),
}
FOR_THE_HOST = ("Xcompiler", "compiler-options")
WITH_A_VALUE = (
    *FOR_THE_HOST,
    *("ftz", "prec-div", "prec-sqrt", "fmad", "maxrregcount", "threads", "Xptxas", "ptxas-options", "Xcudafe"),
    *("arch", "gpu-architecture", "code", "gpu-code", "gencode", "generate-code"),
)
SWITCHES = (
    *("use_fast_math", "expt-relaxed-constexpr", "expt-extended-lambda", "extended-lambda"),
    *("lineinfo", "generate-line-info", "extra-device-vectorization", "restrict"),
)


def for_hipcc(flags: Iterable[str]) -> list[str]:
    """Replace each flag that sets the arithmetic, and drop those that only tune NVIDIA's code or name its GPUs."""
    translated: list[str] = []
    remaining = iter(flags)
    for flag in remaining:
        name, *given = re.split("[= ]", flag.lstrip("-"), maxsplit=1)
        if not flag.startswith("-") or name not in (*WITH_A_VALUE, *SWITCHES):
            translated.append(flag)
            continue
        value = ""
        if name in WITH_A_VALUE:
            value = given[0] if given else next(remaining, "")
        if name in FOR_THE_HOST:
            translated += value.split(",")
        else:
            translated += COUNTERPARTS.get((name, value), ())
    return translated
