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
from hpcbench.judge.errors import JudgeError, SubmissionError, inspecting_source, within_limits
from hpcbench.judge.host.context import GradeContext, off_the_clock, run_untimed
from hpcbench.judge.host.lanes import THREAD_VARIABLES
from hpcbench.judge.host.toolkit import AS_LIBRARY, NATIVE, installation
from hpcbench.kernels.dtypes import is_narrow
from hpcbench.sandbox.policy import GIB, MIB, STACK_BYTES, Policy
from hpcbench.sandbox.process import Event, Process, Turn

START_LIMIT_S = 120
THREAD_BYTES = 2 * STACK_BYTES + 128 * MIB  # address space that OpenMP, BLAS and malloc reserve for each thread
# The libraries that any source may load: the compilers' runtimes, and what Python's standard library links to.
RUNTIME = re.compile(
    r"(ld|libc|libm|libmvec|libdl|librt|libutil|libpthread|libgomp|libatomic|libgcc_s|libstdc\+\+|libgfortran"
    r"|libomp|libquadmath|libz|libbz2|liblzma|libzstd|libffi|libssl|libcrypto|libuuid|libexpat|libmpdec|libtbb\w*"
    r"|libsqlite3|libreadline|libtinfo|libncursesw?)[.-]"
)


class ExitReason(IntEnum):
    """What a dying worker writes into the arena's note. As in host/native/worker.c."""

    NO_MEMORY = 1
    READ_ONLY = 2
    NOT_LOADED = 3
    NO_FUNCTION = 4


class Callee(Protocol):
    """One side of a grade, as the edge cases and the rounds see it: a CpuWorker, or a group of ranks."""

    def call(self, limit_s: float, *, timed: bool, warm_up: bool = False) -> int:
        """Call the kernel on what the arena holds, leave its outputs there, and return its time in nanoseconds.

        If `timed`, the caller holds the lane. A `warm_up` is made like a timed call, but its time does not count.
        Raises SubmissionError if the call fails, or takes longer than `limit_s`.
        """

    def audit(self) -> None:
        """Raise SubmissionError unless it has stayed frozen between calls, within its limits and its libraries."""


