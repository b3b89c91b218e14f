"""The process that a suite's Python runs in, and the messages of both ends. It cannot import hpcbench.

    python -I -S guest.py PACKAGES IMPORTS (FD | MONITOR FD)

A message is JSON, then the bytes of its arrays. Nothing is pickled: the judge reads what a suite's code has written.
"""

import contextlib
import importlib
import json
import linecache
import math
import os
import signal
import sys
import traceback
import types
import warnings
from pathlib import Path
from typing import Any

ARRAY = "\0array"  # a key that no name can be
LENGTH_BYTES = 8
MOST_JSON_BYTES = 2**24


def write(fd: int, message: Any) -> None:
    import numpy as np

    arrays = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
            return value.item()
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
            raise TypeError(f"a {type(value).__name__} is neither an array of numbers nor JSON")
        arrays.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        return {ARRAY: [value.dtype.name, value.shape]}

    text = json.dumps(message, default=describe).encode()
    os.ftruncate(fd, 0)
    with os.fdopen(fd, "wb", closefd=False) as file:
        file.seek(0)
        file.writelines([len(text).to_bytes(LENGTH_BYTES, "little"), text, *(array.data for array in arrays)])


def read(fd: int) -> Any:
    """Empties the file. ValueError or TypeError if it holds no message."""
    import numpy as np

    def restore(value: dict[str, Any]) -> Any:
        if ARRAY not in value:
            return value
        name, shape = value[ARRAY]
        if name not in np.sctypeDict:
            importlib.import_module("ml_dtypes")
        dtype = np.dtype(str(name))
        if (size := math.prod(map(int, shape)) * dtype.itemsize) > os.fstat(fd).st_size - file.tell():
            raise ValueError("an array is cut short")
        file.readinto((data := np.empty(size, np.uint8)).data)
        return np.frombuffer(data, dtype).reshape(shape)

    with os.fdopen(fd, "rb", closefd=False) as file:
        file.seek(0)
        length = min(int.from_bytes(file.read(LENGTH_BYTES), "little"), MOST_JSON_BYTES)
        message = json.loads(file.read(length), object_hook=restore)
    os.ftruncate(fd, 0)
    return message


class GuestProgram:
    """Each method is an order from the judge."""

    def __init__(self) -> None:
        self._names: dict[str, Any] = {}

    def load(self, source: str, file: str) -> list[str]:
        name = Path(file).stem
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__, self._names = file, vars(module)
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), self._names)
        return [name for name, value in self._names.items() if callable(value)]

    def call(self, function: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return self._names[function](*args, **kwargs)

    def inputs(self, seed: int, sizes: dict[str, int]) -> dict[str, Any]:
        import numpy as np

        given = self._names["inputs"](np.random.default_rng(seed), **sizes)
        return {name: np.asarray(value) for name, value in dict(given).items()}

    def answer(self, function: str, arrays: dict[str, Any], outputs: list[str], scratch: list[str]) -> dict[str, Any]:
        for name, array in arrays.items():
            array.flags.writeable = name in outputs or name in scratch
        self._names[function](*(array if array.ndim else array.item() for array in arrays.values()))
        return {name: arrays[name] for name in outputs}


def main(packages: str, imports: str, *rest: str) -> None:
    sys.path[:0] = [packages]
    for name in imports.split(","):
        with contextlib.suppress(ImportError):  # a package may have another name to import it by
            importlib.import_module(name)
    if len(rest) > 1:
        sys.path.append(str(Path(__file__).parent))
        rest = importlib.import_module("fork_server").serve(*rest)
    fd, program, silence = int(rest[-1]), GuestProgram(), os.open(os.devnull, os.O_WRONLY)
    warnings.simplefilter("ignore")
    for printed in (1, 2):
        os.dup2(silence, printed)
    while True:
        try:
            order, fields = read(fd)
            write(fd, {"result": getattr(program, order)(**fields)})
        except BaseException as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__]
            own = [each for each in frames if not each.filename.startswith((packages, sys.base_prefix, "<"))]
            where = f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
            write(fd, {"error": f"{type(error).__name__}: {str(error)[:1000]}{where}"})
        fields = None
        os.kill(os.getpid(), signal.SIGSTOP)


if __name__ == "__main__":
    main(*sys.argv[1:])
