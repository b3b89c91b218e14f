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
    """Return the name, or raise ValueError unless every language can use it for a function or an argument."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise ValueError(f"{quoted(name)} cannot name a function or an argument. Use a letter, then letters, digits, _")
    if keyword.iskeyword(name) or name in C_KEYWORDS.split():
        raise ValueError(f'"{name}" cannot name a function or an argument: it is a keyword of C, C++ or Python')
    return name


def _axes(shape: Any) -> Any:
    return [shape] if isinstance(shape, str) else shape


Identifier = Annotated[str, AfterValidator(check_identifier)]


class Intent(StrEnum):
    """What a call does with an argument."""

    IN = "in"
    OUT = "out"
    INOUT = "inout"
    SCRATCH = "scratch"  # an input that may be changed, and is not checked afterwards


class Arg(Record):
    """One argument of a kernel's function."""

    dtype: Dtype
    shape: Annotated[tuple[str, ...], BeforeValidator(_axes)] | None = None  # None: a scalar, passed by value
    intent: Intent = Intent.IN
    range: tuple[float, float] | None = None  # both ends included
    normal: bool = False  # its values are standard normal, and not uniform over a range
    value: str | None = None  # an expression that gives a scalar its value
    split: str | None = None  # the size symbol of the axis that is divided between ranks; None: each has it whole

    @property
    def bits(self) -> int:
        return bits(self.dtype)

    def dimensions(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(extent(entry, sizes) for entry in self.shape or ())


class Symbol(Record):
    """The values that a size symbol may take in hidden sizes and edge cases."""

    multiple_of: Count = 1
    min: Count = 1
    fixed: bool = False  # it always has the preset's value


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
    """Marks a kernel whose answers keep their suite's form, such as KernelBench's class.

    Its folder then has start.py, rules.md and adapter.py: see judge/protocol/forms.py.
    """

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
    """A kernel's folder, with its manifest."""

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
        """Whether it has args, sizes and a reference.py. Any other kernel keeps its suite's own interface."""
        return self.manifest.origin is None or bool(self.manifest.args)

    @property
    def size_symbols(self) -> tuple[str, ...]:
        """The names of its sizes, in the order in which the native ABI passes them."""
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
        """Whether its arrays are split between ranks. Such kernels, and no others, run on the multi-node devices."""
        return any(arg.split for arg in self.manifest.args.values())

    @property
    def language(self) -> Language | None:
        """The language of a kernel that keeps its suite's interface. A native kernel has none of its own."""
        if self.is_native or not self.manifest.languages:
            return None
        return self.manifest.languages[0]

    def device(self, language: Language) -> Device:
        """Return where a source in this language runs, unless another device is named."""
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
        """Return reference_torch.py, or raise UserError if the kernel has none."""
        if self.reference_torch is None:
            raise UserError(f"{shown(self.folder)}: a GPU's baseline is reference_torch.py, which is missing. Add it.")
        return self.reference_torch

    def sizes(self, preset: Preset) -> dict[str, int]:
        """Return the value of each size symbol at a preset."""
        if self.is_native and preset not in self.manifest.sizes:
            raise unknown("preset", preset, self.manifest.sizes, f"{shown(self.folder / 'manifest.yaml')}: sizes")
        return {symbol: self.manifest.sizes[preset][symbol] for symbol in self.size_symbols}

    def keeps_own_size(self, checked: CheckedSizes) -> bool:
        """Whether every call is at the preset's own size. The setting applies to a suite's kernels only."""
        return checked is CheckedSizes.OWN and self.manifest.origin is not None

    def baseline(self, asked: Baseline | None, device: Device = Device.CPU) -> Baseline:
        """Return the baseline under a setup's `baseline` setting. One that it lacks is an error, never swapped."""
        if self.manifest.form and not device.is_gpu:
            if asked not in (None, Baseline.TORCH):
                raise UserError(f"{shown(self.folder)}: on a CPU its baseline is torch. Leave out `baseline`.")
            return Baseline.TORCH
        if asked and asked.on_gpu != device.is_gpu:
            fitting = ", ".join(each for each in Baseline if each.on_gpu == device.is_gpu)
            raise UserError(f"baseline {asked} does not run on device {device}. Choose one of {fitting}.")
        baseline = asked or self._own_baseline(device)
        on_ranks = Baseline.TORCH if device.is_gpu else Baseline.C
        if device.has_ranks and baseline is not on_ranks:
            needs = "" if device.is_gpu or self.reference_c else ", and add a reference.c that uses MPI"
            raise UserError(
                f"{shown(self.folder)}: on {device} the baseline is {on_ranks}. Leave out `baseline`{needs}."
            )
        if baseline is Baseline.C and not self.reference_c:
            raise UserError(f"{shown(self.folder)}: baseline c needs a reference.c. Add one, or set baseline: numpy.")
        return baseline

    def _own_baseline(self, device: Device) -> Baseline:
        """Return the manifest's baseline if that runs on the device, or else the device's usual one."""
        own = self.manifest.baseline
        if own is not None and own.on_gpu == device.is_gpu:
            return own
        if device.is_gpu:
            return Baseline.TORCH
        return Baseline.C if self.reference_c else Baseline.NUMPY

    def check_baseline(self, asked: Baseline | None, device: Device) -> None:
        """Raise UserError unless the kernel can have the baseline that a setup asks for."""
        if self.is_native:
            self.baseline(asked, device)
        elif asked:
            raise UserError(
                f"{shown(self.folder)}: its baseline is its suite's, and not {asked}. Leave out `baseline`."
            )

    def allows(self, language: Language, device: Device) -> bool:
        """Say whether the kernel takes a source in this language on this device."""
        involves_ranks = self.is_split or device.has_ranks
        if involves_ranks and (device is not self.device(language) or language.device.is_gpu):
            return False
        if language is Language.AIE and self.is_native:
            return False
        if language.is_extension and device is not Device.CPU:
            return False
        if self.manifest.languages and language not in self.manifest.languages:
            return False
        return not self.manifest.devices or device in self.manifest.devices


def check_own_size(kernels: Iterable[Kernel], checked: CheckedSizes, where: str) -> None:
    """Refuse `sizes: own` where it would change nothing. `where` is the place that set it."""
    if checked is CheckedSizes.OWN and not any(kernel.keeps_own_size(checked) for kernel in kernels):
        raise UserError(f"{where}: own means a suite's own size, and no kernel here comes from a suite. Leave it out.")