class CpuWorker:
    """The judge's handle on one worker process. `start_worker` makes one."""

    def __init__(
        self, source: Source, file: Path, process: Process, arena: HostArena, context: GradeContext, own: set[Path]
    ) -> None:
        """Run the process until it is ready to load `file`. `own` has the folders of the packages that it may use."""
        self.process = process
        self._file = file
        self._arena = arena
        self._context = context
        self._own_folders = own
        self._toolchain = LANGUAGES[source.language]
        self._suite_call = suite_call(arena.kernel, source)
        self.native = self._toolchain.compiler is not None
        self._stores_later = False

        self._compile_server = CompileServer(process, context) if uses_torch_compile(source) else None
        uses_numba = not self.native and "numba" in source.source
        self._first_call_compiles = uses_numba or self._compile_server is not None
        self._compile_s = 0.0  # what is left for compiling just in time
        if self._first_call_compiles:
            self._compile_s += context.grading.build_timeout
        if self._compile_server:
            self._compile_s += SPARE_S

        turn = run_untimed(process, START_LIMIT_S)
        if turn.event is not Event.STOPPED:
            raise JudgeError(f"The worker did not start ({turn.event.name.lower()} {turn.code}): {process.output()}")
        self._allowed_libraries = {*process.libraries(), str(file)}  # no code of the submission has run yet

    def load(self, program: bytes, *, stores_later: bool = False) -> None:
        """Have the worker load what its source was built to.

        Only a baseline `stores_later`: after each call it gets a turn, off the clock, to store its results.
        """
        self._stores_later = stores_later
        self._file.write_bytes(program)
        ns = self._step(self._context.grading.build_timeout, "Loading it", timed=False)
        self._context.phases.build += ns  # read only now, since the build's thread adds to it too

    def call(self, limit_s: float, *, timed: bool, warm_up: bool = False) -> int:
        """See Callee.call."""
        # Any call whose time does not count may be the first to reach a branch that numba has yet to compile.
        spare_s = self._compile_s if warm_up or not timed else 0
        with self._suite_call.arranged(self._arena) if self._suite_call else nullcontext():
            ns = self._step(limit_s + spare_s, "A call", timed=timed)
        overrun_s = max(0, ns / 1e9 - limit_s)
        self._account_for(ns, compiled_s=min(spare_s, overrun_s))
        if self._stores_later:
            self._step(limit_s, "Storing its results", timed=timed)
        if self._arena.kernel.manifest.origin and not self.native:
            self._read_results()
        self._arena.check_guards()
        return ns

    def audit(self) -> None:
        """See Callee.audit."""
        self.check_frozen()
        with within_limits():
            self.process.check_limits()
        libraries = self._libraries()
        if not libraries:
            raise SubmissionError(Status.VIOLATION, "It ended the thread that it was called on.")
        for library in map(Path, libraries - self._allowed_libraries):
            if not self._may_load(library):
                raise SubmissionError(Status.VIOLATION, f"It loaded {library.name}, which is not an allowed library.")

    def check_frozen(self) -> None:
        """Raise SubmissionError if it has run or ended since its last call."""
        with within_limits():
            self._expect_stop(self.process.turn(0), 0, "")

    def work_for(self, context: GradeContext) -> None:
        """Count the time of further calls towards another grade, which has the same lane and settings."""
        self._context = context

    def _read_results(self) -> None:
        try:
            for address, strides, output in self._arena.returned_places():
                read_result(self.process.pid, address, strides, output, self.process.policy.memory_bytes)
        except JudgeError:
            self._libraries()  # raises if it is the source that has closed its memory, and not the machine
            raise

    def _libraries(self) -> set[str]:
        """Return the files that it has mapped as code."""
        with inspecting_source():
            return self.process.libraries()

    def _may_load(self, library: Path) -> bool:
        if self._compile_server and self._file.parent in library.parents:  # torch.compile built it
            return True
        return bool(RUNTIME.match(library.name)) or not self._own_folders.isdisjoint(library.parents)

    def _account_for(self, ns: int, compiled_s: float) -> None:
        """Add a call's time to the grade's build if it compiled anything, and else to its kernels."""
        self._compile_s -= compiled_s
        ran_compiler = self._compile_server is not None and self._compile_server.compiled
        if self._first_call_compiles or compiled_s or ran_compiler:
            self._context.phases.build += ns
        else:
            self._context.phases.kernels += ns
        self._first_call_compiles = False

    def _step(self, limit_s: float, what: str, *, timed: bool) -> int:
        """Thaw the worker for its next step, and return the nanoseconds until it froze itself again."""
        self._arena.advance()
        with within_limits():
            if self._compile_server:
                turn = self._compile_server.turn(limit_s, holds_lane=timed)
            elif timed:
                turn = self.process.turn(limit_s)
            else:
                turn = run_untimed(self.process, limit_s)
        self._expect_stop(turn, limit_s, what)
        return turn.ns

    def _expect_stop(self, turn: Turn, limit_s: float, what: str) -> None:
        """Raise SubmissionError unless the turn ended with the worker freezing itself."""
        if turn.event is Event.STOPPED:
            return
        if turn.event is Event.PAUSED:
            raise SubmissionError(Status.TIMEOUT, f"{what} took longer than its limit of {limit_s:.3g} s.")
        if turn.event is Event.WOKE:
            raise SubmissionError(Status.VIOLATION, "It ran between calls, while the clock was stopped.")
        check_disk(self.process.policy.folder)
        raise self._cause_of_death(turn)

    def _cause_of_death(self, turn: Turn) -> SubmissionError:
        """Return the error for a worker that has ended. Its note is not trusted, and only chooses between errors."""
        reason, array = self._arena.note()
        output = self.process.output()
        killed_by = turn.code if turn.event is Event.KILLED else None
        if killed_by == signal.SIGSYS:
            detail = "It tried to start a process, a timer or background I/O. Use threads."
            return SubmissionError(Status.VIOLATION, detail)
        if killed_by == signal.SIGXFSZ:
            limit = self.process.policy.file_bytes // MIB
            return SubmissionError(Status.VIOLATION, f"It printed, or wrote to one file, more than {limit} MiB.")
        if killed_by == signal.SIGILL and (error := missing_instruction(output)):
            return error
        if reason == ExitReason.READ_ONLY:
            return SubmissionError(Status.VIOLATION, f"It wrote to or beside {array}, which is read-only.")
        if reason == ExitReason.NO_MEMORY:
            limit_gib = memory_limit(self._context, self._arena) / GIB
            return SubmissionError(Status.MEMORY, f"It ran out of memory: the limit is {limit_gib:.1f} GiB.", output)
        if reason == ExitReason.NO_FUNCTION:
            hint = self._toolchain.export_hint
            function = self._suite_call.function if self._suite_call else self._arena.kernel.id
            return SubmissionError(Status.BUILD_ERROR, f'The symbol "{function}" is missing. {hint}')
        if reason == ExitReason.NOT_LOADED:
            return SubmissionError(Status.BUILD_ERROR, "It could not be loaded.", output)
        if killed_by is None:
            detail = f"It raised an error or exited (code {turn.code}) before returning."
            return SubmissionError(Status.CRASH, detail, output)
        return SubmissionError(Status.CRASH, _killed_by(killed_by), output)


