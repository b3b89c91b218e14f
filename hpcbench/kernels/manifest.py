"""What a manifest.yaml may say, and what follows from that for its kernel. loading.py reads one."""

import keyword
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from hpcbench.core.errors import UserError, quoted, unknown
from hpcbench.core.files import shown
from hpcbench.core.record import Record
from hpcbench.core.terms import Baseline, CheckedSizes, Device, Language, Preset, SuiteProtocol, Track
from hpcbench.core.units import Count, Many, Name
from hpcbench.kernels.convention import Convention
from hpcbench.kernels.dtypes import Dtype, bits
from hpcbench.kernels.expression import extent

Sizes = Mapping[str, int]
C_KEYWORDS = """auto bool case catch char const default delete do double enum extern float goto inline int long main
    namespace new operator private public register restrict short signed sizeof static struct switch template this
    throw typedef union unsigned using virtual void volatile"""


def check_identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise ValueError(f"{quoted(name)} cannot name a function or an argument. Use a letter, then letters, digits, _")
    if keyword.iskeyword(name) or name in C_KEYWORDS.split():
        raise ValueError(f'"{name}" cannot name a function or an argument: it is a keyword of C, C++ or Python')
    return name


def _axes(shape: Any) -> Any:
    return [shape] if isinstance(shape, str) else shape


Identifier = Annotated[str, AfterValidator(check_identifier)]


class Intent(StrEnum):
    IN = "in"
    OUT = "out"
    INOUT = "inout"
    SCRATCH = "scratch"  # an input that may be changed, and is not checked afterwards


