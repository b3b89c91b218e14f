"""Running a compiler in the agent role, ahead of time, so that the judge gets plain source and needs no more tools."""

import contextlib
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from hpcbench.core.grade import Grade, Source
from hpcbench.core.terms import Stop
from hpcbench.optimizers.task.budget import EpisodeStoppedError
from hpcbench.optimizers.task.task import Crashed, Task

REASON_CHARACTERS = 500
FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
CANNOT_START = (126, 127)  # a shell's or the loader's exit codes


def unsupported(reason: str) -> EpisodeStoppedError:
    """Return the error to raise for a kernel that the compiler cannot handle. Its slot is then `unsupported`."""
    return EpisodeStoppedError(Stop.UNSUPPORTED, " ".join(reason.split())[:REASON_CHARACTERS])


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hpcbench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def run(task: Task, name: str, command: Sequence[str], folder: Path) -> tuple[int, str]:
    """Run a compiler within the episode's time, and return its exit code and its output.

    A crash is the compiler's own doing, and makes the kernel unsupported. A kill from outside leaves the slot owed.
    """
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            code = process.wait(max(0, task.budget.seconds_left))
        except subprocess.TimeoutExpired:
            _kill_tree(process)
            raise EpisodeStoppedError(Stop.TIME, f"{name} was still compiling") from None
        output.seek(0)
        printed = output.read().decode(errors="replace").strip()
    if -code in FROM_OUTSIDE or code in CANNOT_START or "No space left on device" in printed:
        raise Crashed(f"{name} could not run (code {code}): {printed[-REASON_CHARACTERS:]}")
    if code < 0:
        raise unsupported(f"{name} crashed ({signal.strsignal(-code)}): {printed}")
    return code, printed


def _kill_tree(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process and its children. It has no process group of its own, so that it ends with the role's."""
    parent = psutil.Process(process.pid)
    for each in (parent, *parent.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def translate(task: Task, name: str, command: Sequence[str], text: str) -> str:
    """Run a command that reads `text` from kernel.c and writes the file `result`, and return that file's text."""
    with scratch() as folder:
        (folder / "kernel.c").write_text(text, encoding="utf-8")
        code, printed = run(task, name, command, folder)
        if code or not (folder / "result").exists():
            raise unsupported(f"{name}: {printed or 'it wrote no file'}")
        return (folder / "result").read_text(encoding="utf-8")


def submit_text(task: Task, text: str) -> Grade | None:
    """Submit a source in the task's language, with no flags or libraries."""
    return task.submit(Source(language=task.description.language, source=text))
