"""Building AIE code: for the host if it is scalar, and for an NPU where llvm-aie is installed."""

import re
import shutil
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Language, Status
from hpcbench.judge.backends.aie.row import NpuEvalRow
from hpcbench.judge.build.aie_compilers import LlvmAie, find_llvm_aie
from hpcbench.judge.build.compilers import find_compiler
from hpcbench.judge.build.compiling import LIBRARY, LINK_FLAGS, BuildRecipe, run_compiler
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.context import GradeContext

HERE = Path(__file__).parent
ENTRY = "hpcbench_call"
FILE = LANGUAGES[Language.AIE].filename
COMMON_FLAGS = ("-std=c++20", "-DNDEBUG", "-w", "-ferror-limit=10")
HOST_FLAGS = ("-O1", "-fPIC", "-shared", "-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv", "-Wl,--as-needed")
# An #ifdef must choose on the host what it would on an NPU, or other code is checked than will run there.
NPU_MACROS = ("-D__aie__", "-D__AIENGINE__", "-D__AIECC__", "-D__PEANO__", "-D__AIEARCH__=20", "-D__AIE_ARCH__=20")
COMMENT = re.compile(r"//.*|/\*.*?\*/")  # in the single lines that a compiler quotes
UNDECLARED = re.compile(r"(?:undeclared identifier|no template named) '(\w+)'")
USING_AIE = re.compile(r"\busing\s+namespace\s+(::)?aie\b")
UNLINKED = re.compile(r"undefined (reference|symbol)")
# The AIE API apart from what include/ has, its other headers, and the types of the intrinsics.
FOR_NPU_ONLY = re.compile(
    r"\baie\s*::\s*+(?!set_rounding|set_saturation|rounding_mode|saturation_mode)|in namespace 'aie'"
    r"|[<\"](aie_api/(?!aie\.hpp)|lut_based_ops|adf|aiev2|aie2)|\bv\d+(c?u?int|c?b?float|c?acc)\w*"
    r"|\b(__builtin_aie|__aie_|chess_storage)"
)


def build_for_host(row: NpuEvalRow, source: Source, context: GradeContext) -> bytes:
    """Return the library that a worker loads.

    The host cannot run vector code. For that this raises SubmissionError, with a status that is no verdict on it.
    """
    if llvm_aie := find_llvm_aie():
        _compile_for_npu(row, source, llvm_aie, context)
    try:
        return _compile_for_host(row, source, context)
    except SubmissionError as error:
        if error.status is not Status.BUILD_ERROR or UNLINKED.search(error.detail):
            raise
        if llvm_aie:
            detail = f"Compiled for {llvm_aie.target}. The host cannot run it, so its outputs were not checked."
            raise SubmissionError(Status.COMPILED, detail) from None
        if _lacks_npu_api(source, error):
            detail = "It is vector code, which needs llvm-aie, and this judge has none. It was not built or checked."
            raise SubmissionError(Status.UNSUPPORTED, detail) from None
        raise


def _lacks_npu_api(source: Source, error: SubmissionError) -> bool:
    """Say whether the build failed for lack of the NPU's API. Only the compiler's messages count, not a mention."""
    if USING_AIE.search(source.source):  # then any unknown function or template may be the API's
        names = UNDECLARED.findall(error.detail)
        if any(re.search(rf"\b{name}\s*(\(|<[^;]{{1,200}}>)", source.source) for name in names):
            return True
    return _quotes_npu_api(error)


def _quotes_npu_api(error: SubmissionError) -> bool:
    return bool(FOR_NPU_ONLY.search(COMMENT.sub(" ", error.detail)))


def _compile_for_npu(row: NpuEvalRow, source: Source, tools: LlvmAie, context: GradeContext) -> None:
    flags = ("-O2", *COMMON_FLAGS, f"--target={tools.target}-none-unknown-elf", f"-I{tools.include}")
    command = (str(tools.compiler), *flags, "-c", FILE, "-o", "kernel.o")
    whole = source.model_copy(update={"source": f"{source.source}\n{row.program_code}"})
    recipe = BuildRecipe(command=command, programs=(tools.compiler,), readable=(tools.include,))
    run_compiler(whole, recipe, context, "kernel.o")


def _compile_for_host(row: NpuEvalRow, source: Source, context: GradeContext) -> bytes:
    """Compile without the C++ standard library, and again with it if that fails for another reason than the API."""
    whole = source.model_copy(update={"source": _with_entry(row, source.source)})
    compiler = find_compiler(Language.AIE)
    assert compiler is not None
    with context.toolkit.sandbox.folder() as folder:
        include = shutil.copytree(HERE / "include", folder / "include")  # no sandbox can read the package

        def attempt(*flags: str) -> bytes:
            command = (str(compiler), *COMMON_FLAGS, *HOST_FLAGS, *NPU_MACROS, f"-I{include}", *flags, FILE)
            recipe = BuildRecipe(
                command=(*command, "-o", LIBRARY, *LINK_FLAGS), programs=(compiler,), readable=(include,)
            )
            return run_compiler(whole, recipe, context, LIBRARY).product

        try:
            return attempt()
        except SubmissionError as error:
            if error.status is not Status.BUILD_ERROR or _quotes_npu_api(error):
                raise
        return attempt("-DWITH_STANDARD_LIBRARY")


def _with_entry(row: NpuEvalRow, source: str) -> str:
    """Return the source with the function that the worker calls.

    That function takes a pointer for each argument, since the worker has no way to pass a bfloat16 by value.
    """
    vectors = row.test_vectors
    array_count = len(vectors.inputs) + len(vectors.outputs)
    parameters = []
    arguments = []
    for index, buffer in enumerate(vectors.arguments):
        parameters.append(f"{buffer.c_type} *arg{index}")
        arguments.append(f"arg{index}" if index < array_count else f"*arg{index}")
    return fill(
        __file__,
        "host.cc",
        name=row.kernel_name,
        source=source,
        wrapper=row.program_code,
        entry=ENTRY,
        parameters=", ".join(parameters),
        arguments=", ".join(arguments),
    )
