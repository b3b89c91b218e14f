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

import numpy as np

from hpcbench.judge.backends.gpu.inside import profiled
from hpcbench.judge.backends.gpu.inside.profiled import ProfileMode, ProfileSettings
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

START = f"import sys; sys.path[:0] = sys.argv[1:3]; from {profiled.__name__} import main; main(*sys.argv[3:])"
LIMIT_S = 60  # for importing torch and for the calls, besides the limit for compiling
MOST_LAUNCHES = 64  # ncu replays each several times
MOST_BYTES = 64 * MIB
MESSAGE_LENGTH = 800


class NoProfileError(Exception):
    """There are no figures, for the reason in the message. The grade stands."""


@dataclass(frozen=True)
class ProfiledCall:
    """A source with one set of inputs, in a folder that its sandbox can read."""

    workers: WorkerFactory
    context: GradeContext
    stack: PythonStack
    folder: Path
    settings: ProfileSettings

    @property
    def gpu(self) -> Gpu:
        return self.context.lane.gpu or NO_GPU

    def probe(self) -> tuple[str, ...]:
        """Return the names of one warmed call's launches, as torch.profiler sees them."""
        with self._policy() as policy:
            text = self._run("The launch probe", self._command(ProfileMode.PROBE), policy, profiled.PROBED)
        with suppress(ValueError, TypeError, RecursionError):  # the source could have written the file
            names = json.loads(text)
            if isinstance(names, list):
                launches = tuple(name for name in names if not is_copy_or_fill(name))
                if not launches:
                    raise NoProfileError("The launch probe saw no launch.")
                return launches
        raise NoProfileError("The launch probe left no list of names.")

    def report(self, probed: Sequence[str] | None) -> str:
        """Return the profiler's table, which must have the launches that were `probed`. With None, probe them now."""
        if self.gpu.vendor not in PROFILERS:
            raise NoProfileError("There is no GPU here.")
        profiler = PROFILERS[self.gpu.vendor](self.gpu)
        found = profiler.find()
        if not found:
            raise NoProfileError(f"{profiler.name} is not installed on the judge's machine.")
        program, root = found
        probed = probed or self.probe()
        if len(probed) > MOST_LAUNCHES:
            raise NoProfileError(f"The call makes {listed(probed)}, and at most {MOST_LAUNCHES} are profiled.")
        python = self.context.toolkit.interpreter(self.stack.packages).command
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
        return "\n".join([heading, table(launches), profiler.legend])

    def _capture(self, profiler: Profiler, root: Path, prefix: list[str]) -> str:
        """Run one pass of the profiler, and return the file that it wrote."""
        with self._policy() as policy:
            environment = {**policy.environment, **profiler.environment}
            policy = replace(policy, readable=(*policy.readable, root), environment=environment)
            target = self._command(profiler.mode)
            if profiler.runs_beside_target:
                target = self.context.toolkit.sandbox.profiled(target, policy, self.context.isolation)
                policy = replace(policy, readable=(*policy.readable, Path(target[0])), profiler=True)
            return self._run(profiler.name, [*prefix, *target], policy, profiler.capture)

    @contextmanager
    def _policy(self) -> Iterator[Policy]:
        """Yield a policy with a new folder, so that a profiler finds no file of the source's when it starts."""
        with self.context.toolkit.sandbox.folder() as folder:
            policy = self.workers.policy(self.stack, self.context, folder)
            yield replace(policy, readable=(*policy.readable, self.folder))

    def _command(self, mode: ProfileMode) -> list[str]:
        python, packages, _ = self.context.toolkit.interpreter(self.stack.packages)
        return [*python, "-c", START, str(self.workers.code), str(packages), mode.value, json.dumps(self.settings)]

    def _run(self, what: str, command: Sequence[str], policy: Policy, product: str) -> str:
        """Run the command in the sandbox, holding the GPU, and return the text of the file `product`."""
        limit_s = LIMIT_S + self.context.grading.build_timeout
        with (
            hold_gpu(self.gpu),
            hold(policy.cores, alone=False),
            self.context.toolkit.sandbox.start(command, policy, self.context.isolation) as process,
        ):
            try:
                turn = process.turn(limit_s)
                output = process.output()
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
    """Write the program and its inputs to a folder, and yield the call.

    The inputs are made on the CPU, since a profiler would record the kernels that draw them on a GPU.
    """
    layout = Layout.of(order.kernel, sizes)
    draw = open_reference(order.kernel, context).draw(sizes, secrets.randbits(32), Spread.WHOLE)
    toolchain = LANGUAGES[order.source.language]
    gpu = context.lane.gpu or NO_GPU
    with context.toolkit.sandbox.folder() as folder:
        source = folder / ("submission.so" if toolchain.compiler else toolchain.filename)
        source.write_bytes(program)
        inputs = folder / "inputs"
        with inputs.open("wb") as file:
            for name in layout.arrays.keys() & draw.values.keys():
                file.seek(layout.arrays[name].start)
                file.write(np.ascontiguousarray(draw.values[name]).reshape(-1).view(np.uint8).data)
            file.truncate(layout.size)
        settings: ProfileSettings = {
            "vendor": gpu.vendor,
            "library": gpu.library,
            "file": str(source),
            "name": order.kernel.id,
            "inputs": str(inputs),
            "bytes": layout.size,
            "call": layout.describe(draw),
            "keep_defaults": order.kernel.manifest.form is not None,
        }
        own = stack_for(order.source)
        packages = {*own.packages, "numpy", "torch"}
        # It gets no tools for a torch extension, whose build would hold the GPU for a minute in each run.
        stack = PythonStack(tuple(sorted(packages)), flydsl=own.flydsl)
        yield ProfiledCall(workers, context, stack, folder, settings)


def profile_source(
    order: GradeOrder, sizes: Sizes, context: GradeContext, workers: WorkerFactory, program: bytes
) -> str:
    """Return the report, or why there is none. This takes the GPU's lock itself."""
    try:
        with profiled_call(order, sizes, context, workers, program) as call:
            return call.report(None)
    except (NoProfileError, OSError, MemoryError) as reason:
        return f"No profile. {reason}"


def _read(path: Path) -> str:
    """Return a plain file's text, or nothing. The source may have left a link or a pipe in the file's place."""
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(MOST_BYTES).decode(errors="replace")
    return ""


def _end(text: str) -> str:
    """Return the end of a text, on one line."""
    return " ".join(text[-MESSAGE_LENGTH:].split())
