"""Profiling a sweep's cases, against launch probes that were stored before."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record, shown
from hpcbench.core.format import Versioned
from hpcbench.core.grade import Source
from hpcbench.core.paths import ResultPaths
from hpcbench.core.record import Record
from hpcbench.core.sweep import stem
from hpcbench.core.terms import Device, Framework, Kind, Status
from hpcbench.judge.backends.gpu.profiling.launches import listed
from hpcbench.judge.backends.gpu.profiling.profile import NoProfileError, profiled_call
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory
from hpcbench.judge.build.builder import Builder
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.tools.sweep.frameworks import FRAMEWORKS, implementation
from hpcbench.tools.sweep.grid import SweepCase
from hpcbench.tools.sweep.measure import Sweep


class ProbeKey(Record):
    """All that a call's launches may depend on."""

    platform: str
    card: str
    kernel: str
    sizes: str
    dtype: str
    framework: Framework
    versions: tuple[str | None, ...]  # the framework's and torch's
    source_sha256: str


class LaunchProbe(Versioned):
    """The kernels that one call launches, as they were seen without a profiler."""

    key: ProbeKey
    launches: tuple[str, ...] = Field(min_length=1)


class ProfileFinding(Record):
    """What a probe or a profile found of one framework on one case."""

    kernel: str
    dtype: str
    sizes: str
    framework: Framework
    status: Status
    text: str

    def __str__(self) -> str:
        return f"{self.kernel} {self.dtype} {self.sizes}, {self.framework}:\n{self.text}\n"


@dataclass(frozen=True)
class SweepProfiler:
    sweep: Sweep
    results: ResultPaths
    probe_command: str  # what makes this sweep's launch probes

    def check_probed(self, cases: Sequence[SweepCase]) -> None:
        """Raise UserError if a case has no stored launches, before any time is spent on profiles."""
        for case in cases:
            for framework in self.sweep.frameworks:
                try:
                    source = implementation(case, framework, self.sweep.mode)
                except UserError:  # `findings` gives the reason
                    continue
                self._stored_launches(self._key(case, framework, source))

    def findings(self, case: SweepCase, *, probe: bool, profile: bool) -> Iterator[ProfileFinding]:
        for framework in self.sweep.frameworks:
            status, text = self._run(case, framework, probe, profile)
            yield ProfileFinding(
                kernel=case.kernel.id, dtype=case.dtype, sizes=case.label, framework=framework, status=status, text=text
            )

    def _run(self, case: SweepCase, framework: Framework, probe: bool, profile: bool) -> tuple[Status, str]:
        try:
            source = implementation(case, framework, self.sweep.mode)
        except UserError as error:
            return Status.UNSUPPORTED, f"Left out: {error}."
        key = self._key(case, framework, source)
        context = self.sweep.judge.context
        order = GradeOrder(case.kernel, source, context.grading, Kind.SCORE, on=Device.GPU)
        try:
            with (
                closing(WorkerFactory(context.toolkit, self.sweep.gpu)) as workers,
                profiled_call(order, case.sizes, context, workers, Builder().build(source, context)) as call,
            ):
                if probe:
                    publish(self._path(key), LaunchProbe(key=key, launches=call.probe()))
                probed = self._stored_launches(key)
                return Status.OK, call.report(probed) if profile else listed(probed)
        except SubmissionError as error:
            return error.status, str(error)
        except (NoProfileError, JudgeError) as reason:
            return Status.JUDGE_FAULT, str(reason)

    def _key(self, case: SweepCase, framework: Framework, source: Source) -> ProbeKey:
        return ProbeKey(
            platform=self.sweep.platform,
            card=self.sweep.gpu.name,
            kernel=case.kernel.id,
            sizes=case.label,
            dtype=case.dtype,
            framework=framework,
            versions=(FRAMEWORKS[framework].version, FRAMEWORKS[Framework.TORCH].version),
            source_sha256=source.source_sha256,
        )

    def _path(self, key: ProbeKey) -> Path:
        digest = hashlib.sha256(key.model_dump_json().encode()).hexdigest()
        return self.results.launch_probe(stem(key.kernel, self.sweep.mode, [key.framework]), digest)

    def _stored_launches(self, key: ProbeKey) -> tuple[str, ...]:
        probe = read_record(self._path(key), LaunchProbe)
        if probe and probe.key == key:
            return probe.launches
        raise UserError(
            f"{shown(self.results.root)} has no launch probe of this {key.framework} source of {key.kernel}"
            f" ({key.dtype} {key.sizes}) on {key.card}. Make it with: {self.probe_command}"
        )
