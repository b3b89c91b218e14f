"""What can be shown of a Python-family source with no GPU: that it compiles for one, and is right at tiny sizes."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Status
from hpcbench.judge.backends.gpu.checking.edges import check_edges
from hpcbench.judge.backends.gpu.grading.session import GpuSession
from hpcbench.judge.backends.gpu.inside.precompile import REPORT
from hpcbench.judge.backends.gpu.memory.layout import Layout
from hpcbench.judge.backends.gpu.timing.clock import CallLimits
from hpcbench.judge.backends.gpu.workers.factory import stack_for
from hpcbench.judge.backends.gpu.workers.worker import machine_at_fault
from hpcbench.judge.build.gpu.resources import amd_resources, report
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.edges import EdgeCase
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Reference
from hpcbench.sandbox.policy import MIB

MISINTERPRETED = re.compile(r"bfloat16|bf16|float8|fp8")  # the interpreter computes on their bits, and says nothing
NEEDS_A_GPU = re.compile(r"(?i)cuda|\bgpu|\bmeta\b|SimpleNamespace")  # in the last line of an error
LLVM_ERROR = re.compile(r"(?m)^error: .{1,1000}")  # FlyDSL prints these, and goes on with a kernel that is not whole
INTERPRETER_LIMIT_S = 20


def check_offline(
    rig: GpuSession, reference: Reference, edges: Sequence[EdgeCase], source: Source, context: GradeContext
) -> str:
    """Says what was and was not checked. Raises SubmissionError for a fault that a GPU would show too."""
    kernel = reference.kernel
    if source.language is Language.PYTHON:
        return _run_on_cpu(rig, kernel, edges, source, context, "on the CPU")
    compiled = _compile(rig, reference, source, context)
    if source.language is not Language.TRITON:
        return f"{compiled}\nIts outputs were not checked."
    if MISINTERPRETED.search(" ".join((source.source, *(arg.dtype for arg in kernel.manifest.args.values())))):
        return f"{compiled}\nIts outputs were not checked: Triton's interpreter is wrong for bfloat16 and float8."
    return f"{compiled}\n" + _run_on_cpu(rig, kernel, edges, source, context, "in Triton's interpreter")


def _compile(rig: GpuSession, reference: Reference, source: Source, context: GradeContext) -> str:
    """At the preset's sizes."""
    kernel = reference.kernel
    draw = reference.draw(kernel.sizes(context.grading.preset), 0)
    with rig.folder() as folder:
        (file := folder / LANGUAGES[source.language].filename).write_text(source.source)
        calls = [Layout.of(kernel, draw.sizes).describe(draw)]
        with rig.rehearsing(source, file, kernel.id, calls, context, report=True) as worker:
            try:
                worker.finish(context.grading.build_timeout, "The build")
            except SubmissionError as refusal:
                in_flydsl = source.language is Language.FLYDSL and refusal.status is Status.BUILD_ERROR
                if _needs_a_gpu(refusal) and not in_flydsl:  # whose own names have "gpu" in them
                    raise JudgeError(
                        f"There is no GPU here, and its host code needs one: {_last_line(refusal)}"
                    ) from None
                raise
            if source.language is Language.FLYDSL and (error := LLVM_ERROR.search(worker.process.output(most=MIB))):
                raise SubmissionError(Status.BUILD_ERROR, error[0])
        kernels = _read_report(folder / REPORT)
    if not kernels:
        raise SubmissionError(Status.VIOLATION, f"It launched no {source.language} kernel.")
    return f"Compiled for {rig.gpu.architecture}.\n{kernels}"


def _read_report(path: Path) -> str:
    """The source could have written it."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            return report(
                replace(each, shared_bytes=each.shared_bytes + int(shared))
                for binary, shared in json.load(file)
                for each in amd_resources(bytes.fromhex(binary))
            )
    except (OSError, ValueError, TypeError, OverflowError, RecursionError):
        raise SubmissionError(Status.VIOLATION, "It changed the judge's report of its kernels.") from None


def _run_on_cpu(
    rig: GpuSession, kernel: Kernel, edges: Sequence[EdgeCase], source: Source, context: GradeContext, where: str
) -> str:
    stack = stack_for(source)
    with (
        rig.folder() as folder,
        rig.arena(kernel, (edge.draw.sizes for edge in edges)) as arena,
        rig.opening(stack, context, folder, TRITON_INTERPRET="1") as worker,
    ):
        (file := folder / LANGUAGES[source.language].filename).write_text(source.source)
        with machine_at_fault():
            worker.finish()
            worker.do("pretend", architecture=rig.gpu.architecture, triton="triton" in stack.packages)
        side = rig.attach(worker, arena.candidate)
        try:
            worker.load(file, kernel)
            limits = CallLimits(context.grading.call_timeout or INTERPRETER_LIMIT_S)
            check_edges(kernel, edges, arena, rig.clock, side, limits)
        except SubmissionError as refusal:
            if refusal.status is Status.TIMEOUT or _needs_a_gpu(refusal) or "InterpreterError" in refusal.output:
                return f"Its outputs were not checked: it does not run {where}. {_last_line(refusal)}"
            detail = f"With no GPU here, it ran {where}. {refusal.detail}"
            raise SubmissionError(refusal.status, detail, refusal.output, refusal.flaw) from None
    return f"Its outputs were right at {len(edges)} small sizes, {where}. Larger sizes and races were not checked."


def _last_line(refusal: SubmissionError) -> str:
    return str(refusal).rpartition("\n")[2][:300]


def _needs_a_gpu(refusal: SubmissionError) -> bool:
    lines = refusal.output.splitlines()[-3:] or [""]
    said = lines if lines[-1].startswith("AssertionError") else lines[-1:]  # with what was asserted
    return refusal.status in (Status.CRASH, Status.BUILD_ERROR) and any(map(NEEDS_A_GPU.search, said))
