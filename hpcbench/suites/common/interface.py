"""What a suite's format provides (FormatAdapter), what it is given, and the few helpers that every format needs."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, ParamSpec, Protocol

from pydantic import ConfigDict

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.paths import Workspace
from hpcbench.core.record import Record
from hpcbench.core.terms import Device, Isolation, Language, Preset, SuiteProtocol, Track
from hpcbench.kernels.manifest import Kernel, check_identifier

LONGEST_ID = 63
SLICE = re.compile(r"(\d{0,9}):(\d{0,9})")

CheckStatus = Literal["ok", "refused", "unchecked"]  # unchecked: this machine lacks what it needs
P = ParamSpec("P")


@dataclass(frozen=True, kw_only=True)
class Adaptation:
    """What the user asked of `suite add`."""

    suite: str
    path: Path  # their copy, resolved
    tasks: Sequence[str] = ()  # names, patterns and slices such as 10:20; none means all
    languages: Sequence[Language] = ()
    operators: Sequence[str] = ()
    max_bytes: int | None = None  # of a kernel's arguments; a larger preset is scaled down
    timeout: float | None = None  # seconds, for one call of the suite's code
    isolation: Isolation = Isolation.AUTO

    def kernel_of(self, task: str) -> str:
        """Return the id of a task's kernel. It begins with the suite's name, since ids are unique over all suites."""
        whole = re.sub(r"[^a-z0-9]+", "_", f"{self.suite}_{task}".lower()).strip("_")
        if len(whole) <= LONGEST_ID:
            return whole
        ending = "_" + hashlib.sha256(task.encode()).hexdigest()[:8]
        return whole[: LONGEST_ID - len(ending)].rstrip("_") + ending

    def choose(self, tasks: Sequence[str]) -> list[str]:
        """Given all the suite's tasks in its own order, return those that were asked for, in that order."""
        if not self.tasks:
            return list(tasks)
        chosen: set[str] = set()
        for entry in self.tasks:
            if span := SLICE.fullmatch(entry):
                found = tasks[int(span[1] or 0) : int(span[2] or len(tasks))]
            else:
                found = [task for task in tasks if task == entry or fnmatchcase(task, entry)]
            if not found:
                example = f', such as "{tasks[0]}"' if tasks else ""
                raise UserError(f'--tasks: "{entry}" selects none of the {len(tasks)} tasks{example}.')
            chosen.update(found)
        return [task for task in tasks if task in chosen]


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A kernel's folder, before it is written."""

    task: str
    track: Track
    manifest: Mapping[str, Any]  # without `origin`
    files: Mapping[str, str | bytes] = field(default_factory=dict)  # by path within the folder
    protocol: SuiteProtocol | None = None
    eval_only: bool = False
    note: str = ""  # how it differs from the suite's own task, such as a size that was scaled down


class Skipped(Record):
    """A task that could not be adapted."""

    task: str
    reason: str  # starts with the file and line, where there is one


@dataclass(frozen=True, kw_only=True)
class CheckRequest:
    """What the user asked of `suite check`."""

    workspace: Workspace
    grading: Grading  # without `preset` among its set fields, each kernel is checked at its smallest
    device: Device | None = None

    def preset_of(self, kernel: Kernel) -> Preset:
        asked = "preset" in self.grading.model_fields_set
        return self.grading.preset if asked else kernel.smallest_preset

    def device_of(self, kernel: Kernel) -> Device:
        return self.device or kernel.device(kernel.language or Language.C)


class KernelCheck(Record):
    """One kernel's verdict. It is ok if the judge passed the suite's own solution and failed a perturbed output."""

    kernel: str
    status: CheckStatus
    inputs: Literal["seeded", "fixed"]
    empty_passes: bool | None = None  # None: not tried
    zeros_pass: bool | None = None
    detail: str = ""


class FormatAdapter(Protocol):
    """What each format's package exports. A new shipped format also needs its word in SuiteFormat."""

    def adapt(self, adaptation: Adaptation) -> Iterator[Draft | Skipped]:
        """Yield a draft for each chosen task, or the reason why there is none. Write nothing.

        Raise UserError if the path is no such suite. Run the suite's code only in the sandbox.
        """

    def check(self, kernels: Sequence[Kernel], request: CheckRequest) -> Iterator[KernelCheck]:
        """Yield a verdict for each of these adapted kernels, in any order."""


class ForeignRecord(Record):
    """A record that is read from a suite's file, which has many keys that mean nothing here."""

    model_config = ConfigDict(extra="ignore")


def or_skipped(task: str, adapt: Callable[P, Draft], /, *args: P.args, **kwargs: P.kwargs) -> Draft | Skipped:
    """Call `adapt`, and turn its error into a Skipped, so that what is wrong with one task costs no other."""
    try:
        return adapt(*args, **kwargs)
    except (UserError, ValueError) as error:
        return Skipped(task=task, reason=str(error))


def operator_name(name: str) -> str | None:
    """Spell the suite's name for a family of tasks as a manifest allows it."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    word = re.sub(r"\W+", "_", plain).strip("_")[:60]
    if not word:
        return None
    try:
        return check_identifier(word)
    except ValueError:
        return f"op_{word}"


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        file = inside(folder, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)


def inside(root: Path, relative: str | Path) -> Path:
    """Resolve a path that a suite's file names. Raise ValueError if it, or a link on its way, leaves `root`."""
    try:
        path = (root / relative).resolve()
    except (OSError, RuntimeError) as error:
        raise ValueError(f'"{relative}" cannot be followed: {error}') from None
    if not path.is_relative_to(root.resolve()):
        raise ValueError(f'"{relative}" leaves the suite\'s folder')
    return path
