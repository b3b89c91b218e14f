"""Building a source in any language, and checking the flags and libraries that it asks for."""

import threading
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass, replace
from pathlib import Path

from cachetools import LRUCache, cachedmethod

from hpcbench.core.errors import suggest
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Device, Language, Standard, Status
from hpcbench.judge.build.compilers import find_compiler, has_library
from hpcbench.judge.build.compiling import LIBRARY, LINK_FLAGS, BuildRecipe, run_compiler
from hpcbench.judge.build.cpu.build import compile_for_host
from hpcbench.judge.build.cpu.compiler import HOST_LANGUAGES, host_compiler
from hpcbench.judge.build.cpu.dialects import standard_named_by
from hpcbench.judge.build.gpu.build import build_for_gpu
from hpcbench.judge.build.languages import LANGUAGES, toolchain_of
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.context import GradeContext
from hpcbench.sandbox.policy import MIB

MOST_REQUESTS = 64  # flags and libraries of one source
CACHE_BYTES = 16 * MIB
LEAST_ENTRY_BYTES = CACHE_BYTES // 128  # so that the cache holds at most 128 programs


@dataclass(frozen=True)
class _Built:
    source: Source
    program: bytes

    def size(self) -> int:
        return max(len(self.source.source) + len(self.program), LEAST_ENTRY_BYTES)


def _cache_key(builder: "Builder", source: Source, context: GradeContext) -> Hashable:
    """Return all that a build's result depends on."""
    architecture = context.lane.gpu.architecture if context.lane.gpu else ""
    return source, context.isolation, architecture, context.grading.toolchain, context.grading.standards


def allowed_libraries(language: Language, grading: Grading, device: Device = Device.CPU) -> tuple[str, ...]:
    """Return the libraries that every source in this language has, and those of the setup's that it can use."""
    given = toolchain_of(language, device).given_libraries
    of_setup = [name for name in grading.libraries if has_library(language, name)]
    return tuple(dict.fromkeys((*given, *of_setup)))


class Builder:
    """Builds sources, and keeps the newest programs in memory, where no submission can change them."""

    def __init__(self) -> None:
        self._cache: LRUCache[Hashable, _Built] = LRUCache(CACHE_BYTES, getsizeof=_Built.size)
        self._lock = threading.Lock()

    def start(self, source: Source, context: GradeContext) -> Future[bytes]:
        """Build in the background. The thread is a daemon: one that waits for cores must not keep the judge alive."""
        program: Future[bytes] = Future()

        def work() -> None:
            try:
                program.set_result(self.build(source, context))
            except Exception as error:
                program.set_exception(error)

        threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
        return program

    def build(self, source: Source, context: GradeContext) -> bytes:
        """Return what a worker loads: a shared library, or the text of a source that needs no compiler."""
        if LANGUAGES[source.language].compiler is None:
            return source.source.encode()
        return self._compile(source, context).program

    @cachedmethod(lambda self: self._cache, key=_cache_key, lock=lambda self: self._lock)
    def _compile(self, source: Source, context: GradeContext) -> _Built:
        if source.language.device.is_gpu:
            return _Built(source, build_for_gpu(source, context))
        return _Built(source, compile_source(source, context))


def compile_source(
    source: Source,
    context: GradeContext,
    product: str = LIBRARY,
    flags: Sequence[str] = LINK_FLAGS,
    readable: tuple[Path, ...] = (),
) -> bytes:
    """Compile a source for the CPU, and return the content of `product`, one of the files that the compiler writes.

    `flags` follow the source's name on the command line.
    """
    toolchain = LANGUAGES[source.language]
    if not toolchain.added:
        return compile_for_host(source, context, product, flags, readable).product
    compiler = find_compiler(source.language)
    assert compiler is not None
    arguments = [
        word.replace("{source}", toolchain.filename).replace("{library}", LIBRARY) for word in toolchain.added.arguments
    ]
    recipe = BuildRecipe(command=(str(compiler), *arguments, *source.flags), programs=(compiler,))
    return run_compiler(source, recipe, context, product).product


def _check_flag(flag: str, language: Language, grading: Grading) -> None:
    toolchain = LANGUAGES[language]
    if language in HOST_LANGUAGES:
        standard = standard_named_by(flag)
        if standard and standard.language is language:
            _check_standard(flag, standard, grading)
            return
        toolchain = replace(toolchain, allowed_flags=host_compiler(language, grading).allowed_flags)
    if not toolchain.allows(flag):
        allowed = " ".join(toolchain.allowed_flags) or "none"
        raise SubmissionError(Status.BUILD_ERROR, f'The flag "{flag[:100]}" is not allowed. Allowed flags: {allowed}.')


def _check_standard(flag: str, asked: Standard, grading: Grading) -> None:
    """A source may choose its standard, unless the setup has fixed another."""
    fixed = [standard for standard in grading.standards if standard.language is asked.language]
    if fixed and asked not in fixed:
        raise SubmissionError(Status.BUILD_ERROR, f'The flag "{flag}" is not allowed: the standard here is {fixed[0]}.')


def check_requests(source: Source, grading: Grading, device: Device = Device.CPU) -> None:
    """Raise SubmissionError unless the source's flags and libraries are among those allowed."""
    libraries = allowed_libraries(source.language, grading, device)
    if len(source.flags) + len(source.libraries) > MOST_REQUESTS:
        raise SubmissionError(Status.BUILD_ERROR, f"A source may ask for at most {MOST_REQUESTS} flags and libraries.")
    for flag in source.flags:
        _check_flag(flag, source.language, grading)
    for library in source.libraries:
        if library not in libraries:
            choices = suggest(library[:100], libraries)
            raise SubmissionError(Status.BUILD_ERROR, f'The library "{library[:100]}" is not allowed. {choices}')
