"""One side of a grade: a program in its own confined process, which is frozen except during its calls."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import Protocol

from hpcbench.core.grade import Source
from hpcbench.core.terms import Status
from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.backends.shared.conventions import suite_call
from hpcbench.judge.backends.shared.results import read_result
from hpcbench.judge.backends.shared.torch_compile import SPARE_S, CompileServer, uses_torch_compile
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.build.compiling import LIBRARY, check_disk
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.build.portability import missing_instruction
from hpcbench.judge.errors import JudgeError, SubmissionError, within_limits
from hpcbench.judge.host.context import GradeContext, run_untimed
from hpcbench.judge.host.toolkit import AS_LIBRARY, NATIVE, installation
from hpcbench.kernels.dtypes import is_narrow
from hpcbench.sandbox.policy import GIB, MIB, STACK_BYTES, Policy
from hpcbench.sandbox.process import Event, Process, Turn

START_LIMIT_S = 120
THREAD_BYTES = 2 * STACK_BYTES + 128 * MIB  # address space that OpenMP, BLAS and malloc reserve for each thread
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# The compilers' runtimes, and what Python's standard library links to.
RUNTIME = re.compile(
    r"(ld|libc|libm|libmvec|libdl|librt|libutil|libpthread|libgomp|libatomic|libgcc_s|libstdc\+\+|libgfortran"
    r"|libomp|libquadmath|libz|libbz2|liblzma|libzstd|libffi|libssl|libcrypto|libuuid|libexpat|libmpdec|libtbb\w*"
    r"|libsqlite3|libreadline|libtinfo|libncursesw?)[.-]"
)


class Reason(IntEnum):
    """As in native/worker.c."""

    NO_MEMORY = 1
    READ_ONLY = 2
    NOT_LOADED = 3
    NO_FUNCTION = 4


class Callee(Protocol):
    """One side of a grade, as the edge cases and the rounds see it: a Worker, or a team of ranks."""

    def call(self, limit_s: float, *, timed: bool, warm_up: bool = False) -> int: ...

    def audit(self) -> None: ...


class CpuWorker:
    def __init__(
        self, source: Source, file: Path, process: Process, arena: HostArena, context: GradeContext, own: set[Path]
    ) -> None:
        self.process, self._file, self._arena, self._context, self._own = process, file, arena, context, own
        self._toolchain = LANGUAGES[source.language]
        self._suite_call = suite_call(arena.kernel, source)
        self.native = self._toolchain.compiler is not None
        self._server = CompileServer(process, context) if uses_torch_compile(source) else None
        compiles = self._server is not None or (not self.native and "numba" in source.source)
        self._compile_s = context.grading.build_timeout if compiles else 0  # what is left for compiling just in time
        self._compile_s += SPARE_S if self._server else 0
        self._first_call_compiles = compiles
        self._stores_later = False
        turn = run_untimed(process, START_LIMIT_S)
        if turn.event is not Event.STOPPED:
            raise JudgeError(f"The worker did not start ({turn.event.name.lower()} {turn.code}): {process.output()}")
        self._allowed = {*process.libraries(), str(file)}  # no code of the submission has run yet

    def load(self, program: bytes, *, stores_later: bool = False) -> None:
        """Only a baseline `stores_later`: after each call it gets a turn, off the clock, to store its results."""
        self._stores_later = stores_later
        self._file.write_bytes(program)
        ns = self._step(self._context.grading.build_timeout, "Loading it", timed=False)
        self._context.phases.build += ns

    def call(self, limit_s: float, *, timed: bool, warm_up: bool = False) -> int:
        """Calls the kernel on what the arena holds, and returns nanoseconds. If `timed`, the caller holds the lane.

        Any call whose time does not count may be the first to reach a branch that numba has yet to compile.
        """
        spare_s = self._compile_s if warm_up or not timed else 0
        with self._suite_call.arranged(self._arena) if self._suite_call else nullcontext():
            ns = self._step(limit_s + spare_s, "A call", timed=timed)
        compiled_s = min(spare_s, max(0, ns / 1e9 - limit_s))
        self._compile_s -= compiled_s
        ran_compiler = self._server is not None and self._server.compiled
        if self._first_call_compiles or compiled_s or ran_compiler:
            self._context.phases.build += ns
        else:
            self._context.phases.kernels += ns
        self._first_call_compiles = False
        if self._stores_later:
            self._step(limit_s, "Storing its results", timed=timed)
        if self._arena.kernel.manifest.origin and not self.native:
            for address, strides, output in self._arena.returned_places():
                read_result(self.process.pid, address, strides, output, self.process.policy.memory_bytes)
        self._arena.check_guards()
        return ns

    def audit(self) -> None:
        """Checks that it has stayed frozen and within its limits, and has loaded only what it may."""
        with within_limits():
            self._expect_stop(self.process.turn(0), 0, "")
            self.process.check_limits()
        if not (libraries := self.process.libraries()):
            raise SubmissionError(Status.VIOLATION, "It ended the thread that it was called on.")
        for library in map(Path, libraries - self._allowed):
            if self._server and self._file.parent in library.parents:  # torch.compile built it
                continue
            if not RUNTIME.match(library.name) and self._own.isdisjoint(library.parents):
                raise SubmissionError(Status.VIOLATION, f"It loaded {library.name}, which is not an allowed library.")

    def _step(self, limit_s: float, what: str, *, timed: bool) -> int:
        self._arena.advance()
        with within_limits():
            if self._server:
                turn = self._server.turn(limit_s, holds_lane=timed)
            else:
                turn = self.process.turn(limit_s) if timed else run_untimed(self.process, limit_s)
        self._expect_stop(turn, limit_s, what)
        return turn.ns

    def _expect_stop(self, turn: Turn, limit_s: float, what: str) -> None:
        if turn.event is Event.STOPPED:
            return
        if turn.event is Event.PAUSED:
            raise SubmissionError(Status.TIMEOUT, f"{what} took longer than its limit of {limit_s:.3g} s.")
        if turn.event is Event.WOKE:
            raise SubmissionError(Status.VIOLATION, "It ran between calls, while the clock was stopped.")
        check_disk(self.process.policy.folder)
        raise self._cause_of_death(turn)

    def _cause_of_death(self, turn: Turn) -> SubmissionError:
        """The worker's note is not trusted: it only chooses between refusals."""
        (reason, array), output = self._arena.note(), self.process.output()
        killed_by = turn.code if turn.event is Event.KILLED else None
        if killed_by == signal.SIGSYS:
            return SubmissionError(
                Status.VIOLATION, "It tried to start a process, a timer or background I/O. Use threads."
            )
        if killed_by == signal.SIGXFSZ:
            limit = self.process.policy.file_bytes // MIB
            return SubmissionError(Status.VIOLATION, f"It printed, or wrote to one file, more than {limit} MiB.")
        if killed_by == signal.SIGILL and (lack := missing_instruction(output)):
            return lack
        if reason == Reason.READ_ONLY:
            return SubmissionError(Status.VIOLATION, f"It wrote to or beside {array}, which is read-only.")
        if reason == Reason.NO_MEMORY:
            limit_gib = memory_limit(self._context, self._arena) / GIB
            return SubmissionError(Status.MEMORY, f"It ran out of memory: the limit is {limit_gib:.1f} GiB.", output)
        if reason == Reason.NO_FUNCTION:
            hint = self._toolchain.export_hint
            function = self._suite_call.function if self._suite_call else self._arena.kernel.id
            return SubmissionError(Status.BUILD_ERROR, f'The symbol "{function}" is missing. {hint}')
        if reason == Reason.NOT_LOADED:
            return SubmissionError(Status.BUILD_ERROR, "It could not be loaded.", output)
        if killed_by is None:
            return SubmissionError(
                Status.CRASH, f"It raised an error or exited (code {turn.code}) before returning.", output
            )
        name = next((each.name for each in signal.Signals if each == killed_by), f"signal {killed_by}")
        hint = f" Check its indices, and that it fits a stack of {STACK_BYTES // MIB} MiB." * (name == "SIGSEGV")
        return SubmissionError(Status.CRASH, f"It was killed by {name} ({signal.strsignal(killed_by)}).{hint}", output)


