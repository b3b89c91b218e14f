"""The process that a Python submission runs in: worker.c's main(), for Python. It cannot import hpcbench.

python -I -S python_worker.py WORKER_SO PACKAGES FILE FUNCTION INPUT_FD OUTPUT_FD INPUT_BYTES OUTPUT_BYTES
python -I -S python_worker.py WORKER_SO PACKAGES SERVER_FOLDER MONITOR FD      a fork server of such workers

The distributed back end's dist_worker.py uses this file as a library.
"""

import contextlib
import ctypes
import functools
import importlib
import marshal
import os
import struct
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

# The reasons for a failure that a worker can leave for the judge, as worker.c numbers them.
NO_MEMORY = 1
NOT_LOADED = 3
NO_FUNCTION = 4
PYTHON_CALL = slice(1024, 8192)  # where in the arena the judge writes the arguments of a call
NOTE_BYTES = 16
# The judge adds one of these names to a suite's code.
STORE = "_hpcbench_store"
RESULTS = "_hpcbench_results"
FORK_SERVER_ARGUMENTS = 5

Function = Callable[..., object]


def attach(library: ctypes.CDLL, numbers: Sequence[str]) -> memoryview:
    """Map the arena, and return all of it. `numbers` are INPUT_FD, OUTPUT_FD, INPUT_BYTES and OUTPUT_BYTES.

    Inputs are marked writable, as numba's signatures need. The page tables still refuse a write.
    """
    library.attach.restype = ctypes.c_void_p
    base = library.attach(*(ctypes.c_int64(int(number)) for number in numbers))
    arena_bytes = int(numbers[2]) + int(numbers[3])
    return memoryview((ctypes.c_char * arena_bytes).from_address(base))


def answer_calls(
    library: ctypes.CDLL,
    memory: memoryview,
    file: str,
    name: str,
    view: Callable[[tuple[int, ...], str, int], Any],
    after_call: Callable[[], object] | None = None,
    lacks_memory: Callable[[BaseException], bool] = lambda error: False,
    wrap: Callable[[ModuleType, Function], Function] = lambda module, function: function,
) -> NoReturn:
    """Load the source in `file`, and call its function `name` in each turn, until the process is ended.

    `view` makes an array from its shape, dtype and offset. `lacks_memory` recognises a library's own MemoryError.
    """
    view = functools.cache(view)
    library.await_call()
    reason = NOT_LOADED
    try:
        importlib.invalidate_caches()  # the file is new, and its folder's time may count whole seconds, as on Lustre
        module = importlib.import_module(Path(file).stem)
        reason = NO_FUNCTION
        function = wrap(module, getattr(module, name))
        reason = 0
        while True:
            library.await_call()
            function(*[view(*arg) if type(arg) is tuple else arg for arg in marshal.loads(memory[PYTHON_CALL])])
            if after_call:
                after_call()
    except BaseException as error:
        library.leave_note(NO_MEMORY if isinstance(error, MemoryError) or lacks_memory(error) else reason)
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != file:  # the traceback starts at the source
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
    finally:
        os._exit(1)  # without waiting for the submission's threads


def place_of(result: Any) -> tuple[int, ...]:
    """Return the address, rank and strides of a tensor or an array. None stands for one that has been stored."""
    if result is None:
        return 0, 0
    if hasattr(result, "data_ptr"):
        address = result.data_ptr()
        strides = [step * result.element_size() for step in result.stride() or (1,)]
    else:  # the judge gives complex numbers a last axis of 2
        address = result.__array_interface__["data"][0]
        strides = list(result.strides)
        if result.dtype.kind == "c":
            strides.append(result.itemsize // 2)
    return address, len(strides), *strides


def delivering(library: ctypes.CDLL, places: memoryview, module: ModuleType, function: Function) -> Function:
    """Return the function, followed by what brings a suite's results to the judge.

    Either way a call begins by freeing the last one's results, so both sides pay for that.
    """
    store: Any = vars(module).get(STORE)
    results = vars(module).get(RESULTS, [])

    def store_in_next_turn(*arguments: object) -> None:
        results.clear()
        results.append(function(*arguments))
        library.await_call()
        store(results[0], *arguments)

    def name_places(*arguments: object) -> None:
        results.clear()
        function(*arguments)
        words = [word for result in results for word in place_of(result)]
        struct.pack_into(f"{1 + len(words)}q", places, 0, len(results), *words)

    if store:
        return store_in_next_turn
    return name_places if RESULTS in vars(module) else function


def main(worker_so: str, packages: str, file: str, name: str, *numbers: str) -> None:
    sys.path[:0] = [packages, str(Path(file).parent)]
    import numpy as np

    with contextlib.suppress(ImportError):  # it is there if an argument needs it, and teaches NumPy the narrow reals
        importlib.import_module("ml_dtypes")
    if Path(file).with_name("hpcbench_torch_compile.py").exists():
        importlib.import_module("hpcbench_torch_compile").install()
    library = ctypes.CDLL(worker_so)
    memory = attach(library, numbers)
    input_bytes = int(numbers[2])
    wrap = functools.partial(delivering, library, memory[input_bytes + NOTE_BYTES :])

    def view(shape: tuple[int, ...], dtype: str, offset: int) -> Any:
        return np.ndarray(shape, dtype, memory, offset)

    answer_calls(library, memory, file, name, view, wrap=wrap)


def serve(library: str, packages: str, folder: str, monitor: str, fd: str) -> list[str]:
    """Be a fork server. This returns only in a fork, with the arguments for its main()."""
    sys.path[:0] = [packages, folder]
    importlib.import_module("torch" if Path(packages, "torch").exists() else "numpy")
    command: list[str] = importlib.import_module("fork_server").serve(monitor, fd)
    return command[command.index(library) :]


if __name__ == "__main__":
    arguments = sys.argv[1:]
    if len(arguments) == FORK_SERVER_ARGUMENTS:
        arguments = serve(*arguments)
    main(*arguments)
