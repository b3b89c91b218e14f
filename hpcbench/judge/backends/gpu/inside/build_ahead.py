"""Running an answer with no GPU, only so that it builds its extensions: on import, in `__init__` or in a first call."""

import contextlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, TypedDict
from unittest.mock import Mock

from hpcbench.judge.backends.gpu.inside.calls import DescribedArray, DescribedScalar
from hpcbench.judge.backends.gpu.inside.prebuilt import AHEAD, ExtensionBuildError, use_prebuilt
from hpcbench.judge.backends.gpu.inside.pretend import pretend_torch

FATAL = ".fatal"  # this file holds the compiler's error, if the source did not catch it
# A Gpu does not say these. They matter only where an answer writes one into its extension. AMD's are in pretend.py.
H100_PROPERTIES = {
    "multi_processor_count": 132,
    "warp_size": 32,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_multiprocessor": 228 * 1024,
    "L2_cache_size": 50 * 2**20,
}


class BuildSettings(TypedDict):
    """The answer to run, and the GPU to build for. It comes on the command line."""

    file: str
    function: str
    arguments: list[DescribedArray | DescribedScalar]
    gpu: str  # its name
    architecture: str
    capability: tuple[int, int]
    memory_bytes: int


def pretend_gpu(name: str, architecture: str, capability: tuple[int, int], memory_bytes: int) -> None:
    """Keep tensors in main memory, and make torch.cuda answer as it would for this GPU."""
    import torch

    pretend_torch("cpu")
    major, minor = capability
    properties = H100_PROPERTIES if architecture.startswith("sm_") else {"gcnArchName": architecture}
    vars(torch.cuda.get_device_properties()).update(
        properties, name=name, major=major, minor=minor, total_memory=memory_bytes
    )
    torch.cuda.get_device_name = lambda device=None: name
    torch.cuda.get_device_capability = lambda device=None: capability
    torch.cuda.graph = lambda *arguments, **options: contextlib.nullcontext()
    torch.cuda.CUDAGraph.__new__ = lambda *arguments, **options: Mock()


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
            if func == torch.Tensor.data.__set__:
                return None
            if func is torch.device:
                return func(*args, **(kwargs or {}))
            return func(*tree_map(hollow, args), **tree_map(hollow, kwargs or {}))

    return ShapesOnly()


def without_launches(loader: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a loader so that an extension's functions only return their first argument.

    The call then goes on, and builds any later extension.
    """

    def load(*arguments: Any, **options: Any) -> Any:
        built = loader(*arguments, **options)
        if isinstance(built, ModuleType):
            for name, value in list(vars(built).items()):
                if callable(value) and not isinstance(value, type):
                    setattr(built, name, lambda first=None, *rest, **named: first)
        return built

    return load


def run(file: Path, function: str, arguments: list[DescribedArray | DescribedScalar]) -> None:
    """Import the answer, and call it once on tensors that have no data."""
    import torch

    torch.set_grad_enabled(False)
    module = sys.modules[file.stem] = ModuleType(file.stem)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    values = []
    for argument in arguments:
        if "value" in argument:
            values.append(argument["value"])
        else:
            values.append(torch.empty(argument["shape"], dtype=getattr(torch, argument["dtype"]), device="meta"))
    with shapes_only():
        getattr(module, function)(*values)


def main(settings: str) -> NoReturn:
    given: BuildSettings = json.loads(settings)
    home = Path(os.environ["HOME"])
    major, minor = given["capability"]
    os.environ[AHEAD] = "1"
    use_prebuilt(without_launches)
    pretend_gpu(given["gpu"], given["architecture"], (major, minor), given["memory_bytes"])
    try:
        run(Path(given["file"]), given["function"], given["arguments"])
    except BaseException as error:
        # Only a compiler's error counts. Any other may be for lack of the GPU, and is left to the real worker.
        traceback.print_exc()
        for each in (error, error.__cause__):
            if isinstance(each, ExtensionBuildError):
                (home / FATAL).write_text(str(each))
    finally:
        os._exit(0)  # without waiting for the source's threads
