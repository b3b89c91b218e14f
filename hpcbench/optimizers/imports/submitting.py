"""The optimizer of an import: it hands in a source that was written elsewhere."""

from collections.abc import Callable
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Stop
from hpcbench.optimizers.task.budget import EpisodeStoppedError
from hpcbench.optimizers.task.task import Task
from hpcbench.store.transcript import TranscriptEntry

NO_FILE = "The import has no file for this slot."


def submitter(file: Path | None) -> Callable[[Task], None]:
    """Return the optimizer for a slot whose frozen source is `file`."""

    def submit(task: Task) -> None:
        if file is None:
            raise EpisodeStoppedError(Stop.FINISHED, NO_FILE)
        # The source cannot ask for libraries, so it gets those that the setup allows in its language.
        allowed = task.description.allowed_libraries
        libraries = tuple(name for name in task.conditions.libraries if name in allowed)
        source = Source(language=task.description.language, source=file.read_bytes().decode(), libraries=libraries)
        grade = task.judge.grade("/submit", source)  # not task.submit: no budget applies to work that is done
        task.transcript.add(TranscriptEntry(role="judge", route="/submit", grade=grade))

    return submit
