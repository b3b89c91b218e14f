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
    module: str = ""  # that it imports. Empty: it is compiled, for the manifest's own dtypes
    distribution: str = ""  # that provides the module
    libraries: tuple[str, ...] = ()  # that the judge must allow it

    @property
    def installed(self) -> bool:
        try:
            return not self.module or find_spec(self.module) is not None
        except ModuleNotFoundError:  # its parent package is missing
            return False

    @property
    def version(self) -> str | None:
        return package_version(self.distribution) if self.distribution else None


FRAMEWORKS: Mapping[Framework, FrameworkSpec] = {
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
    return tuple(name for each in frameworks if FRAMEWORKS[each].installed for name in FRAMEWORKS[each].libraries)


def implementation(case: SweepCase, framework: Framework, mode: SweepMode) -> Source:
    """Return the source to time. Raise UserError, with the reason, if there is none that runs here."""
    spec = FRAMEWORKS[framework]
    path = case.kernel.folder / spec.file
    if case.obstacle:
        raise UserError(case.obstacle)
    if not spec.installed:
        raise UserError(f"{spec.distribution} is not installed")
    if not path.is_file():
        raise UserError(f"the kernel has no {spec.file}")
    if not case.kernel.allows(spec.language, Device.GPU):
        raise UserError(f"the manifest does not allow {spec.language} on a GPU")
    find_compiler(spec.language)
    if not spec.module and case.dtype != case.own_dtype:
        raise UserError(f"{spec.file} is written for the kernel's own dtype alone")
    text = read_text(path, MAX_SOURCE_BYTES)
    if mode is SweepMode.AUTOTUNE and framework is not Framework.TORCH:
        text, switches = AUTOTUNE.subn("AUTOTUNE = True", text)
        if not switches:
            raise UserError(f"{spec.file} has no line `AUTOTUNE = False`, so it cannot be autotuned")
    return Source(language=spec.language, source=text, libraries=spec.libraries)
