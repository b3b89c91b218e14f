"""A/A grades: how often this machine finds a difference between a baseline and a copy of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import fmean, median

from scipy.special import bdtrc

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Grading
from hpcbench.core.terms import Device, Kind, Language
from hpcbench.judge.local import local_judge
from hpcbench.judge.protocol.baseline import baseline_source
from hpcbench.judge.protocol.credit import CONFIRM_P
from hpcbench.kernels.manifest import Kernel

ALARM_P = 0.01


@dataclass(frozen=True)
class Calibration:
    """How grades of unchanged baselines came out. Every true speedup among them is 1."""

    grades: int
    confirmed: int  # the grades that claim a difference
    confirmed_rate: float
    coverage: float  # the share of intervals that hold 1
    moved_rate: float  # the share whose speedup is not 1
    half_width: float  # the median, as a share of the ratio
    p_value: float  # of as many confirmed or more, at a true rate of 5%
    sound: bool  # chance explains that many


def calibrate_machine(
    kernels: Sequence[Kernel], grading: Grading, count: int, device: Device, *, named: bool
) -> Calibration:
    """Make `count` A/A grades of those kernels that have a baseline of their own on this device.

    On a GPU, a kernel with no torch reference is left out too. If the user `named` it, the judge says why instead.
    """
    usable = [kernel for kernel in kernels if kernel.is_native and kernel.is_split == device.has_ranks]
    if device.is_gpu and not named:
        usable = [kernel for kernel in usable if kernel.reference_torch]
    if not usable:
        raise UserError(f"none of these kernels has a baseline of its own on {device}. Name others, or pass --device.")
    return summarize(grade_unchanged(usable, grading, count, device))


def grade_unchanged(
    kernels: Sequence[Kernel], grading: Grading, count: int, device: Device = Device.CPU
) -> list[Grade]:
    """Grade `count` copies of the kernels' baselines, in turn. Each copy is built afresh, as a submission would be."""
    grades = []
    packages = [name for kernel in kernels for name in kernel.manifest.packages]
    libraries = ("scipy", *packages)  # all that a baseline may import
    with local_judge(kernels, grading.model_copy(update={"libraries": libraries}), device) as judge:
        if device.is_gpu and judge.lane.gpu is None:
            raise UserError(f"calibrate times on the cpu, or on a gpu that is here. This machine has no {device}.")
        for index, kernel in enumerate(islice(cycle(kernels), count)):
            baseline = kernel.baseline(grading.baseline, device)
            source = judge.prepare(kernel).source if device is Device.CPU else baseline_source(kernel, baseline, device)
            comment = "#" if source.language is Language.PYTHON else "//"
            copy = source.model_copy(update={"source": f"{source.source}\n{comment} copy {index}\n"})
            grade = judge.grade(kernel, copy, Kind.PROBE)
            if not grade.correct:
                raise UserError(f"{kernel.id}: its own baseline was graded {grade.status}: {grade.detail}")
            grades.append(grade)
    return grades


def summarize(grades: Sequence[Grade]) -> Calibration:
    intervals = [(grade.ci_low, grade.ci_high) for grade in grades if grade.ci_low and grade.ci_high]
    confirmed = sum(bool(grade.confirmed) for grade in grades)
    p_value = float(bdtrc(confirmed - 1, len(grades), CONFIRM_P))  # the binomial upper tail
    return Calibration(
        grades=len(grades),
        confirmed=confirmed,
        confirmed_rate=confirmed / len(grades),
        coverage=fmean(low <= 1 <= high for low, high in intervals),
        moved_rate=fmean(grade.speedup != 1 for grade in grades),
        half_width=median(math.sqrt(high / low) - 1 for low, high in intervals),
        p_value=p_value,
        sound=p_value >= ALARM_P,
    )
