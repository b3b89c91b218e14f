"""The process that a suite's Python runs in, and the messages of both ends. It cannot import hpcbench.

    python -I -S guest.py PACKAGES IMPORTS (FD | MONITOR FD)

PACKAGES is the folder to import from, and IMPORTS the modules to import at the start. FD is the file of messages. With
MONITOR the program is a fork server instead, and FD is its socket: see sandbox/fork_server.py.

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
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ARRAY = "\0array"  # a key that no name can be
LENGTH_BYTES = 8
MOST_JSON_BYTES = 2**24


def write(fd: int, message: Any) -> None:
    """Replace what the file holds with this message."""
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
    """Return the message in the file, and empty the file. Raises ValueError or TypeError if it holds none."""
    import numpy as np

    def restore(value: dict[str, Any]) -> Any:
        if ARRAY not in value:
            return value
        name, shape = value[ARRAY]
        if name not in np.sctypeDict:
            importlib.import_module("ml_dtypes")  # it teaches NumPy the narrow reals
        dtype = np.dtype(str(name))
        size = math.prod(map(int, shape)) * dtype.itemsize
        if size > os.fstat(fd).st_size - file.tell():
            raise ValueError("an array is cut short")
        data = np.empty(size, np.uint8)
        file.readinto(data.data)
        return np.frombuffer(data, dtype).reshape(shape)

    with os.fdopen(fd, "rb", closefd=False) as file:
        file.seek(0)
        length = min(int.from_bytes(file.read(LENGTH_BYTES), "little"), MOST_JSON_BYTES)
        message = json.loads(file.read(length), object_hook=restore)
    os.ftruncate(fd, 0)
    return message


class GuestProgram:
    """What the judge can ask of a guest. It calls these methods through Guest.run, in ../guests.py."""

    def __init__(self) -> None:
        self._names: dict[str, Any] = {}

    def load(self, source: str, file: str) -> list[str]:
        """Run the source as a module, and return the names of its functions."""
        name = Path(file).stem
        module = types.ModuleType(name)
        module.__file__ = file
        sys.modules[name] = module
        self._names = vars(module)
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file  # no such file exists here
        exec(compile(source, file, "exec"), self._names)
        return [name for name, value in self._names.items() if callable(value)]

    def call(self, function: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call one of the module's functions."""
        return self._names[function](*args, **kwargs)

    def inputs(self, seed: int, sizes: dict[str, int]) -> dict[str, Any]:
        """Return the arrays that a reference.py's inputs() makes."""
        import numpy as np

        given = self._names["inputs"](np.random.default_rng(seed), **sizes)
        return {name: np.asarray(value) for name, value in dict(given).items()}

    def answer(
        self, function: str, arrays: dict[str, Any], outputs: Sequence[str], scratch: Sequence[str]
    ) -> dict[str, Any]:
        """Call a reference.py's kernel on the arrays, and return the outputs. The other inputs are read-only."""
        for name, array in arrays.items():
            array.flags.writeable = name in outputs or name in scratch
        arguments = [array if array.ndim else array.item() for array in arrays.values()]
        self._names[function](*arguments)
        return {name: arrays[name] for name in outputs}


def answer_request(program: GuestProgram, fd: int) -> None:
    """Replace the request in the file with its result. The arguments are freed on return."""
    method, args, kwargs = read(fd)
    write(fd, {"result": getattr(program, method)(*args, **kwargs)})


def describe_error(error: BaseException, packages: str) -> str:
    """Return the error's text, with the last line of the suite's own code that it passed through."""
    text = f"{type(error).__name__}: {str(error)[:1000]}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename != __file__ and not frame.filename.startswith((packages, sys.base_prefix, "<")):
            return f"{text} ({Path(frame.filename).name}:{frame.lineno})"
    return text


def main(packages: str, imports: str, *rest: str) -> None:
    sys.path.insert(0, packages)
    for name in imports.split(","):
        with contextlib.suppress(ImportError):  # a package may have another name to import it by
            importlib.import_module(name)
    if len(rest) > 1:  # as a fork server, it goes on only in its forks
        sys.path.append(str(Path(__file__).parent))
        rest = importlib.import_module("fork_server").serve(*rest)
    fd = int(rest[-1])
    program = GuestProgram()
    warnings.simplefilter("ignore")
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    while True:
        try:
            answer_request(program, fd)
        except BaseException as error:
            write(fd, {"error": describe_error(error, packages)})
        os.kill(os.getpid(), signal.SIGSTOP)  # until the next request


if __name__ == "__main__":
    main(*sys.argv[1:])
