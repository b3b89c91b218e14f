"""Stands for `python3` in a task's sandbox. It runs a script, and tells the judge whether that reached its own end.

Before the script starts it sends a random token, and at the end the same token again. An exit that the kernel file
causes sends nothing. Only the standard library is used.
"""

import builtins
import contextlib
import hashlib
import importlib
import json
import os
import sys
import time
import traceback
import types
from collections.abc import Callable
from pathlib import Path

# What a runner prints, reads its clock and writes its report with.
KEPT = {
    builtins: ("print", "open"),
    sys: ("stdout",),
    json: ("dump", "dumps"),
    time: ("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns"),
}
# These are imported later, so they are searched for the kernel file's functions instead.
SEARCHED = ("math", "statistics", "numpy", "numpy.testing", "torch", "torch.testing", "torch.cuda", "triton.testing")


def kept_functions() -> dict[str, object]:
    """Return what each name in KEPT holds now."""
    return {f"{module.__name__}.{name}": getattr(module, name) for module, names in KEPT.items() for name in names}


def planted(is_from_kernel: Callable[[types.CodeType], bool], runner: types.ModuleType, own: set[str]) -> list[str]:
    """Return the names that now hold a function of the kernel file's, in a library or among the runner's own."""
    spaces: dict[str, dict[str, object]] = {name: vars(sys.modules[name]) for name in SEARCHED if sys.modules.get(name)}
    if "Event" in spaces.get("torch.cuda", ()):
        spaces["torch.cuda.Event"] = dict(vars(spaces["torch.cuda"]["Event"]))
    spaces["the runner"] = {name: value for name, value in vars(runner).items() if name in own}
    return [
        f"{space}.{name}"
        for space, values in spaces.items()
        for name, value in list(values.items())
        if type(value) is types.FunctionType and is_from_kernel(value.__code__)
    ]


def execute(code: types.CodeType, runner: types.ModuleType) -> tuple[int, list[types.CodeType]]:
    """Run the script. Return its exit code, and the functions that an exit came through."""
    try:
        exec(code, vars(runner))
    except SystemExit as end:
        if end.code is None:
            status = 0
        elif isinstance(end.code, int):
            status = end.code
        else:
            print(end.code, file=sys.stderr)
            status = 1
        return status & 0xFF, [frame.f_code for frame, _ in traceback.walk_tb(end.__traceback__)]
    except BaseException as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        return 1, []
    return 0, []


def start_probes(kernel: str) -> Callable[[], None]:
    """Start the probes, and return what ends them. A run whose times are kept has none, and loads no code of theirs."""
    step = os.environ.pop("HPCBENCH_PROBED_STEP", None)
    if not step:
        return lambda: None
    install = importlib.import_module("probe_entries").install
    end: Callable[[], None] = install(kernel, os.environ["HPCBENCH_RECORDS"], only_watches=step != "performance")
    return end


def witness(script: Path, channel: int, kernel: str, report: str) -> None:
    """Run the script as Python would, send the judge both messages on `channel`, and exit."""

    def is_from_kernel(code: types.CodeType) -> bool:
        return os.path.realpath(code.co_filename) == kernel

    end_probes = start_probes(kernel)
    token = os.urandom(16).hex()
    before = kept_functions()
    stdout_inode = os.fstat(1).st_ino
    os.write(channel, json.dumps({"token": token, "script": script.name}).encode())
    code = compile(script.read_bytes(), script, "exec", dont_inherit=True)
    own_functions = {constant.co_name for constant in code.co_consts if isinstance(constant, types.CodeType)}
    runner = types.ModuleType("__main__")
    runner.__file__ = str(script)
    sys.path[0] = str(script.resolve().parent)
    sys.modules["hpcbench_witness"] = sys.modules["__main__"]  # this module must outlive its name
    sys.modules["__main__"] = runner

    status, exit_path = execute(code, runner)
    end_probes()

    replaced = [name for name, value in kept_functions().items() if value is not before[name]]
    replaced += planted(is_from_kernel, runner, own_functions)
    if os.fstat(1).st_ino != stdout_inode:
        replaced.append("the standard output")
    report_hash = None
    with contextlib.suppress(OSError), os.fdopen(os.open(report, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        report_hash = hashlib.file_digest(file, "sha256").hexdigest()
    if not any(map(is_from_kernel, exit_path)):
        os.write(channel, json.dumps({"token": token, "replaced": replaced[:20], "report": report_hash}).encode())
    if ctypes := sys.modules.get("ctypes"):
        ctypes.CDLL(None).fflush(None)
    os._exit(status)  # so that nothing the kernel file registered runs after the runner


def main() -> None:
    words = sys.argv[1:]
    while words and words[0] in ("-u", "-B"):
        del words[0]
    try:
        channel, inode, kernel, report = json.loads(os.environ["HPCBENCH_WITNESS"])
        connected = os.fstat(channel).st_ino == inode
    except (KeyError, OSError):  # a runner's own children have lost the channel
        connected = False
    runs_a_script = connected and words and not words[0].startswith("-") and Path(words[0]).is_file()
    if not runs_a_script:
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
    sys.argv = words
    witness(Path(words[0]).absolute(), channel, kernel, report)


if __name__ == "__main__":
    main()
