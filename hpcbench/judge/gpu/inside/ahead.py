"""Running an answer with no GPU, only so that it builds its extensions: on import, in `__init__` or in a first call."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn
from unittest.mock import MagicMock

from hpcbench.judge.gpu.inside.absent import pretend_torch
from hpcbench.judge.gpu.inside.prebuilt import AHEAD, BuildFailed, use_prebuilt

FATAL = ".fatal"  # this file holds the compiler's error, if the source did not catch it
# What an answer may make or call before it builds. None of it does anything here.
IDLE = ("Stream", "Event", "CUDAGraph", "graph", "stream", "current_stream", "default_stream", "set_device", "init")
# A Card does not say these. They are an H100's, and matter only where an answer writes one into its extension.
PROPERTIES = {"multi_processor_count": 132, "warp_size": 32, "max_threads_per_multi_processor": 2048}


def pretend_card(name: str, capability: tuple[int, int], memory_bytes: int) -> None:
    """Tensors stay in main memory, and torch.cuda answers as it would for this card."""
    import torch

    pretend_torch("cpu")
    major, minor = capability
    properties = SimpleNamespace(name=name, major=major, minor=minor, total_memory=memory_bytes, **PROPERTIES)
    answers: dict[str, Any] = {"get_device_properties": properties, "get_device_capability": capability}
    answers |= {"get_device_name": name, "device_count": 1, "is_bf16_supported": True}
    answers |= {"is_current_stream_capturing": False, "mem_get_info": (memory_bytes, memory_bytes)}
    for function, answer in answers.items():
        setattr(torch.cuda, function, lambda *arguments, answer=answer, **options: answer)
    for function in IDLE:
        setattr(torch.cuda, function, _idle(getattr(torch.cuda, function)))
    torch.Tensor.pin_memory = lambda self, *arguments, **options: self


def _idle(real: Any) -> Any:
    """A class stays a class, since torch's own modules derive from some and test for others."""

    def anything(*arguments: Any, **options: Any) -> Any:
        return MagicMock(**{"__exit__.return_value": False})

    return type(real.__name__, (real,), {"__new__": anything}) if isinstance(real, type) else anything


def shapes_only() -> Any:
    """Return a mode in which operators compute nothing, so that a call at the task's own size takes no time."""
    import torch
    from torch.utils._pytree import tree_map

    def hollow(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value if value.is_meta else value.to("meta")
        is_device = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
        return "meta" if is_device else value

    class ShapesOnly(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func == torch.Tensor.device.__get__:
                return torch.device("cuda", 0)
            if func == torch.Tensor.data.__set__:
                return None
            if func is torch.device:
                return func(*args, **(kwargs or {}))
            return func(*tree_map(hollow, args), **tree_map(hollow, kwargs or {}))

    return ShapesOnly()


def without_launches(loader: Callable[..., Any]) -> Callable[..., Any]:
    """An extension's functions give back their first argument, so that the call goes on to any later extension."""

    def load(*arguments: Any, **options: Any) -> Any:
        built = loader(*arguments, **options)
        if isinstance(built, ModuleType):
            for name, value in list(vars(built).items()):
                if callable(value) and not isinstance(value, type):
                    setattr(built, name, lambda first=None, *rest, **named: first)
        return built

    return load


def run(file: Path, function: str, arguments: list[dict[str, Any]]) -> None:
    """An array is described as {shape, dtype}, and a scalar as {value}."""
    import torch

    torch.set_grad_enabled(False)
    module = sys.modules[file.stem] = ModuleType(file.stem)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    values = [
        each["value"]
        if "value" in each
        else torch.empty(each["shape"], dtype=getattr(torch, each["dtype"]), device="meta")
        for each in arguments
    ]
    with shapes_only():
        getattr(module, function)(*values)


def main(settings: str) -> NoReturn:
    given, home = json.loads(settings), Path(os.environ["HOME"])
    os.environ[AHEAD] = "1"
    use_prebuilt(without_launches)
    pretend_card(given["card"], tuple(given["capability"]), given["memory_bytes"])
    try:
        run(Path(given["file"]), given["function"], given["arguments"])
    except BaseException as error:  # any other may be for lack of the GPU, and is left to the real worker
        traceback.print_exc()
        for each in (error, error.__cause__):
            if isinstance(each, BuildFailed):
                (home / FATAL).write_text(str(each))
    finally:
        os._exit(0)  # without waiting for the source's threads
