"""A job's folder on a node's own disk."""

import os
import secrets
import shutil
import tempfile
from pathlib import Path

from hpcbench.core.space import why_full
from hpcbench.runtime.environment.containers import remove_containers


class Scratch:
    """A new folder below the one that `setting`, the operation `scratch`, names. `node` is for messages."""

    def __init__(self, setting: str | None, node: str) -> None:
        self._parent = Path(os.path.expandvars(setting)) if setting else _default_parent()
        self._node = node
        self._exists = False
        self.folder = self._parent / f"hpcbench-{secrets.token_hex(4)}"

    def why_misnamed(self) -> str | None:
        """Say what is wrong with the setting itself, such as a variable that this node lacks."""
        if "$" in str(self._parent) or not self._parent.is_absolute():
            return f"SCRATCH is {self._parent} on {self._node}. Give an absolute path"
        return None

    def create(self) -> str | None:
        """Make the folder, and say why it cannot be used, if so."""
        try:
            self.folder.mkdir(mode=0o700, parents=True)
        except OSError as error:
            return self._trouble(str(error.strerror))
        self._exists = True
        return self.why_unusable()

    def why_unusable(self) -> str | None:
        reason = why_full(self.folder)
        return self._trouble(reason) if reason else None

    def remove(self) -> None:
        if self._exists:
            remove_containers(self.folder)
            shutil.rmtree(self.folder, ignore_errors=True)

    def _trouble(self, reason: str) -> str:
        return f"the scratch folder {self._parent} on {self._node} cannot be written ({reason})"


def bypass_full_scratch(folder: Path) -> None:
    """Put this process's temporary files in `folder` if its node's disk is full.

    A steward copies shards to read them, and Slurm is likely to give it the very node that the waves keep off.
    """
    if why_full(_default_parent()):
        tempfile.tempdir = str(folder)


def _default_parent() -> Path:
    """Return TMPDIR, or /tmp.

    Python's own choice would pass over a full disk, and could end at the current folder, which is the run's.
    """
    named = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
    return named if os.access(named, os.W_OK | os.X_OK) else Path("/tmp")  # a login's TMPDIR may not exist on a node
