"""Timing a sweep's cases with the judge."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grade, Grading
from hpcbench.core.sweep import SweepRow
from hpcbench.core.terms import Baseline, Framework, Kind, Status, SweepMode
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.local import LocalJudge
from hpcbench.kernels.work import work_of
from hpcbench.tools.sweep.frameworks import RECIPES, implementation, libraries_of
from hpcbench.tools.sweep.grid import CASE_PRESET, SweepCase

AUTOTUNE_LIMIT_S = 600
DETAIL_LENGTH = 300  # the log has all of it


@dataclass(frozen=True)
class TimedCase:
    row: SweepRow
    grade: Grade | None = None  # None: nothing was graded for this row


def sweep_grading(given: Grading, frameworks: Sequence[Framework], mode: SweepMode) -> Grading:
    update = {"preset": CASE_PRESET, "baseline": Baseline.TORCH, "libraries": libraries_of(frameworks)}
    if mode is SweepMode.AUTOTUNE and "build_timeout" not in given.model_fields_set:
        return given.model_copy(update=update | {"build_timeout": AUTOTUNE_LIMIT_S})
    return given.model_copy(update=update)


def label_fits(platform: str, gpu: Gpu) -> bool:
    """The label is in the GPU's name as whole words, whatever the case and the punctuation."""
    label, name = (f" {' '.join(re.findall('[a-z0-9]+', text.lower()))} " for text in (platform, gpu.name))
    return label in name or platform.lower() == gpu.platform


@dataclass(frozen=True)
class Sweep:
    judge: LocalJudge
    gpu: Gpu
    platform: str  # the user's label. Peaks are the card's own, whatever this says.
    stamp: str
    mode: SweepMode
    frameworks: Sequence[Framework]

    def time(self, case: SweepCase) -> Iterator[TimedCase]:
        """A row for each framework. torch is timed in every grade, and needs its own only if no other succeeded."""
        passed = None
        for framework in (each for each in self.frameworks if each is not Framework.TORCH):
            timed = self._graded(case, framework)
            passed = passed or (timed.row if timed.row.status is Status.OK else None)
            yield timed
        if Framework.TORCH in self.frameworks:
            yield self._as_baseline(case, passed) if passed else self._graded(case, Framework.TORCH)

    def _graded(self, case: SweepCase, framework: Framework) -> TimedCase:
        try:
            source = implementation(case, framework, self.mode)
        except UserError as error:
            return TimedCase(self._row(case, framework, Status.UNSUPPORTED, str(error)))
        try:
            grade = self.judge.grade(case.kernel, source, Kind.SCORE)
        except UserError as error:  # too little memory, or a reference that fails on this case
            return TimedCase(self._row(case, framework, Status.JUDGE_FAULT, str(error)))
        fields = grade.model_dump(include={"candidate_ns", "baseline_ns", "protocol", "source_sha256"})
        if framework is Framework.TORCH:  # both sides ran the same code
            fields["candidate_ns"] = grade.baseline_ns
        return TimedCase(self._row(case, framework, grade.status, grade.detail, **fields), grade)

    def _as_baseline(self, case: SweepCase, of: SweepRow) -> TimedCase:
        fields = {"candidate_ns": of.baseline_ns, "baseline_ns": of.baseline_ns, "protocol": of.protocol}
        sha256 = implementation(case, Framework.TORCH, self.mode).source_sha256
        return TimedCase(self._row(case, Framework.TORCH, Status.OK, "", source_sha256=sha256, **fields))

    def _row(self, case: SweepCase, framework: Framework, status: Status, detail: str, **fields: Any) -> SweepRow:
        work = None if case.obstacle else work_of(case.kernel, case.sizes)
        if work:
            fields |= {"flops": work.flops, "bytes": work.bytes}
        if work and (peaks := self.judge.grader.config.peaks.get(self.gpu.platform)):
            least, taken = work.least_ns(peaks), fields.get("candidate_ns")
            fields |= {"peak_gb_per_s": peaks.gb_per_s, "peak_tflops": peaks.tflops_in(work.dtype)}
            fields["roofline"] = least / taken if least and taken else None
        return SweepRow(
            platform=self.platform,
            card=self.gpu.name,
            stamp=self.stamp,
            kernel=case.kernel.id,
            mode=self.mode,
            sizes=case.label,
            dtype=case.dtype,
            framework=framework,
            status=status,
            version=RECIPES[framework].version,
            detail=_shortened(" ".join(detail.split())),
            **fields,
        )


def _shortened(text: str) -> str:
    """A traceback gives its cause last, and a compiler first."""
    half = DETAIL_LENGTH // 2
    return text if len(text) <= DETAIL_LENGTH else f"{text[:half]} ... {text[-half:]}"
