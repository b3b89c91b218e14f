"""Runs in the sandbox: one call of a task on tensors with no data, and what it was seen to do.

It cannot import hpcbench.
A task's text defines `_hpcbench_solver(names)`, which gives its solution, and `_hpcbench_draw(device, sizes)`.
"""

import ast
import functools
import re
from typing import Any

import torch

RANDOM = re.compile(r"(rand|randn|randint|randperm|random|normal|uniform|bernoulli|multinomial|exponential)(_|_like)?")
DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")


class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.largest, self.random, self.batch_norm = 0, "", False
        self.draws: dict[int, tuple[torch.Tensor, dict[str, Any]]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("lstm", "gru") and args[0].is_meta:
            return _one_step(func, *args)
        result = func(*args, **kwargs)
        if RANDOM.fullmatch(name) or (name in DROPOUTS and kwargs.get("p") and kwargs.get("training")):
            self.random = name
        self.batch_norm |= name == "batch_norm"
        if isinstance(result, torch.Tensor):
            self.largest = max(self.largest, 0 if result._is_view() else result.nbytes)
            if plain := _plain_draw(name, args):
                self.draws[id(result)] = result, plain
        return result


def _one_step(func: Any, sequence: torch.Tensor, *rest: Any) -> Any:
    """With no data torch takes a recurrent layer step by step, in Python, for many seconds."""
    axis = int(rest[-1])  # batch_first
    output, *states = func(sequence.narrow(axis, 0, 1), *rest)
    return (output.expand(*sequence.shape[:2], -1).contiguous(), *states)


def _plain_draw(name: str, args: Any) -> dict[str, Any]:
    """The keys of an arg, if the judge can draw such values itself."""
    if name == "randint" and len(args) == 3:
        return {"range": [args[0], args[1] - 1]}
    return {"rand": {"range": [0, 1]}, "randn": {"normal": True}}.get(name, {})  # type: ignore[return-value]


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


def _tensor(value: Any) -> dict[str, Any]:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"it returns a {type(value).__name__}, and only tensors can be compared")
    return {"shape": list(value.shape), "dtype": str(value.dtype).removeprefix("torch.")}


def _input(value: Any, watch: Watch) -> dict[str, Any]:
    if not isinstance(value, torch.Tensor):
        ast.literal_eval(repr(value))
        return {"literal": repr(value)}
    plain = watch.draws.pop(id(value), (None, {}))[1] if not value._version else {}
    if "range" in plain and plain["range"] != [0, 1] and value.is_floating_point():
        plain = {}  # whole numbers in a real dtype
    return {**_tensor(value), "draw": plain, "strided": not value.is_contiguous()}


def call(text: str, file: str, function: str, *arguments: Any) -> Any:
    return _load(text, file)[function](*arguments)


def probe(text: str, file: str, device: str, sizes: dict[str, Any]) -> dict[str, Any]:
    solve = _solver(text, file, device)
    with torch.no_grad(), torch.device(device):
        with Watch() as drawing:
            inputs = list(_load(text, file)["_hpcbench_draw"](device, sizes))
        described = [_input(value, drawing) for value in inputs]
        versions = [getattr(value, "_version", 0) for value in inputs]
        with Watch() as solving:
            result = solve(*inputs)
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    for each, value, version in zip(described, inputs, versions, strict=True):
        each["changed"] = getattr(value, "_version", 0) != version
    if len({id(value) for value in inputs if isinstance(value, torch.Tensor)}) < sum("shape" in e for e in described):
        described = [each | {"draw": {}} for each in described]  # one tensor is passed twice
    weights = solve.state_dict().values() if isinstance(solve, torch.nn.Module) else ()
    return {
        "inputs": described,
        "outputs": [_tensor(value) for value in outputs],
        "data_bytes": solving.largest + sum(getattr(value, "nbytes", 0) for value in (*inputs, *outputs)),
        "weight_bytes": sum(value.nbytes for value in weights),
        "seeded": bool(drawing.random),
        "random": solving.random,
        "batch_norm": solving.batch_norm,
    }