class Arg(Record):
    dtype: Dtype
    shape: Annotated[tuple[str, ...], BeforeValidator(_axes)] | None = None  # None: a scalar, passed by value
    intent: Intent = Intent.IN
    range: tuple[float, float] | None = None  # both ends included
    normal: bool = False  # its values are standard normal, and not uniform over a range
    value: str | None = None
    split: str | None = None  # the size symbol of the axis that is divided between ranks; None: each has it whole

    @property
    def bits(self) -> int:
        return bits(self.dtype)

    def dimensions(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(extent(entry, sizes) for entry in self.shape or ())


class Symbol(Record):
    multiple_of: Count = 1
    min: Count = 1
    fixed: bool = False


class Tolerance(Record):
    relative: float = Field(gt=0, lt=1)
    reason: str = Field(min_length=1)


class Origin(Record):
    """Where a kernel was adapted from. `suite add` writes it."""

    suite: Name
    format: Name
    task: str  # its name there
    protocol: SuiteProtocol | None = None  # None: the judge's own
    eval_only: bool = False  # its sources and transcripts are not published unless the user says so


class Form(Record):
    """Answers keep their suite's form. The folder then has start.py, rules.md and adapter.py: see judge/forms.py."""

    signature: str
    torch_computes: bool = False  # an answer in Triton may leave part of the work to torch


class Manifest(Record):
    level: int = Field(ge=1, le=3)
    summary: str
    statement: str = ""
    operator: Identifier | None = None  # its family, such as gemm or stencil, for `--by operator`
    origin: Origin | None = None
    form: Form | None = None
    convention: Convention | None = None
    sizes: dict[Preset, dict[Identifier, Count]] = {}  # only a suite's kernel may leave these two out
    args: dict[Identifier, Arg] = {}
    symbols: dict[str, Symbol] = {}
    baseline: Baseline | None = None
    languages: Many[Language] | None = None
    devices: Many[Device] | None = None
    packages: Many[Name] = ()  # what its references import, besides NumPy
    tolerance: Tolerance | None = None
    flops: str | None = None  # expressions: the least that one call must compute, and must move through memory
    bytes: str | None = None


@dataclass(frozen=True)
class Kernel:
    folder: Path
    manifest: Manifest

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def track(self) -> Track | None:
        return next((track for track in Track if track == self.folder.parent.name), None)

    @property
    def smallest_preset(self) -> Preset:
        return next(each for each in Preset if each in self.manifest.sizes)

    @property
    def is_native(self) -> bool:
        """It has args, sizes and a reference.py. Any other keeps its suite's own interface."""
        return self.manifest.origin is None or bool(self.manifest.args)

    @property
    def size_symbols(self) -> tuple[str, ...]:
        """In the order in which the native ABI passes them."""
        return tuple(next(iter(self.manifest.sizes.values()), ()))

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(name for name, arg in self.manifest.args.items() if arg.intent in (Intent.OUT, Intent.INOUT))

    @property
    def scratch(self) -> tuple[str, ...]:
        """The inputs that a call may overwrite."""
        return tuple(name for name, arg in self.manifest.args.items() if arg.intent is Intent.SCRATCH)

    @property
    def is_split(self) -> bool:
        """Such a kernel runs on the multi-node devices only, and no other kernel does."""
        return any(arg.split for arg in self.manifest.args.values())

    @property
    def language(self) -> Language | None:
        """That of a kernel that keeps its suite's interface."""
        return None if self.is_native else next(iter(self.manifest.languages or ()), None)

    def device(self, language: Language) -> Device:
        """Where a source in this language runs, unless another device is named."""
        if not self.is_native and self.manifest.devices:
            return self.manifest.devices[0]
        if not self.is_split:
            return language.device
        return Device.GPU_MULTINODE if language is Language.PYTHON else Device.CPU_MULTINODE

    @property
    def statement(self) -> str:
        return f"{self.manifest.summary}\n\n{self.manifest.statement}".strip()

    @property
    def reference_py(self) -> Path:
        return self.folder / "reference.py"

    @property
    def reference_c(self) -> Path | None:
        path = self.folder / "reference.c"
        return path if path.is_file() else None

    @property
    def reference_torch(self) -> Path | None:
        path = self.folder / "reference_torch.py"
        return path if path.is_file() else None

    def torch_source(self) -> Path:
        if self.reference_torch is None:
            raise UserError(f"{shown(self.folder)}: a GPU's baseline is reference_torch.py, which is missing. Add it.")
        return self.reference_torch

    def sizes(self, preset: Preset) -> dict[str, int]:
        if self.is_native and preset not in self.manifest.sizes:
            raise unknown("preset", preset, self.manifest.sizes, f"{shown(self.folder / 'manifest.yaml')}: sizes")
        return {symbol: self.manifest.sizes[preset][symbol] for symbol in self.size_symbols}

    def keeps_own_size(self, checked: CheckedSizes) -> bool:
        """Whether every call is at the preset's own size. The setting applies to a suite's kernels only."""
        return checked is CheckedSizes.OWN and self.manifest.origin is not None

    def baseline(self, asked: Baseline | None, device: Device = Device.CPU) -> Baseline:
        """The baseline under a setup's `baseline` setting. One that the kernel lacks is an error, never swapped."""
        if self.manifest.form and not device.is_gpu:
            if asked not in (None, Baseline.TORCH):
                raise UserError(f"{shown(self.folder)}: on a CPU its baseline is torch. Leave out `baseline`.")
            return Baseline.TORCH
        if asked and asked.on_gpu != device.is_gpu:
            fitting = ", ".join(each for each in Baseline if each.on_gpu == device.is_gpu)
            raise UserError(f"baseline {asked} does not run on device {device}. Choose one of {fitting}.")
        own = self.manifest.baseline
        if own is None or own.on_gpu != device.is_gpu:
            own = Baseline.TORCH if device.is_gpu else Baseline.C if self.reference_c else Baseline.NUMPY
        baseline = asked or own
        if device.has_ranks and baseline is not (only := Baseline.TORCH if device.is_gpu else Baseline.C):
            needs = "" if device.is_gpu or self.reference_c else ", and add a reference.c that uses MPI"
            raise UserError(f"{shown(self.folder)}: on {device} the baseline is {only}. Leave out `baseline`{needs}.")
        if baseline is Baseline.C and not self.reference_c:
            raise UserError(f"{shown(self.folder)}: baseline c needs a reference.c. Add one, or set baseline: numpy.")
        return baseline

    def check_baseline(self, asked: Baseline | None, device: Device) -> None:
        if self.is_native:
            self.baseline(asked, device)
        elif asked:
            raise UserError(
                f"{shown(self.folder)}: its baseline is its suite's, and not {asked}. Leave out `baseline`."
            )

    def allows(self, language: Language, device: Device) -> bool:
        if (self.is_split or device.has_ranks) and (device is not self.device(language) or language.device.is_gpu):
            return False
        if (language is Language.AIE and self.is_native) or (language.is_extension and device is not Device.CPU):
            return False
        return language in (self.manifest.languages or [language]) and device in (self.manifest.devices or Device)


def check_own_size(kernels: Iterable[Kernel], checked: CheckedSizes, where: str) -> None:
    """Refuse `sizes: own` where it would change nothing. `where` is the place that set it."""
    if checked is CheckedSizes.OWN and not any(kernel.keeps_own_size(checked) for kernel in kernels):
        raise UserError(f"{where}: own means a suite's own size, and no kernel here comes from a suite. Leave it out.")
