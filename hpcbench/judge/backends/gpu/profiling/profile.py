"""What /profile adds to a preview on a GPU: the vendor's profiler, on one call whose launches were probed first."""

import csv
import json
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcbench.judge.backends.gpu.inside import profiled
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.profiling.launches import is_copy_or_fill, listed, mismatch, table
from hpcbench.judge.backends.gpu.profiling.profilers import PROFILERS, Profiler
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.build.gpu_sandbox.policy import PythonStack
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import NO_GPU, Gpu, hold_gpu
from hpcbench.judge.host.lanes import hold
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.protocol.references import open_reference
from hpcbench.kernels.manifest import Sizes
from hpcbench.kernels.reference import Spread
from hpcbench.sandbox.policy import MIB, Policy
from hpcbench.sandbox.process import Event, LimitError

START = f"import sys; sys.path[:0] = sys.argv[1:3]; from {profiled.__name__} import main; main(sys.argv[3])"
LIMIT_S = 60  # for importing torch and for the calls, besides the limit for compiling
MOST_LAUNCHES = 64  # ncu replays each several times
MOST_BYTES = 64 * MIB
MESSAGE_LENGTH = 800


class NoProfileError(Exception):
    """Why there are no figures. The grade stands."""


@dataclass(frozen=True)
class ProfiledCall:
    """A source with one set of inputs, in a folder that its sandbox can read."""

    workers: WorkerFactory
    context: GradeContext
    stack: PythonStack
    folder: Path
    settings: dict[str, Any]

    @property
    def gpu(self) -> Gpu:
        return self.context.lane.gpu or NO_GPU

    def probe(self) -> tuple[str, ...]:
        """The names of one warmed call's launches, as torch.profiler sees them."""
        with self._policy() as policy:
            text = self._run("The launch probe", self._command("probe"), policy, profiled.PROBED)
        with suppress(ValueError, TypeError, RecursionError):
            if isinstance(names := json.loads(text), list):
                if launches := tuple(name for name in names if not is_copy_or_fill(name)):
                    return launches
                raise NoProfileError("The launch probe saw no launch.")
        raise NoProfileError("The launch probe left no list of names.")

    def report(self, probed: Sequence[str] | None) -> str:
        if self.gpu.vendor not in PROFILERS:
            raise NoProfileError("There is no GPU here.")
        profiler = PROFILERS[self.gpu.vendor](self.gpu)
        if not (found := profiler.find()):
            raise NoProfileError(f"{profiler.name} is not installed on the judge's machine.")
        (program, root), probed = found, probed or self.probe()
        if len(probed) > MOST_LAUNCHES:
            raise NoProfileError(f"The call makes {listed(probed)}, and at most {MOST_LAUNCHES} are profiled.")
        python = self.context.toolkit.interpreter(self.stack.packages)[0]
        captures = [self._capture(profiler, root, each) for each in profiler.passes(program, python, len(probed))]
        try:
            launches = profiler.read(captures)
        except (ValueError, LookupError, TypeError, OverflowError, csv.Error) as error:
            raise NoProfileError(
                f"{profiler.name} gave no figures ({error}). Its file ends: {_end(captures[-1])}"
            ) from None
        if difference := mismatch(probed, [launch.name for launch in launches]):
            raise NoProfileError(f"{profiler.name}'s capture is not valid. {difference}")
        heading = f"{profiler.name}, one call on {self.gpu.name} with cold caches. Its launches are those of the probe."
        return "\n".join([heading, table(launches), profiler.key])

    def _capture(self, profiler: Profiler, root: Path, prefix: list[str]) -> str:
        with self._policy() as policy:
            environment = {**policy.environment, **profiler.environment}
            policy = replace(policy, readable=(*policy.readable, root), environment=environment)
            target = self._command(profiler.way)
            if profiler.stays:
                target = self.context.toolkit.sandbox.profiled(target, policy, self.context.isolation)
                policy = replace(policy, readable=(*policy.readable, Path(target[0])), profiler=True)
            return self._run(profiler.name, [*prefix, *target], policy, profiler.capture)

    @contextmanager
    def _policy(self) -> Iterator[Policy]:
        """A new folder for each run, so that a profiler finds no file of the source's when it starts."""
        with self.context.toolkit.sandbox.folder() as folder:
            policy = self.workers.policy(self.stack, self.context, folder)
            yield replace(policy, readable=(*policy.readable, self.folder))

    def _command(self, way: str) -> list[str]:
        python, packages, _ = self.context.toolkit.interpreter(self.stack.packages)
        settings = {"way": way, "vendor": self.gpu.vendor, "library": self.gpu.library, **self.settings}
        return [*python, "-c", START, str(self.workers.code), str(packages), json.dumps(settings)]

    def _run(self, what: str, command: Sequence[str], policy: Policy, product: str) -> str:
        limit_s = LIMIT_S + self.context.grading.build_timeout
        with (
            hold_gpu(self.gpu),
            hold(policy.cores, alone=False),
            self.context.toolkit.sandbox.start(command, policy, self.context.isolation) as process,
        ):
            try:
                turn, output = process.turn(limit_s), process.output()
            except LimitError as error:
                raise NoProfileError(f"{what} was stopped: it {error}.") from None
        text = _read(policy.folder / product)
        if turn.event is Event.EXITED and not turn.code and text:
            return text
        endings = {Event.EXITED: f"exit code {turn.code}", Event.KILLED: f"signal {turn.code}"}
        ending = endings.get(turn.event, f"it had not ended within {limit_s:.3g} s")
        raise NoProfileError(f"{what} failed ({ending}): {_end(output)} {_end(text)}".strip())


@contextmanager
def profiled_call(
    order: GradeOrder, sizes: Sizes, context: GradeContext, workers: WorkerFactory, program: bytes
) -> Iterator[ProfiledCall]:
    """The inputs are made on the CPU, since a profiler would record the kernels that draw them on a GPU."""
    layout, draw = (
        Layout.of(order.kernel, sizes),
        open_reference(order.kernel, context).draw(sizes, secrets.randbits(32), Spread.WHOLE),
    )
    toolchain, stack = LANGUAGES[order.source.language], stack_for(order.source)
    with context.toolkit.sandbox.folder() as folder:
        source, inputs = folder / ("submission.so" if toolchain.compiler else toolchain.filename), folder / "inputs"
        source.write_bytes(program)
        with inputs.open("wb") as file:
            for name in layout.arrays.keys() & draw.values.keys():
                file.seek(layout.arrays[name].start)
                file.write(np.ascontiguousarray(draw.values[name]).reshape(-1).view(np.uint8).data)
            file.truncate(layout.size)
        settings = {"file": str(source), "name": order.kernel.id, "inputs": str(inputs), "bytes": layout.size}
        settings["keep_defaults"] = order.kernel.manifest.form is not None
        stack = PythonStack(tuple(sorted({*stack.packages, "numpy", "torch"})))
        yield ProfiledCall(workers, context, stack, folder, settings | {"call": layout.describe(draw)})


def profile_source(
    order: GradeOrder, sizes: Sizes, context: GradeContext, workers: WorkerFactory, program: bytes
) -> str:
    """The report, or why there is none. It takes the card's lock itself."""
    try:
        with profiled_call(order, sizes, context, workers, program) as each:
            return each.report(None)
    except (NoProfileError, OSError, MemoryError) as reason:
        return f"No profile. {reason}"


def _read(path: Path) -> str:
    """The source may have left a link or a pipe in the file's place."""
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(MOST_BYTES).decode(errors="replace")
    return ""


def _end(text: str) -> str:
    return " ".join(text[-MESSAGE_LENGTH:].split())
