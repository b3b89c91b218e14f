"""Keeps torch from doing the work of a source in another language. It may still allocate, view, fill, copy and cast."""

import sys
import warnings
from typing import Any, NoReturn

from hpcbench.judge.backends.gpu.inside import flydsl

# The operators that stay, by their names in ATen. torch's other ways to allocate, view and copy are made of these.
ALLOWED = """empty empty_strided resize_ set_ is_set_to fill_ zero_ copy_ cat flip arange view _reshape_alias
    as_strided unfold view_as_real view_as_complex _local_scalar_dense record_stream is_pinned _efficientzerotensor"""

_kept: list[Any] = []  # the overrides end with their library


class TorchComputedError(RuntimeError):
    """The source called an operator of torch's that computes."""


def restrict_torch() -> None:
    """Replace torch's kernels by ones that raise. That holds on every thread, and costs an honest source nothing."""
    import torch

    def refusing(operator: str) -> Any:
        def refuse(*arguments: Any, **options: Any) -> NoReturn:
            raise TorchComputedError(f"{operator} computes with torch")

        return refuse

    library = torch.library.Library("aten", "IMPL")
    allowed = ALLOWED.split()
    with warnings.catch_warnings(action="ignore"):
        for key in ("CPU", "CUDA"):
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key):
                space, _, operator = name.partition("::")
                if space == "aten" and operator.partition(".")[0] not in allowed:
                    library.m.impl(operator, key, refusing(operator), False)
    _kept.append(library)
    torch.Tensor.__repr__ = _described
    torch.Tensor.repeat = _repeated
    torch.compile = refusing("torch.compile")
    sys.modules["torch._inductor.compile_fx"] = None  # type: ignore[assignment]


def _described(tensor: Any) -> str:
    """Return a tensor's repr by way of NumPy, since torch's own computes."""
    if tensor.is_meta:
        return f"tensor(size={tuple(tensor.shape)}, dtype={tensor.dtype})"
    plain = tensor.detach().cpu()
    if plain.is_floating_point() and plain.itemsize < 4:  # NumPy lacks most of these
        plain = plain.float()
    return f"tensor({plain.numpy()}, dtype={tensor.dtype})"


def _repeated(tensor: Any, *counts: Any) -> Any:
    """Do what Tensor.repeat does by views and a copy, since torch's own computes."""
    if isinstance(counts[0], tuple | list):
        counts = tuple(counts[0])
    shape = (1,) * (len(counts) - tensor.ndim) + tuple(tensor.shape)
    result_shape = []
    split_shape = []
    source_shape = []
    for count, size in zip(counts, shape, strict=True):
        result_shape.append(count * size)
        split_shape += [count, size]
        source_shape += [1, size]  # the copy broadcasts it over `count`
    result = tensor.new_empty(result_shape)
    result.view(split_shape).copy_(tensor.reshape(source_shape))
    return result


def watch_launches() -> list[bool]:
    """Return a list that gains an item at the language's first launch. The hook then removes itself."""
    launched: list[bool] = []
    if flydsl.is_flydsl():
        kind, method = flydsl.launcher(), "__call__"
    else:
        kind, method = _triton_launcher(), "run"
    run = getattr(kind, method)

    def first(*arguments: Any, **options: Any) -> Any:
        setattr(kind, method, run)
        launched.append(True)
        return run(*arguments, **options)

    setattr(kind, method, first)
    return launched


def _triton_launcher() -> Any:
    import triton.runtime.interpreter

    return triton.runtime.interpreter.InterpretedFunction if triton.knobs.runtime.interpret else triton.JITFunction
