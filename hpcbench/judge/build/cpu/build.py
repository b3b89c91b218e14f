"""Building C, C++ or Fortran for this machine's CPU."""

import re
from collections.abc import Sequence
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Standard, Status
from hpcbench.judge.build.compiling import LIBRARY, LINK_FLAGS, BuildRecipe, Compiled, run_compiler
from hpcbench.judge.build.cpu.compiler import host_compiler
from hpcbench.judge.build.cpu.dialects import C23_KEYWORDS, Dialect, dialects, standard_named_by
from hpcbench.judge.build.cpu.missing_features import ERROR, INTRINSIC, NEEDS_EXTENSION, missing_from_compiler
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.build.portability import not_portable
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.context import GradeContext
from hpcbench.sandbox.process import SHOWN_BYTES

USES_LIBM = re.compile(r"math\.h|complex\.h|fenv\.h|__builtin_")
DIRECT_LINK = Path(__file__).with_name("templates") / "direct_link.specs"
LINK_FAILED = re.compile(r"undefined|\bld[:'.]")


def compile_for_host(
    source: Source, context: GradeContext, product: str, flags: Sequence[str], readable: tuple[Path, ...] = ()
) -> Compiled:
    """Build the source in the first dialect that takes it. `flags` follow the source's name.

    If none does, the error says whether the source is broken, or needs another CPU or compiler.
    """
    compiler = host_compiler(source.language, context.grading)
    toolchain = LANGUAGES[source.language]

    def attempt(dialect: Dialect, *extra: str) -> Compiled:
        if _may_link_quickly(source, flags):
            try:
                return run_quickly(dialect, extra)
            except SubmissionError as error:
                if not _link_may_have_failed(error.detail):
                    raise
        return run(dialect, extra, (*source.libraries, "m"))

    def run_quickly(dialect: Dialect, extra: Sequence[str]) -> Compiled:
        """Leave out gcc's collect2 and an unused libm, which take 3% and 5% of a small source's build."""
        if not compiler.is_clang:
            extra = (*extra, f"-specs={context.toolkit.copied(DIRECT_LINK)}")
        return run(dialect, extra, ("m",) if USES_LIBM.search(source.source) else ())

    def run(dialect: Dialect, extra: Sequence[str], libraries: Sequence[str]) -> Compiled:
        command = [str(compiler.path), *dialect.flags, *compiler.flags, *extra]
        if dialect.standard is Standard.C23:
            command += ["-include", str(context.toolkit.copied(C23_KEYWORDS))]
        command += [flag for flag in source.flags if not _is_settled(flag)]
        command += ["-pipe", compiler.error_limit, toolchain.filename, "-o", LIBRARY, *flags]
        command += [f"-l{name}" for name in libraries]
        if not compiler.is_clang and set(source.libraries) <= set(toolchain.given_libraries):
            command.append("-fno-use-linker-plugin")  # saves 2 ms; only a site's own archive could need the LTO plugin
        recipe = BuildRecipe(command=tuple(command), programs=(compiler.path,), readable=readable)
        return run_compiler(source.model_copy(update={"source": dialect.text}), recipe, context, product)

    failures: list[tuple[Dialect, SubmissionError]] = []
    for dialect in dialects(source, context.grading):
        if failures and not all(compiler.accepts(flag) for flag in dialect.flags):
            continue  # the compiler is too old for this second choice
        try:
            return attempt(dialect)
        except SubmissionError as error:
            if error.status is not Status.BUILD_ERROR or error.output:  # it met a limit, as any dialect would
                raise
            failures.append((dialect, error))

    dialect, nearest = min(failures, key=lambda failure: _distance_from_building(failure[1].detail))
    absent = compiler.extensions(present=False) if NEEDS_EXTENSION.search(nearest.detail) else []
    if not absent:
        raise missing_from_compiler(compiler, dialect.text, nearest.detail) or nearest
    # The CPU is the cause only if the source builds once the compiler may use the extensions that this CPU lacks.
    try:
        attempt(dialect, *(f"-m{name}" for name in absent))
    except SubmissionError:
        raise nearest from None
    intrinsic = INTRINSIC.search(nearest.detail)
    name = intrinsic[0] if intrinsic else "an intrinsic"
    raise not_portable(f"an instruction that this CPU lacks, for {name}", nearest.detail)


def _may_link_quickly(source: Source, flags: Sequence[str]) -> bool:
    """Say whether to try a shorter link first. LINK_FLAGS make it fail if the source needs libm after all."""
    is_plain_c = source.language is Language.C and not source.libraries
    return is_plain_c and set(LINK_FLAGS) <= set(flags)


def _link_may_have_failed(message: str) -> bool:
    """Say whether the linker complains in a build's message, or could have in the part that was cut off."""
    return len(message) > SHOWN_BYTES or bool(LINK_FAILED.search(message))


def _is_settled(flag: str) -> bool:
    """Say whether a source's own flag asks for what the dialect and the compiler have settled already."""
    return flag == "-fopenmp" or standard_named_by(flag) is not None


def _distance_from_building(message: str) -> tuple[bool, int]:
    """Rank a failed build by how far it got, so that the errors shown are those of the dialect that was meant."""
    errors = ERROR.findall(message)
    reached_code_generation = bool(errors) and bool(NEEDS_EXTENSION.search(errors[0]) or "exit" in errors[0])
    return not reached_code_generation, len(errors)
