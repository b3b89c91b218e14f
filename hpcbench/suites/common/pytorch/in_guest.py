"""Runs in a guest: one call of a task on tensors with no data, and what it was seen to do. It cannot import hpcbench.

probing.py calls `probe` and `list_cases`. A task's text defines the functions that TaskCode describes.
"""

import ast
import functools
import re
from typing import Any

import torch

RANDOM = re.compile(r"(rand|randn|randint|randperm|random|normal|uniform|bernoulli|multinomial|exponential)(_|_like)?")
DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")


class TorchObserver(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sees each torch function that is called within its `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.largest_bytes = 0  # of a tensor that was made
        self.random = ""  # the last random function
        self.batch_norm = False
        # Each plainly drawn tensor with its manifest keys, by its id. Holding the tensor keeps that id from reuse.
        self.draws: dict[int, tuple[torch.Tensor, dict[str, Any]]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        kwargs = kwargs or {}
        if name in ("lstm", "gru") and args[0].is_meta:
            return _one_step(func, *args)
        result = func(*args, **kwargs)
        if RANDOM.fullmatch(name) or (name in DROPOUTS and kwargs.get("p") and kwargs.get("training")):
            self.random = name
        if name == "batch_norm":
            self.batch_norm = True
        if isinstance(result, torch.Tensor):
            if not result._is_view():
                self.largest_bytes = max(self.largest_bytes, result.nbytes)
            draw = _plain_draw(name, args)
            if draw:
                self.draws[id(result)] = result, draw
        return result


def _one_step(func: Any, sequence: torch.Tensor, *rest: Any) -> Any:
    """Run a recurrent layer on one step only. With no data, torch takes every step in Python, for many seconds."""
    axis = int(rest[-1])  # batch_first
    output, *states = func(sequence.narrow(axis, 0, 1), *rest)
    return (output.expand(*sequence.shape[:2], -1).contiguous(), *states)


def _plain_draw(name: str, args: Any) -> dict[str, Any]:
    """Return the manifest keys with which the judge draws as this torch function does, or none if it cannot."""
    if name == "randint" and len(args) == 3:
        return {"range": [args[0], args[1] - 1]}
    if name == "rand":
        return {"range": [0, 1]}
    if name == "randn":
        return {"normal": True}
    return {}


@functools.lru_cache(1)
def _load(text: str, file: str) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "task"}
    exec(compile(text, file, "exec"), names)
    return names


@functools.lru_cache(1)
def _solver(text: str, file: str, device: str) -> Any:
    names = _load(text, file)
    try:
        with torch.device(device):
            return names["_hpcbench_solver"](names)
    except RuntimeError:  # its constructor reads a tensor
        return names["_hpcbench_solver"](names).to(device)


def _describe_tensor(value: Any) -> dict[str, Any]:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"it returns a {type(value).__name__}, and only tensors can be compared")
    return {"shape": list(value.shape), "dtype": str(value.dtype).removeprefix("torch.")}


def _describe_input(value: Any, observer: TorchObserver) -> dict[str, Any]:
    if not isinstance(value, torch.Tensor):
        ast.literal_eval(repr(value))  # raises unless the value can be written into a source
        return {"literal": repr(value)}
    draw: dict[str, Any] = {}
    if id(value) in observer.draws and not _writes(value):
        _, draw = observer.draws.pop(id(value))
    if "range" in draw and draw["range"] != [0, 1] and value.is_floating_point():
        draw = {}  # whole numbers in a real dtype
    return {**_describe_tensor(value), "draw": draw, "strided": not value.is_contiguous()}


def _writes(value: Any) -> int:
    """Return how often a tensor was changed in place."""
    return getattr(value, "_version", 0)


def list_cases(text: str, file: str, config: dict[str, Any]) -> Any:
    return _load(text, file)["_hpcbench_cases"](config)


def probe(text: str, file: str, device: str, sizes: dict[str, Any]) -> dict[str, Any]:
    """Draw the task's inputs and call its solution. Return the fields of a ProbeResult."""
    solve = _solver(text, file, device)
    with torch.no_grad(), torch.device(device):
        with TorchObserver() as drawing:
            inputs = list(_load(text, file)["_hpcbench_draw"](device, sizes))
        described = [_describe_input(value, drawing) for value in inputs]
        writes_before = [_writes(value) for value in inputs]
        with TorchObserver() as solving:
            result = solve(*inputs)
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    for description, value, before in zip(described, inputs, writes_before, strict=True):
        description["changed"] = _writes(value) != before
    tensors = [id(value) for value in inputs if isinstance(value, torch.Tensor)]
    if len(set(tensors)) < len(tensors):  # one tensor is passed twice, which separate draws would not reproduce
        described = [description | {"draw": {}} for description in described]
    weights = solve.state_dict().values() if isinstance(solve, torch.nn.Module) else ()
    return {
        "inputs": described,
        "outputs": [_describe_tensor(value) for value in outputs],
        "data_bytes": solving.largest_bytes + sum(getattr(value, "nbytes", 0) for value in (*inputs, *outputs)),
        "weight_bytes": sum(value.nbytes for value in weights),
        "seeded": bool(drawing.random),
        "random": solving.random,
        "batch_norm": solving.batch_norm,
    }
