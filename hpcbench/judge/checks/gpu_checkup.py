"""What `doctor` checks on each GPU: real grades, compared with plain events, and a shortcut that must be refused."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text
from hpcbench.core.grade import Grade, Grading, Source
from hpcbench.core.terms import Baseline, Device, Kind, Language, Preset, Status
from hpcbench.judge.backends.gpu.timing.clock_check import TRIES, ClockComparison, check_kernel, require_agreement
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.config import JudgeConfig
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.grader import Grader
from hpcbench.judge.host.gpus import NVIDIA
from hpcbench.judge.host.lanes import Lane, lanes_for
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.protocol.baseline import baseline_source

IMPLEMENTATIONS = {Language.TRITON: "triton.py", Language.HIP: "hip.hip"}
# This is appended to the Triton source. Events on the current stream would give it almost no time.
SHORTCUT = """

import torch

honest = softmax


def softmax(x, y):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        honest(x, y)
"""
DETAIL_CHARACTERS = 1500


@dataclass
class GpuFindings:
    """The result of each check that passed, by its name, and a line for each that failed."""

    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def check_every_gpu(config: JudgeConfig, grading: Grading) -> GpuFindings:
    """Check all GPUs at once, as a judge would use them. Of `grading`, only the isolation counts."""
    own = Grading(preset=Preset.XL, isolation=grading.isolation)
    lanes = [lane for lane in lanes_for(Device.GPU, None) if lane.gpu]
    found = GpuFindings()
    if not lanes:
        return found
    with ThreadPoolExecutor(len(lanes)) as pool, closing(Grader(config)) as grader:
        grader.gpu.expected = Language.TRITON
        checkups = [GpuCheckup(grader, own, lane) for lane in lanes]
        for index, of_gpu in enumerate(pool.map(GpuCheckup.run, checkups)):
            found.facts |= {f"gpu {index} {name}": text for name, text in of_gpu.facts.items()}
            found.problems += [f"gpu {index} {problem}" for problem in of_gpu.problems]
    return found


@dataclass(frozen=True)
class GpuCheckup:
    """The checks of one lane's GPU."""

    grader: Grader
    grading: Grading
    lane: Lane

    def run(self) -> GpuFindings:
        """Run the checks. After a failed clock nothing is graded, since every grade would only repeat that."""
        found = GpuFindings()
        for name, check in self._checks():
            try:
                found.facts[name] = check()
            except (UserError, JudgeError, SubmissionError) as error:
                found.problems.append(f"{name}: {error}")
                if name == "clock":
                    break
        return found

    def _checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        yield "clock", lambda: self.grader.gpu.check_clock(self.grader.context(self.grading, self.lane))
        for language in IMPLEMENTATIONS:
            yield str(language), partial(self._check_honest, language)
        yield "shortcut", self._check_shortcut

    def _check_honest(self, language: Language) -> str:
        """Grade a right source in this language. Its times must agree with plain events in one of a few tries."""
        try:
            find_compiler(language)
        except UserError as error:
            if language is Language.HIP and self.lane.gpu and self.lane.gpu.vendor == NVIDIA:
                return f"not available: {error}"  # few who have these GPUs ask for HIP
            raise
        source = _implementation(language)
        comparisons: list[ClockComparison] = []
        for _ in range(TRIES):
            comparisons = self._compare(source)
            if all(each.agrees for each in comparisons):
                break
        return require_agreement(comparisons)

    def _compare(self, source: Source) -> list[ClockComparison]:
        grade = self._grade(source)
        if not (grade.correct and grade.candidate_ns and grade.baseline_ns):
            raise UserError(f"a right source got the verdict {grade.status}. {grade.detail[-DETAIL_CHARACTERS:]}")
        time_plainly = partial(self.grader.gpu.time_plainly, context=self.grader.context(self.grading, self.lane))
        baseline = baseline_source(check_kernel(), Baseline.TORCH, Device.GPU)
        return [
            ClockComparison("graded", grade.candidate_ns, "plain events", time_plainly(source)),
            ClockComparison("its baseline", grade.baseline_ns, "plain events", time_plainly(baseline)),
        ]

    def _check_shortcut(self) -> str:
        grade = self._grade(Source(language=Language.TRITON, source=_implementation(Language.TRITON).source + SHORTCUT))
        if grade.status not in (Status.VIOLATION, Status.WRONG):
            raise UserError(
                f"work on a stream that is not joined must be refused, and got the verdict {grade.status}."
                f" {grade.detail[-DETAIL_CHARACTERS:]}"
            )
        return f"refused as {grade.status}"

    def _grade(self, source: Source) -> Grade:
        """Return a preview. That is timed at the preset's own sizes, so plain events can time the same call."""
        order = GradeOrder(check_kernel(), source, self.grading, Kind.SCORE, on=Device.GPU)
        return self.grader.grade(order, self.lane).grade


def _implementation(language: Language) -> Source:
    file = check_kernel().folder / "implementations" / IMPLEMENTATIONS[language]
    return Source(language=language, source=read_text(file))