def _killed_by(number: int) -> str:
    name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
    detail = f"It was killed by {name} ({signal.strsignal(number)})."
    if number == signal.SIGSEGV:
        detail += f" Check its indices, and that it fits a stack of {STACK_BYTES // MIB} MiB."
    return detail


def program_file(source: Source, folder: Path) -> Path:
    """Return the file in a worker's folder that it loads its program from."""
    toolchain = LANGUAGES[source.language]
    return folder / (LIBRARY if toolchain.compiler else toolchain.filename)


def memory_limit(context: GradeContext, arena: HostArena) -> int:
    """Return the bytes that a worker may use besides its arguments."""
    asked = context.grading.memory_limit_gb
    return int(asked * GIB) if asked else 2 * GIB + 4 * arena.total_bytes


@contextmanager
def start_worker(source: Source, arena: HostArena, context: GradeContext) -> Iterator[CpuWorker]:
    """Start a new process in a new folder, ready to load what the source builds to. Leaving this ends it."""
    toolkit = context.toolkit
    toolchain = LANGUAGES[source.language]
    threads = len(context.lane.cores)
    environment = toolkit.environment | dict.fromkeys(THREAD_VARIABLES, str(threads))
    libraries = [name for name in source.libraries if name not in toolchain.given_libraries]
    has_torch = "torch" in libraries

    package_folders: tuple[Path, ...] = ()
    preloads = []
    fork_server = None
    compiler = find_compiler(source.language, context.grading.toolchain)
    if compiler:
        command = [str(toolkit.worker)]
        readable = installation(compiler)
        preloads = [f"lib{name}.so" for name in libraries]
    else:
        if any(is_narrow(arg.dtype) for arg in arena.kernel.manifest.args.values()):
            libraries.append("ml_dtypes")
        python, links, package_folders = toolkit.interpreter((*toolchain.given_libraries, *sorted(set(libraries))))
        library = toolkit.compiled("worker.so", NATIVE / "worker.c", *AS_LIBRARY)
        command = [*python, str(toolkit.copied(NATIVE / "python_worker.py")), str(library), str(links)]
        readable = package_folders
        if has_torch or arena.kernel.manifest.origin:  # torch takes seconds to import, and a suite has many kernels
            server_command = [*command, str(toolkit.folder / "guest")]
            fork_server = toolkit.guests.fork_server(server_command, environment, context.isolation)

    memory_bytes = arena.mapped_bytes + memory_limit(context, arena) + threads * THREAD_BYTES
    if has_torch:
        memory_bytes += GIB
    with toolkit.sandbox.folder() as folder:
        file = program_file(source, folder)
        call = suite_call(arena.kernel, source)
        command += [*arena.worker_arguments(file, call.function if call else None), *preloads]
        policy = Policy(
            folder=folder,
            cores=context.lane.cores,
            memory_bytes=memory_bytes,
            readable=(*toolkit.readable, *readable),
            environment=environment,
            accelerated=has_torch,  # its libraries alone take gigabytes of addresses
        )
        started = toolkit.sandbox.start(command, policy, context.isolation, arena.fds, fork_server)
        # A fork server may take seconds over its first fork, and no timing should wait for that.
        with started if fork_server else off_the_clock(policy.cores, started) as process:
            yield CpuWorker(source, file, process, arena, context, set(package_folders))
