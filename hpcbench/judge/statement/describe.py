"""What an optimizer is told about a kernel."""

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text
from hpcbench.core.grade import Grading
from hpcbench.core.terms import Device, Language, StartFrom, SubmissionMode
from hpcbench.core.wire import Description
from hpcbench.judge.backends.registry import backend_type
from hpcbench.judge.build.builder import allowed_libraries
from hpcbench.judge.build.cpu.compiler import HEADLINE_EXTENSIONS, HOST_LANGUAGES, host_compiler
from hpcbench.judge.build.cpu.dialects import STANDARD_FLAGS, standards_of
from hpcbench.judge.build.gpu.compilers import offline_architecture, runs_on_gpu
from hpcbench.judge.build.languages import toolchain_of
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.judge.protocol.forms import describe_form
from hpcbench.judge.statement.signatures import signature, starting_point
from hpcbench.kernels.manifest import Kernel


def describe(
    kernel: Kernel,
    language: Language,
    device: Device,
    grading: Grading,
    start_from: StartFrom,
    mode: SubmissionMode,
    threads: int,
) -> Description:
    toolchain = toolchain_of(language, device)
    gpu = next((each for each in find_gpus() if runs_on_gpu(language, each)), None) if device.is_gpu else None
    description = Description(
        kernel=kernel.id,
        language=language,
        device=device,
        card=gpu.name if gpu else None,
        architecture=gpu.architecture if gpu else offline_architecture(language) if device.is_gpu else None,
        statement=_statement(kernel, device, grading),
        reference="",
        signature="",
        filename=f"{kernel.id}{toolchain.suffixes[0]}",
        start="",
        preset=grading.preset,
        sizes=kernel.sizes(grading.preset),
        threads=threads,
        submission_mode=mode,
        build_flags=toolchain.build_flags,
        allowed_flags=toolchain.allowed_flags,
        allowed_libraries=allowed_libraries(language, grading, device),
    )
    if language in HOST_LANGUAGES and kernel.is_native:
        description = _with_compiler(description, grading)
    if form := kernel.manifest.form:
        return describe_form(kernel, form, description)
    if kernel.is_native:
        code = {
            "reference": read_text(kernel.reference_py),
            "signature": signature(kernel, language),
            "start": starting_point(kernel, language, device, start_from),
        }
        description = description.model_copy(update=code)
    return backend_type(kernel, device).describe(kernel, description, grading)


def _with_compiler(description: Description, grading: Grading) -> Description:
    """Say what decides whether a source is portable to this judge, since one that is not leaves its slot unsolved."""
    try:
        compiler = host_compiler(description.language, grading)
    except UserError:  # a kernel can be read about on a machine that cannot build it
        return description
    standards = standards_of(description.language, grading)
    notes = [f"The compiler is {compiler}."]
    if len(standards) > 1:
        notes.append(f"A source that does not build as {standards[0].upper()} is built as {standards[1].upper()}.")
    if not compiler.has_openmp:
        notes.append("It has OpenMP's simd directives, and no OpenMP runtime.")
    for verb, present in (("has", True), ("lacks", False)):
        names = [name for name in HEADLINE_EXTENSIONS if name in compiler.extensions(present=present)]
        if names:
            notes.append(f"The CPU {verb} {', '.join(names)}.")
    changes = {
        "build_notes": tuple(notes),
        "build_flags": (*(STANDARD_FLAGS[standard] for standard in standards[:1]), *compiler.flags),
        "allowed_flags": compiler.allowed_flags,
    }
    return description.model_copy(update=changes)


def _statement(kernel: Kernel, device: Device, grading: Grading) -> str:
    """An optimizer is told of the checks in judge/unusual.py, since the suite's generator suggests otherwise."""
    if device is not Device.CPU or kernel.manifest.origin is None or not kernel.is_native:
        return kernel.statement
    checks = "It is also checked on values that the generator never gives: both signs, ties, zeros and other scalars."
    if not kernel.manifest.form and not kernel.keeps_own_size(grading.sizes):
        checks += " Some checks use arrays of millions of elements."
    return f"{kernel.statement}\n\n{checks}"


def outline(kernel: Kernel, language: Language | None) -> tuple[Description, str]:
    """A kernel outside any run, with the name of its baseline. The language defaults to the kernel's own."""
    usual, allowed = Language.PYTHON if kernel.manifest.form else Language.C, kernel.manifest.languages
    language = language or kernel.language or (allowed[0] if allowed and usual not in allowed else usual)
    device = kernel.device(language)
    if language is Language.AIE and kernel.is_native:
        raise UserError(f"{kernel.id} cannot be written in aie, which is for the kernels of an npueval suite.")
    if allowed and not kernel.allows(language, device):
        raise UserError(f"{kernel.id} is a task in {' or '.join(allowed)}. Leave out --language.")
    baseline = backend_type(kernel, device).baseline_of(kernel, None, device)
    grading = Grading(preset=kernel.smallest_preset) if kernel.manifest.sizes else Grading()
    return describe(kernel, language, device, grading, StartFrom.STUB, SubmissionMode.MULTI, 1), baseline
