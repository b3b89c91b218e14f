"""The modes of a kernel that Python can call: Triton, an extension, or a bare __global__ behind launch.cu."""

import inspect
import os
import pickle
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from . import ORIGINAL, TASK, Case, RunnerError
from .building import BUILDS, build
from .loading import load_kernel, load_module

SEED = 42
WARM_UP = 20  # calls
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2}
LOOSEST = 2e-2  # for narrower types

Results = dict[str, torch.Tensor]


@cache
def device() -> str:
    if os.environ.get("TRITON_INTERPRET") == "1":
        return "cpu"
    if not torch.cuda.is_available():
        raise RunnerError("torch sees no GPU here. Use a machine with one, and a torch that was built for it.")
    return "cuda"


def make_arguments(case: Case) -> dict[str, Any]:
    """Return a case's arguments. Outputs start random too.

    Arrays are drawn on the CPU and then copied, so that a profile holds no kernel but the task's.
    """
    generator = torch.Generator().manual_seed(SEED)
    values = {}
    for name, value in case["arguments"].items():
        values[name] = _draw(value, generator).to(device()) if isinstance(value, dict) else value
    return values


def _draw(array: dict[str, Any], generator: torch.Generator) -> torch.Tensor:
    dtype = getattr(torch, array["dtype"])
    low, high = array["range"]
    if low == high:
        drawn = torch.full(array["shape"], low, dtype=torch.float64)
    elif dtype.is_floating_point:
        drawn = torch.empty(array["shape"], dtype=dtype if dtype == torch.float64 else torch.float32)
        drawn.uniform_(low, high, generator=generator)
    else:
        drawn = torch.randint(int(low), int(high), array["shape"], generator=generator)
    return drawn.to(dtype)


def _wait() -> None:
    if device() == "cuda":
        torch.cuda.synchronize()


def _arrays(values: dict[str, Any], task: dict[str, Any]) -> Results:
    """Return a copy on the CPU of each array that is compared."""
    arrays = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
    return {name: value.to("cpu", copy=True) for name, value in arrays.items() if name not in task["scratch"]}


def _flatten(returned: Any) -> list[torch.Tensor]:
    if isinstance(returned, dict):
        returned = list(returned.values())
    if isinstance(returned, list | tuple):
        return [tensor for each in returned for tensor in _flatten(each)]
    return [] if returned is None else [torch.as_tensor(returned).detach().cpu()]


def _results(call: Callable[[], Any], values: dict[str, Any], task: dict[str, Any]) -> Results:
    """Make the call. Return every array as it is afterwards, and what the call returned."""
    _wait()
    returned = call()
    _wait()
    return _arrays(values, task) | {f"result {index}": each for index, each in enumerate(_flatten(returned))}


def expectations(task: dict[str, Any], folder: Path, cases: list[Case]) -> Iterator[Results]:
    """Yield each case's right results, from the named reference or else from the original that is built in `folder`."""
    if task["reference"]:
        file, name = task["reference"]
        reference = getattr(load_module("runner_reference", ORIGINAL / file), name)
    else:
        original = load_kernel(task, folder)
    for case in cases:
        values = make_arguments(case)
        before = _arrays(values, task)
        if task["reference"]:
            taken = {name: values[name] for name in inspect.signature(reference).parameters if name in values}
            results = _results(partial(reference, **taken), values, task)
        else:
            results = _results(original(case, values), values, task)
        undefined = [name for name, each in results.items() if _wide(each).isnan().any()]
        if undefined:
            raise RunnerError(
                f"The reference gives NaN in {undefined[0]}. Narrow the inputs' ranges: --arg x=[N]:LOW..HIGH."
            )
        if all(name in before and not _difference(before[name], each, task) for name, each in results.items()):
            raise RunnerError("The reference returns nothing and changes no array, so an empty kernel would pass.")
        yield results


