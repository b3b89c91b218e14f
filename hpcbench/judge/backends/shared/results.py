"""How the results that a suite's code returns reach the arena with no copy on the clock.

What an answer returned is read from its frozen process, so that the answer cannot put off any work.
A NumPy baseline is trusted, and stores its results in a turn of its own, whose time is not counted.
"""

import ctypes
import errno
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcbench.core.files import read_text
from hpcbench.core.grade import Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Language, Status, SuiteFormat
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.protocol.forms import returning
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Array

STORE = "_hpcbench_store"  # as in host/native/python_worker.py
NUMPY_FORMATS = (SuiteFormat.NPBENCH, SuiteFormat.HPCAGENT)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.process_vm_readv.restype = ctypes.c_ssize_t


@dataclass(frozen=True)
class Wrapper:
    """The function in a NumPy suite's reference.py that calls the task's own, and copies what that returns."""

    kernel: str
    parameters: str
    body: str
    call: str  # the expression that calls the task's own function
    stores: list[tuple[str, str]]  # each output, and the part of `returned` that it gets

    @staticmethod
    def of(kernel: Kernel) -> "Wrapper | None":
        """Return None unless there is one, as suites/numerical/drafting.py writes it."""
        origin = kernel.manifest.origin
        if origin is None or origin.format not in NUMPY_FORMATS:
            return None
        pattern = rf'^def {kernel.id}\((.*)\):\n    """.*"""\n((?:    .*\n)+)'
        found = re.search(pattern, read_text(kernel.reference_py), re.MULTILINE)
        if found is None:
            return None
        parameters, body = found.groups()
        stores = re.findall(r"^    (.+)\[\.\.\.\] = (.+)$", body, re.MULTILINE)
        if not stores:
            return None
        several = re.match(r"    returned = (.+)", body)
        if several:
            return Wrapper(kernel.id, parameters, body, several[1], stores)
        output, call = stores[0]
        return Wrapper(kernel.id, parameters, body, call, [(output, "returned")])

    @property
    def calling(self) -> str:
        """Return, for the baseline, a function in the wrapper's place that only calls."""
        return f"\n\ndef {self.kernel}({self.parameters}):\n    return {self.call}\n"

    @property
    def storing(self) -> str:
        """Return, for the baseline, the function that copies the results in a later turn."""
        lines = "".join(f"    {output}[...] = {value}\n" for output, value in self.stores)
        return f"\n\ndef {STORE}(returned, {self.parameters}):\n{lines}"

    @property
    def leaving(self) -> str:
        """Return code for the end of an answer: if that has kept the wrapper, one that copies nothing replaces it."""
        leaves = "\n".join(f"    _hpcbench_leave({output}, {value})" for output, value in self.stores)
        names = {"kernel": self.kernel, "parameters": self.parameters, "function": self.call.partition("(")[0]}
        return fill(__file__, "leaving.py", **names, body=self.body, call=self.call, leaves=leaves)


def leaving_results(kernel: Kernel, source: Source) -> Source:
    """Return the source, changed so that neither an adapter nor a wrapper of ours copies its results."""
    if kernel.manifest.form:
        return source.model_copy(update={"source": returning(source.source)})
    wrapper = Wrapper.of(kernel) if source.language is Language.PYTHON else None
    if wrapper is None:
        return source
    return source.model_copy(update={"source": source.source + wrapper.leaving})


def read_result(pid: int, address: int, strides: Sequence[int], into: Array, most_bytes: int) -> None:
    """Copy an array out of a frozen process, which gave its address and its strides in bytes."""
    if not into.size:
        return
    if len(strides) != into.ndim:
        raise _unreadable()
    # How far each axis reaches from the first element. A negative stride reaches before it.
    reaches = [(length - 1) * stride for length, stride in zip(into.shape, strides, strict=True)]
    span = into.itemsize + sum(map(abs, reaches))
    before = -sum(min(0, reach) for reach in reaches)
    if span > most_bytes:
        raise _unreadable()
    if tuple(strides) == into.strides:
        _read(pid, address, into.reshape(-1).view(np.uint8))
        return
    raw = np.empty(span, np.uint8)
    _read(pid, address - before, raw)
    words = into.view(f"u{into.itemsize}")
    words[...] = np.ndarray(into.shape, words.dtype, raw, before, strides)


def _read(pid: int, address: int, into: Array) -> None:
    """Fill these bytes from another process's memory."""
    one = ctypes.c_ulong(1)
    no_flags = ctypes.c_ulong(0)
    done = 0
    while done < into.size:  # Linux moves at most 2 GiB at a time
        local = (ctypes.c_size_t * 2)(into.ctypes.data + done, into.size - done)
        remote = (ctypes.c_size_t * 2)(address + done, into.size - done)
        count = _libc.process_vm_readv(pid, local, one, remote, one, no_flags)
        if count > 0:
            done += count
            continue
        code = ctypes.get_errno()
        if code in (errno.EFAULT, errno.ESRCH):  # ESRCH: it ended its main thread
            raise _unreadable()
        raise JudgeError(
            f"The judge may not read its worker's memory, where the results lie ({os.strerror(code)})."
            " Allow process_vm_readv: kernel.yama.ptrace_scope must be 0 or 1."
        )


def _unreadable() -> SubmissionError:
    return SubmissionError(
        Status.VIOLATION, "Its result could not be read when its call returned. Return a plain array or tensor."
    )
