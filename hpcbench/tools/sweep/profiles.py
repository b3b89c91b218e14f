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
from hpcbench.tools.sweep.frameworks import RECIPES, implementation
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
    key: ProbeKey
    launches: tuple[str, ...] = Field(min_length=1)


class ProfileFinding(Record):
    """Of one framework on one case."""

    kernel: str
    dtype: str
    sizes: str
    framework: Framework
    status: Status
    text: str

    def __str__(self) -> str:
        return f"{self.kernel} {self.dtype} {self.sizes}, {self.framework}:\n{self.text}\n"


@dataclass(frozen=True)
class Profiles:
    sweep: Sweep
    results: ResultPaths
    probe_command: str  # what makes this sweep's launch probes

    def check_probed(self, cases: Sequence[SweepCase]) -> None:
        for case in cases:
            for framework in self.sweep.frameworks:
                try:
                    source = implementation(case, framework, self.sweep.mode)
                except UserError:  # `findings` gives the reason
                    continue
                self._stored(self._key(case, framework, source))

    def findings(self, case: SweepCase, *, probe: bool, profile: bool) -> Iterator[ProfileFinding]:
        for framework in self.sweep.frameworks:
            status, text = self._examine(case, framework, probe, profile)
            names = {"kernel": case.kernel.id, "dtype": case.dtype, "sizes": case.label}
            yield ProfileFinding(framework=framework, status=status, text=text, **names)

    def _examine(self, case: SweepCase, framework: Framework, probe: bool, profile: bool) -> tuple[Status, str]:
        try:
            source = implementation(case, framework, self.sweep.mode)
        except UserError as error:
            return Status.UNSUPPORTED, f"Left out: {error}."
        key, context = self._key(case, framework, source), self.sweep.judge.context
        order = GradeOrder(case.kernel, source, context.grading, Kind.SCORE, on=Device.GPU)
        try:
            with (
                closing(WorkerFactory(context.toolkit, self.sweep.gpu)) as workers,
                profiled_call(order, case.sizes, context, workers, Builder().build(source, context)) as each,
            ):
                if probe:
                    publish(self._path(key), LaunchProbe(key=key, launches=each.probe()))
                probed = self._stored(key)
                return Status.OK, each.report(probed) if profile else listed(probed)
        except SubmissionError as refusal:
            return refusal.status, str(refusal)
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
            versions=(RECIPES[framework].version, RECIPES[Framework.TORCH].version),
            source_sha256=source.source_sha256,
        )

    def _path(self, key: ProbeKey) -> Path:
        digest = hashlib.sha256(key.model_dump_json().encode()).hexdigest()
        return self.results.launch_probe(stem(key.kernel, self.sweep.mode, [key.framework]), digest)

    def _stored(self, key: ProbeKey) -> tuple[str, ...]:
        if (probe := read_record(self._path(key), LaunchProbe)) and probe.key == key:
            return probe.launches
        raise UserError(
            f"{shown(self.results.root)} has no launch probe of this {key.framework} source of {key.kernel}"
            f" ({key.dtype} {key.sizes}) on {key.card}. Make it with: {self.probe_command}"
        )