def _serve_expected(task: dict[str, Any], folder: Path, cases: list[Case], pipe: int) -> None:
    """Write the right results to a pipe, from a child, so that the kernel shares no module, symbol or freed buffer."""
    try:
        os.environ["TORCH_EXTENSIONS_DIR"] = str(BUILDS / "torch-original")  # torch keeps a build by its name alone
        sys.path[:] = [str(_frozen(Path(entry))) for entry in sys.path]
        with os.fdopen(pipe, "wb") as stream:
            for results in expectations(task, folder, cases):
                pickle.dump(results, stream)
                stream.flush()
    except BrokenPipeError:
        pass
    except RunnerError as failure:
        print(failure, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(0)


def _frozen(entry: Path) -> Path:
    """Return the frozen twin of a folder within the task, if it has one, or else the folder itself."""
    if entry.resolve().is_relative_to(TASK):
        twin = ORIGINAL / entry.resolve().relative_to(TASK)
        if twin.is_dir():
            return twin
    return entry


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def compare(actual: Results, expected: Results, task: dict[str, Any]) -> None:
    """Raise RunnerError unless the kernel's results are the reference's."""
    returned = [name for name in expected if name.startswith("result ")]
    if task["reference"] and returned and "result 0" not in actual:  # it returns what the kernel writes
        if len(returned) != len(task["outputs"]):
            raise RunnerError(f"The reference returns {len(returned)} arrays, and the kernel writes {task['outputs']}.")
        moved = {
            name: expected[each].to(actual[name].dtype) for name, each in zip(task["outputs"], returned, strict=True)
        }
        expected = {name: each for name, each in expected.items() if name not in returned} | moved
    elif task["reference"]:  # the kernel may return the very array that it was given to write
        given_back = [_wide(actual[name]) for name in returned if name in actual]
        written = [name for name in task["outputs"] if any(torch.equal(_wide(actual[name]), r) for r in given_back)]
        expected = expected | {name: actual[name] for name in written}
    if actual.keys() != expected.keys():
        raise RunnerError(f"The kernel gave {sorted(actual)}, and the reference {sorted(expected)}.")
    for name, wanted in expected.items():
        if difference := _difference(actual[name], wanted, task):
            raise RunnerError(f"{name} is wrong. {difference}")


def _difference(got: torch.Tensor, wanted: torch.Tensor, task: dict[str, Any]) -> str:
    """Return how two tensors differ beyond the tolerance, or nothing if they agree."""
    if got.dtype != wanted.dtype:
        return f"It is {got.dtype}, and should be {wanted.dtype}."
    relative = absolute = 0.0
    if wanted.is_floating_point():
        relative = task["tolerance"] or TOLERANCES.get(wanted.dtype, LOOSEST)
        got = _wide(got)
        wanted = _wide(wanted)
        finite = wanted[wanted.isfinite()]
        # In proportion to the values: a fixed one would let zeros pass for a softmax.
        absolute = relative * finite.abs().mean().item() if finite.numel() else 0.0
    try:
        torch.testing.assert_close(got, wanted, rtol=relative, atol=absolute)
    except AssertionError as error:
        return str(error)
    return ""


def check(task: dict[str, Any], cases: list[Case]) -> Iterator[None]:
    folders = build(task, TASK) if task["reference"] else build(task, TASK, ORIGINAL)
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(reading)
        _serve_expected(task, folders[-1], cases, writing)
    os.close(writing)
    with os.fdopen(reading, "rb") as stream:
        kernel = load_kernel(task, folders[0])
        for case in cases:
            values = make_arguments(case)
            actual = _results(kernel(case, values), values, task)
            try:
                expected = pickle.load(stream)
            except (EOFError, pickle.UnpicklingError):
                raise RunnerError("The reference failed, so nothing was checked.") from None
            compare(actual, expected, task)
            yield
    os.waitpid(child, 0)


def launch(task: dict[str, Any], cases: list[Case]) -> Iterator[None]:
    kernel = load_kernel(task, *build(task, TASK))
    for case in cases:
        values = make_arguments(case)
        kernel(case, values)()
        _wait()
        yield


def time_ms(task: dict[str, Any], cases: list[Case], iterations: int) -> Iterator[float]:
    if device() != "cuda":
        raise RunnerError("Triton's interpreter gives no time. Unset TRITON_INTERPRET.")
    kernel = load_kernel(task, *build(task, TASK))
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    for case in cases:
        values = make_arguments(case)
        call = kernel(case, values)
        times = []
        for _ in range(WARM_UP + iterations):
            _wait()
            start.record()
            call()
            _wait()  # before the second event, or work on another stream would be free
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end))
        yield statistics.median(times[WARM_UP:])
