"""Building a source, and what it may ask for."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future
from contextvars import copy_context
from pathlib import Path

from hpcbench.core.errors import suggest
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Device, Isolation, Language, Status
from hpcbench.judge.bench import Bench
from hpcbench.judge.compiling import LIBRARY, LINK_FLAGS, Recipe, run_compiler
from hpcbench.judge.gpu.toolchains import build_for_card
from hpcbench.judge.languages import LANGUAGES, toolchain_of
from hpcbench.judge.machine import find_compiler, has_library
from hpcbench.judge.verdict import Refusal
from hpcbench.sandbox.policy import MIB

MOST_REQUESTS = 64
CACHE_BYTES = 16 * MIB
CACHE_ENTRIES = 128


def allowed_libraries(language: Language, grading: Grading, device: Device = Device.CPU) -> tuple[str, ...]:
    own = (name for name in grading.libraries if has_library(language, name))
    return tuple(dict.fromkeys((*toolchain_of(language, device).given_libraries, *own)))


class Builder:
    """Keeps the newest programs in memory, where no submission can change them."""

    def __init__(self) -> None:
        self._cache: OrderedDict[tuple[Source, Isolation, str], bytes] = OrderedDict()
        self._lock = threading.Lock()

    def start(self, source: Source, bench: Bench) -> Future[bytes]:
        """Builds on a daemon thread: one that is waiting for its cores must not keep the judge from exiting."""
        program: Future[bytes] = Future()

        def work() -> None:
            try:
                program.set_result(self.build(source, bench))
            except Exception as error:
                program.set_exception(error)

        threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
        return program

    def build(self, source: Source, bench: Bench) -> bytes:
        """What a worker loads."""
        if LANGUAGES[source.language].compiler is None:
            return source.source.encode()
        key = (source, bench.isolation, bench.lane.card.architecture if bench.lane.card else "")
        with self._lock:
            program = self._cache.get(key)
        if program is None:
            on_card = source.language.device.is_gpu
            program = build_for_card(source, bench) if on_card else compile_source(source, bench)
        with self._lock:
            self._cache[key] = program
            self._cache.move_to_end(key)
            while len(self._cache) > CACHE_ENTRIES or self._cached_bytes() > CACHE_BYTES:
                self._cache.popitem(last=False)
        return program

    def _cached_bytes(self) -> int:
        return sum(len(source.source) + len(program) for (source, *_), program in self._cache.items())


def compile_source(
    source: Source,
    bench: Bench,
    product: str = LIBRARY,
    flags: Sequence[str] = LINK_FLAGS,
    readable: tuple[Path, ...] = (),
) -> bytes:
    """The content of `product`, one of the files that the compiler writes. `flags` follow the source's name."""
    toolchain, compiler = LANGUAGES[source.language], find_compiler(source.language)
    assert compiler is not None
    if toolchain.added:
        words = (word.replace("{source}", toolchain.filename) for word in toolchain.added.arguments)
        own = (str(compiler), *(word.replace("{library}", LIBRARY) for word in words), *source.flags)
        return run_compiler(source, Recipe(command=own, programs=(compiler,)), bench, product).product
    command = [str(compiler), *toolchain.build_flags, *source.flags, "-pipe", "-fmax-errors=10", toolchain.filename]
    command += ["-o", LIBRARY, *flags, *(f"-l{name}" for name in source.libraries), "-lm"]
    if set(source.libraries) <= set(toolchain.given_libraries):  # only a site's own archive could need the LTO plugin
        command.append("-fno-use-linker-plugin")  # saves 2 ms
    recipe = Recipe(command=tuple(command), programs=(compiler,), readable=readable)
    return run_compiler(source, recipe, bench, product).product


def check_requests(source: Source, grading: Grading, device: Device = Device.CPU) -> None:
    """Its flags and libraries are among those allowed."""
    toolchain, libraries = LANGUAGES[source.language], allowed_libraries(source.language, grading, device)
    if len(source.flags) + len(source.libraries) > MOST_REQUESTS:
        raise Refusal(Status.BUILD_ERROR, f"A source may ask for at most {MOST_REQUESTS} flags and libraries.")
    for flag in source.flags:
        if not toolchain.allows(flag):
            allowed = " ".join(toolchain.allowed_flags) or "none"
            raise Refusal(Status.BUILD_ERROR, f'The flag "{flag[:100]}" is not allowed. Allowed flags: {allowed}.')
    for library in source.libraries:
        if library not in libraries:
            choices = suggest(library[:100], libraries)
            raise Refusal(Status.BUILD_ERROR, f'The library "{library[:100]}" is not allowed. {choices}')
