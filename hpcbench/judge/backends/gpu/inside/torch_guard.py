"""Keeps torch from doing the work of a source in another language. It may still allocate, view, fill, copy and cast."""

import sys
import warnings
from typing import Any, NoReturn

from hpcbench.judge.backends.gpu.inside import flydsl as fly

# By their names in ATen. The other such operators are made of these.
ALLOWED = """empty empty_strided resize_ set_ is_set_to fill_ zero_ copy_ cat flip arange view _reshape_alias
    as_strided unfold view_as_real view_as_complex _local_scalar_dense record_stream is_pinned _efficientzerotensor"""

_kept: list[Any] = []  # the overrides end with their library


class TorchComputed(RuntimeError):
    pass


def fence_torch() -> None:
    """Replaces torch's kernels, so it holds on every thread and in every call, and costs an honest source nothing."""
    import torch

    def refusal(operator: str) -> Any:
        def refuse(*arguments: Any, **options: Any) -> NoReturn:
            raise TorchComputed(f"{operator} computes with torch")

        return refuse

    library, allowed = torch.library.Library("aten", "IMPL"), ALLOWED.split()
    with warnings.catch_warnings(action="ignore"):
        for key in ("CPU", "CUDA"):
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key):
                space, _, operator = name.partition("::")
                if space == "aten" and operator.partition(".")[0] not in allowed:
                    library.m.impl(operator, key, refusal(operator), False)
    _kept.append(library)
    torch.Tensor.__repr__ = _described
    torch.Tensor.repeat = _repeated
    torch.compile = refusal("torch.compile")
    sys.modules["torch._inductor.compile_fx"] = None  # type: ignore[assignment]


def _described(tensor: Any) -> str:
    """torch's own way to print computes."""
    if tensor.is_meta:
        return f"tensor(size={tuple(tensor.shape)}, dtype={tensor.dtype})"
    plain = tensor.detach().cpu()
    plain = plain.float() if plain.is_floating_point() and plain.itemsize < 4 else plain
    return f"tensor({plain.numpy()}, dtype={tensor.dtype})"


def _repeated(tensor: Any, *counts: Any) -> Any:
    """By views and a copy, where torch's own computes."""
    counts = tuple(counts[0]) if isinstance(counts[0], tuple | list) else counts
    shape = (1,) * (len(counts) - tensor.ndim) + tuple(tensor.shape)
    pairs = list(zip(counts, shape, strict=True))
    result = tensor.new_empty([count * size for count, size in pairs])
    result.view([n for pair in pairs for n in pair]).copy_(tensor.reshape([n for size in shape for n in (1, size)]))
    return result


def watch_launches() -> list[bool]:
    """A list that gains an item at the language's first launch. From then on nothing is in a launch's way."""
    launched: list[bool] = []
    kind, method = (fly.launcher(), "__call__") if fly.is_flydsl() else (_triton_launcher(), "run")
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
