"""What the judge can ask of a GPU's server, and the messages between the two. Both are trusted, so all is pickled."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Isolation, Language
from hpcbench.judge.backends.gpu.timing.clock_check import ClockComparison
from hpcbench.judge.host.context import PhaseTimes
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.host.lanes import Lane
from hpcbench.judge.protocol.backend import GradeOrder, Measurement
from hpcbench.judge.protocol.edges import EdgeCase
from hpcbench.judge.protocol.remote_call import RemoteCall
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.judge.protocol.shortcuts import Check
from hpcbench.kernels.manifest import Kernel, Sizes

Result = TypeVar("Result")


class GpuOperations(ABC):
    """The calls that GpuClient makes and GpuServer carries out, one at a time, each in its request's context.

    They are declared apart from the server because that imports torch, which the judge's process must not.
    """

    @abstractmethod
    def prepare(self, kernel: Kernel) -> None:
        """Make the kernel's untimed cases and check its baseline, unless this server has done so."""

    @abstractmethod
    def measure(self, order: GradeOrder, program: bytes, inputs: Sequence[Sizes], prebuilt: Path | None) -> Measurement:
        """Check the source, and time it against the baseline at each of `inputs`.

        `program` is its shared library or its Python text. The folder `prebuilt` holds its torch extensions.
        """

    @abstractmethod
    def time_baseline(self, kernel: Kernel) -> int:
        """Return the baseline's time at the preset's sizes, in nanoseconds."""

    @abstractmethod
    def check_offline(self, order: GradeOrder) -> str:
        """Check a source in Python, Triton or FlyDSL as far as is possible with no GPU. Return what was checked."""

    @abstractmethod
    def profile(self, order: GradeOrder, program: bytes) -> str:
        """Return the vendor's profile of one call of the source, or why there is none."""

    @abstractmethod
    def compare_baseline(self, kernel: Kernel, cases: Sequence[EdgeCase], addition: str = "") -> None:
        """Raise SubmissionError unless the torch reference, with the code `addition` after it, gives these answers."""

    @abstractmethod
    def admit_task(self, kernel: Kernel) -> list[Check]:
        """Try admission's shortcuts on a torch suite's task, and return how each fared."""

    @abstractmethod
    def compare_clocks(self) -> list[ClockComparison]:
        """Time one call as a grade would and by independent clocks, and return the pairs of readings."""

    @abstractmethod
    def time_plainly(self, source: Source, program: bytes, sizes: Sizes) -> int:
        """Return the nanoseconds, by plain events, of a call of the clock check's kernel.

        The source runs in the server itself, with no sandbox, so it must be one of hpcbench's own.
        """


@dataclass(frozen=True)
class GpuServerConfig:
    """What a server is told each time it starts."""

    gpu: Gpu
    scratch: Path
    private: Sequence[Path]  # the folders that no sandbox may read
    seeds: Seeds
    expected: Language | None = None  # the language that it will be asked to grade, if that is known early


@dataclass(frozen=True)
class ServerStart:
    """The first message to a server. It answers with None once it is ready."""

    config: GpuServerConfig
    isolation: Isolation  # of the first request


@dataclass(frozen=True)
class ServerRequest(Generic[Result]):
    """A call, with the parts of its GradeContext that can be sent."""

    call: RemoteCall[GpuOperations, Result]
    grading: Grading
    isolation: Isolation
    lane: Lane


@dataclass(frozen=True)
class ServerReply(Generic[Result]):
    """What a call returned or raised, and where its time went."""

    result: Result | Exception
    phases: PhaseTimes
    waited_ns: int  # the time that is not charged to the episode
    must_restart: bool  # the server has failed, or holds memory of the GPU that only its end gives back
