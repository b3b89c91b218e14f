"""Telling a source that needs what this machine lacks from one that is broken.

Such a source is `unsupported`. That slot is unsolved, as a failed one is, and is neither owed nor missing. So a source
gains nothing by forging the evidence that is read here, most of which is printed by a program that it controls.
"""

import difflib
import re
import sys

from hpcbench.core.paths import PACKAGE
from hpcbench.core.terms import Flaw, Status
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.packages import is_installed

MISSING_PACKAGE = re.compile(r"No module named '(\w+)'\Z")
COMMON_PACKAGES = ("numpy", "numba", "scipy", "torch", "triton", *sys.stdlib_module_names)
NEEDS_ANOTHER_GPU = re.compile(
    r"requires \.target sm_\w+( or higher)?|not supported on \.target '\w+'|no kernel image is available"
    r"|amdgcn\w+. needs target feature [\w,-]+|instruction not supported on this GPU"
)
# What a worker prints as it dies of SIGILL: see host/native/illegal.h.
ILLEGAL_INSTRUCTION = re.compile(r"(?m)^Illegal instruction on (x86|aarch64): ((?:[0-9a-f]{2}){4,15})$")
AARCH64_GROUPS = {0b0010: "an SVE instruction", 0b0111: "a SIMD extension", 0b1111: "a SIMD extension"}
X86_PREFIXES = bytes.fromhex("262e363e64656667f2f3") + bytes(range(0x40, 0x50))
X86_EXTENSIONS = {
    b"\x62": "an AVX-512 instruction",
    b"\xc4": "an instruction of AVX, AMX or one of their extensions",
    b"\xc5": "an instruction of AVX or one of its extensions",
    b"\x8f": "an XOP instruction",
    b"\xd5": "an APX instruction",
    b"\x0f\x0f": "a 3DNow! instruction",
    b"\x0f\x2b": "an SSE4a instruction",
    b"\x0f\x78": "an SSE4a instruction",
    b"\x0f\x79": "an SSE4a instruction",
    b"\x0f\x38": "an instruction of a later SSE extension",
    b"\x0f\x3a": "an instruction of a later SSE extension",
}


def not_portable(need: str, output: str = "") -> SubmissionError:
    """Return the error for a source that needs something that this machine lacks."""
    return SubmissionError(Status.UNSUPPORTED, f"It needs {need}.", output, Flaw.PORTABILITY)


def missing_instruction(output: str) -> SubmissionError | None:
    """Explain a SIGILL from the bytes that the worker printed. A trap, such as ud2, is a crash and gives None."""
    found = ILLEGAL_INSTRUCTION.findall(output)
    if not found:
        return None
    architecture, hexadecimal = found[-1]
    code = bytes.fromhex(hexadecimal)
    if architecture == "aarch64":
        group = (code[3] >> 1) & 0b1111  # bits 25 to 28 of the instruction
        kind = AARCH64_GROUPS.get(group)
    else:
        opcode = code.lstrip(X86_PREFIXES)
        kind = X86_EXTENSIONS.get(opcode[:1]) or X86_EXTENSIONS.get(opcode[:2])
    return not_portable(f"{kind} that this CPU lacks (SIGILL)") if kind else None


def explained(error: SubmissionError) -> SubmissionError:
    """Return the error, or an `unsupported` one if a Python package or a GPU's instruction is what was missing."""
    if error.status not in (Status.BUILD_ERROR, Status.CRASH, Status.WRONG):  # a runner that fails its check is `wrong`
        return error
    printed = str(error)
    package = MISSING_PACKAGE.search(printed)
    if package and _is_absent(package[1]):
        return not_portable(f'the Python package "{package[1][:100]}", which is not installed', error.output)
    lack = NEEDS_ANOTHER_GPU.search(printed)
    if lack:
        return not_portable(f"another GPU than this one ({lack[0][:100]})", printed)
    return error


def _is_absent(package: str) -> bool:
    """Say whether the machine is to blame for a failed import.

    A package that is installed and not allowed is the source's own fault, and so is a misspelt one.
    """
    if package == PACKAGE.name or is_installed(package):
        return False
    return not difflib.get_close_matches(package[:100], COMMON_PACKAGES, cutoff=0.85)
