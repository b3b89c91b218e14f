"""Building AIE code: for the host if it is scalar, and for an NPU where llvm-aie is installed."""

import re
import shutil
from pathlib import Path
from string import Template

from hpcbench.core.grade import Source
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
UNLINKED = re.compile(r"undefined (reference|symbol)")
# The AIE API apart from what include/ has, its other headers, and the types of the intrinsics.
FOR_NPU_ONLY = re.compile(
    r"\baie\s*::\s*+(?!set_rounding|set_saturation|rounding_mode|saturation_mode)|in namespace 'aie'"
    r"|[<\"](aie_api/(?!aie\.hpp)|lut_based_ops|adf|aiev2|aie2)|\bv\d+(c?u?int|c?b?float|c?acc)\w*"
    r"|\b(__builtin_aie|__aie_|chess_storage)"
)


def build_for_host(row: NpuEvalRow, source: Source, context: GradeContext) -> bytes:
    """A library for the worker. Raises SubmissionError for vector code, with a status that is no verdict on its results."""
    if llvm_aie := find_llvm_aie():
        _compile_for_npu(row, source, llvm_aie, context)
    try:
        return _compile_for_host(row, source, context)
    except SubmissionError as refusal:
        if refusal.status is not Status.BUILD_ERROR or UNLINKED.search(refusal.detail):
            raise
        if llvm_aie:
            detail = f"Compiled for {llvm_aie.target}. The host cannot run it, so its outputs were not checked."
            raise SubmissionError(Status.COMPILED, detail) from None
        if _lacks_npu_api(source, refusal):
            detail = "It is vector code, which needs llvm-aie, and this judge has none. It was not built or checked."
            raise SubmissionError(Status.UNSUPPORTED, detail) from None
        raise


def _lacks_npu_api(source: Source, refusal: SubmissionError) -> bool:
    """By the compiler's messages: an API that is merely mentioned excuses no error."""
    if re.search(r"\busing\s+namespace\s+(::)?aie\b", source.source):  # any unknown function or template may be its
        names = UNDECLARED.findall(refusal.detail)
        if any(re.search(rf"\b{name}\s*(\(|<[^;]{{1,200}}>)", source.source) for name in names):
            return True
    return _quotes_npu_api(refusal)


def _quotes_npu_api(refusal: SubmissionError) -> bool:
    return bool(FOR_NPU_ONLY.search(COMMENT.sub(" ", refusal.detail)))


def _compile_for_npu(row: NpuEvalRow, source: Source, tools: LlvmAie, context: GradeContext) -> None:
    flags = ("-O2", *COMMON_FLAGS, f"--target={tools.target}-none-unknown-elf", f"-I{tools.include}")
    command = (str(tools.compiler), *flags, "-c", FILE, "-o", "kernel.o")
    whole = source.model_copy(update={"source": f"{source.source}\n{row.program_code}"})
    run_compiler(
        whole, BuildRecipe(command=command, programs=(tools.compiler,), readable=(tools.include,)), context, "kernel.o"
    )


def _compile_for_host(row: NpuEvalRow, source: Source, context: GradeContext) -> bytes:
    compiler, whole = find_compiler(Language.AIE), source.model_copy(update={"source": _with_entry(row, source.source)})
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
        except SubmissionError as refusal:
            if refusal.status is not Status.BUILD_ERROR or _quotes_npu_api(refusal):
                raise
        return attempt("-DWITH_STANDARD_LIBRARY")


def _with_entry(row: NpuEvalRow, source: str) -> str:
    """The worker passes a pointer for each argument, since it has no way to pass a bfloat16 by value."""
    vectors = row.test_vectors
    by_value = len(vectors.inputs) + 1
    return Template((HERE / "templates/host.cc.template").read_text()).substitute(
        name=row.kernel_name,
        source=source,
        wrapper=row.program_code,
        entry=ENTRY,
        parameters=", ".join(f"{each.c_type} *arg{index}" for index, each in enumerate(vectors.arguments)),
        arguments=", ".join(f"{'*' * (index >= by_value)}arg{index}" for index in range(len(vectors.arguments))),
    )