def program_file(source: Source, folder: Path) -> Path:
    toolchain = LANGUAGES[source.language]
    return folder / (LIBRARY if toolchain.compiler else toolchain.filename)


def memory_limit(context: GradeContext, arena: HostArena) -> int:
    """Bytes that a worker may use besides its arguments."""
    asked = context.grading.memory_limit_gb
    return int(asked * GIB) if asked else 2 * GIB + 4 * arena.total_bytes


@contextmanager
def start_worker(source: Source, arena: HostArena, context: GradeContext) -> Iterator[CpuWorker]:
    """A new process with a new folder, ready to load what the source builds to."""
    toolkit, threads, toolchain = context.toolkit, len(context.lane.cores), LANGUAGES[source.language]
    libraries = [name for name in source.libraries if name not in toolchain.given_libraries]
    own: tuple[Path, ...] = ()
    environment, parent = toolkit.environment | dict.fromkeys(THREAD_VARIABLES, str(threads)), None
    has_torch = "torch" in libraries
    if compiler := find_compiler(source.language, context.grading.toolchain):
        command, readable = [str(toolkit.worker)], installation(compiler)
        preloads = [f"lib{name}.so" for name in libraries]
    else:
        libraries += ["ml_dtypes"] * any(is_narrow(arg.dtype) for arg in arena.kernel.manifest.args.values())
        python, links, own = toolkit.interpreter((*toolchain.given_libraries, *sorted(set(libraries))))
        library = toolkit.compiled("worker.so", NATIVE / "worker.c", *AS_LIBRARY)
        command = [*python, str(toolkit.copied(NATIVE / "python_worker.py")), str(library), str(links)]
        readable, preloads = own, []
        if has_torch or arena.kernel.manifest.origin:  # torch takes seconds to import, and a suite has many kernels
            parent = toolkit.guests.fork_server(
                [*command, str(toolkit.folder / "guest")], environment, context.isolation
            )
    with toolkit.sandbox.folder() as folder:
        file = program_file(source, folder)
        call = suite_call(arena.kernel, source)
        command += [*arena.worker_arguments(file, call.function if call else None), *preloads]
        policy = Policy(
            folder=folder,
            cores=context.lane.cores,
            memory_bytes=arena.mapped_bytes + memory_limit(context, arena) + threads * THREAD_BYTES + GIB * has_torch,
            readable=(*toolkit.readable, *readable),
            environment=environment,
            accelerated=has_torch,  # its libraries alone take gigabytes of addresses
        )
        with toolkit.sandbox.start(command, policy, context.isolation, arena.fds, parent) as process:
            yield CpuWorker(source, file, process, arena, context, set(own))
