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
from hpcbench.tools.sweep.frameworks import FRAMEWORKS, implementation, libraries_of
from hpcbench.tools.sweep.grid import CASE_PRESET, SweepCase

AUTOTUNE_LIMIT_S = 600
DETAIL_LENGTH = 300  # the log has all of it


@dataclass(frozen=True)
class TimedCase:
    row: SweepRow
    grade: Grade | None = None  # None: nothing was graded for this row


def sweep_grading(given: Grading, frameworks: Sequence[Framework], mode: SweepMode) -> Grading:
    """Return the user's grading, with what every sweep needs."""
    update: dict[str, object] = {
        "preset": CASE_PRESET,
        "baseline": Baseline.TORCH,
        "libraries": libraries_of(frameworks),
    }
    if mode is SweepMode.AUTOTUNE and "build_timeout" not in given.model_fields_set:
        update["build_timeout"] = AUTOTUNE_LIMIT_S
    return given.model_copy(update=update)


def label_fits(platform: str, gpu: Gpu) -> bool:
    """Say whether the label is in the GPU's name as whole words, whatever the case and the punctuation."""
    return _spaced_words(platform) in _spaced_words(gpu.name) or platform.lower() == gpu.platform


def _spaced_words(text: str) -> str:
    return " " + " ".join(re.findall("[a-z0-9]+", text.lower())) + " "


@dataclass(frozen=True)
class Sweep:
    """A sweep that has begun."""

    judge: LocalJudge
    gpu: Gpu
    platform: str  # the user's label. Peaks are the GPU's own, whatever this says.
    stamp: str
    mode: SweepMode
    frameworks: Sequence[Framework]

    def time(self, case: SweepCase) -> Iterator[TimedCase]:
        """Yield a row for each framework.

        torch is the baseline of every grade, so it needs a grade of its own only if no other one succeeded.
        """
        first_ok = None
        for framework in self.frameworks:
            if framework is Framework.TORCH:
                continue
            timed = self._grade(case, framework)
            if first_ok is None and timed.row.status is Status.OK:
                first_ok = timed.row
            yield timed
        if Framework.TORCH in self.frameworks:
            yield self._baseline_of(case, first_ok) if first_ok else self._grade(case, Framework.TORCH)

    def _grade(self, case: SweepCase, framework: Framework) -> TimedCase:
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

    def _baseline_of(self, case: SweepCase, other: SweepRow) -> TimedCase:
        """Make torch's row from the baseline's time in another framework's."""
        row = self._row(
            case,
            Framework.TORCH,
            Status.OK,
            detail="",
            candidate_ns=other.baseline_ns,
            baseline_ns=other.baseline_ns,
            protocol=other.protocol,
            source_sha256=implementation(case, Framework.TORCH, self.mode).source_sha256,
        )
        return TimedCase(row)

    def _row(self, case: SweepCase, framework: Framework, status: Status, detail: str, **fields: Any) -> SweepRow:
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
            version=FRAMEWORKS[framework].version,
            detail=_shortened(" ".join(detail.split())),
            **fields,
            **self._roofline_fields(case, fields.get("candidate_ns")),
        )

    def _roofline_fields(self, case: SweepCase, candidate_ns: int | None) -> dict[str, Any]:
        """Return what is known of the case's work, of the GPU's peaks, and of how near to those the time came."""
        work = None if case.obstacle else work_of(case.kernel, case.sizes)
        if not work:
            return {}
        fields: dict[str, Any] = {"flops": work.flops, "bytes": work.bytes}
        peaks = self.judge.grader.config.peaks.get(self.gpu.platform)
        if peaks:
            least_ns = work.least_ns(peaks)
            fields["peak_gb_per_s"] = peaks.gb_per_s
            fields["peak_tflops"] = peaks.tflops_in(work.dtype)
            fields["roofline"] = least_ns / candidate_ns if least_ns and candidate_ns else None
        return fields


def _shortened(text: str) -> str:
    """Cut out the middle of a long text. A traceback gives its cause last, and a compiler gives it first."""
    half = DETAIL_LENGTH // 2
    return text if len(text) <= DETAIL_LENGTH else f"{text[:half]} ... {text[-half:]}"
