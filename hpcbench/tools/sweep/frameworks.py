"""Where a kernel keeps each framework's implementation, and what that needs of this machine."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text
from hpcbench.core.grade import MAX_SOURCE_BYTES, Source
from hpcbench.core.terms import Device, Framework, Language, SweepMode
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.host.packages import package_version
from hpcbench.tools.sweep.grid import SweepCase

AUTOTUNE = re.compile(r"^AUTOTUNE = False\b", re.MULTILINE)


@dataclass(frozen=True)
class FrameworkSpec:
    file: str  # in the kernel's folder
    language: Language
    module: str = ""  # empty: it is compiled, for the manifest's own dtypes
    distribution: str = ""
    libraries: tuple[str, ...] = ()

    @property
    def installed(self) -> bool:
        try:
            return not self.module or find_spec(self.module) is not None
        except ModuleNotFoundError:  # its parent package
            return False

    @property
    def version(self) -> str | None:
        return package_version(self.distribution) if self.distribution else None


RECIPES: Mapping[Framework, FrameworkSpec] = {
    Framework.TORCH: FrameworkSpec("reference_torch.py", Language.PYTHON, "torch", "torch"),
    Framework.TRITON: FrameworkSpec("implementations/triton.py", Language.TRITON, "triton", "triton"),
    Framework.CUTILE: FrameworkSpec(
        "implementations/cutile.py", Language.PYTHON, "cuda.tile", "cuda-tile", ("cuda-tile",)
    ),
    Framework.TILELANG: FrameworkSpec(
        "implementations/tilelang.py", Language.PYTHON, "tilelang", "tilelang", ("tilelang",)
    ),
    Framework.HIP: FrameworkSpec("implementations/hip.hip", Language.HIP),
    Framework.CUDA: FrameworkSpec("implementations/cuda.cu", Language.CUDA),
}


def libraries_of(frameworks: Iterable[Framework]) -> tuple[str, ...]:
    return tuple(name for each in frameworks if RECIPES[each].installed for name in RECIPES[each].libraries)


def implementation(case: SweepCase, framework: Framework, mode: SweepMode) -> Source:
    """Raises UserError with the reason if there is none to time here."""
    recipe = RECIPES[framework]
    if case.obstacle:
        raise UserError(case.obstacle)
    if not recipe.installed:
        raise UserError(f"{recipe.distribution} is not installed")
    if not (path := case.kernel.folder / recipe.file).is_file():
        raise UserError(f"the kernel has no {recipe.file}")
    if not case.kernel.allows(recipe.language, Device.GPU):
        raise UserError(f"the manifest does not allow {recipe.language} on a GPU")
    find_compiler(recipe.language)
    if not recipe.module and case.dtype != case.own_dtype:
        raise UserError(f"{recipe.file} is written for the kernel's own dtype alone")
    text = read_text(path, MAX_SOURCE_BYTES)
    if mode is SweepMode.AUTOTUNE and framework is not Framework.TORCH:
        text, switches = AUTOTUNE.subn("AUTOTUNE = True", text)
        if not switches:
            raise UserError(f"{recipe.file} has no line `AUTOTUNE = False`, so it cannot be autotuned")
    return Source(language=recipe.language, source=text, libraries=recipe.libraries)
