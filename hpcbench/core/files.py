"""Reading users' files, and sharing files between nodes on a file system that may lack flock."""

import codecs
import contextlib
import hashlib
import io
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from hpcbench.core.errors import UserError
from hpcbench.core.format import NewerFormatError
from hpcbench.core.open_terms import STORED
from hpcbench.core.record import Record

M = TypeVar("M", bound=BaseModel)

MAX_TEXT_BYTES = 4 * 2**20


class DamagedRecordError(UserError):
    """A published file cannot be understood, so reading it again will not help."""


def shown(path: Path) -> str:
    """A path as messages give it: relative to the current folder where it is below it."""
    absolute, here = path.absolute(), Path.cwd()
    return str(absolute.relative_to(here) if absolute.is_relative_to(here) else absolute)


def _encoding(start: bytes) -> str:
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """A user's text file, with any byte order mark dropped and line ends made `\\n`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UserError(f"{shown(path)}: cannot read it: {error.strerror}.") from None
    if len(data) > limit:
        raise UserError(f"{shown(path)}: larger than the limit of {limit:,} bytes. Shorten it, or give another file.")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode("latin-1") + "\0"
    if "\0" in text:  # as in UTF-16 without its mark, and in what is not text at all
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{shown(path)}:{line}: not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path, longest: int) -> Iterator[tuple[int, bytes]]:
    """The numbered lines that are not blank, of a file of any size, in UTF-8. A stray byte spoils only its own line."""
    with path.open("rb") as file:
        text = io.TextIOWrapper(file, _encoding(file.peek()), "surrogateescape")
        try:
            for number, line in enumerate(iter(lambda: text.readline(longest), ""), 1):
                if len(line) == longest:
                    raise UserError(f"{shown(path)}:{number}: over {longest:,} characters. Give one value a line.")
                if line.strip():
                    yield number, line.removesuffix("\n").encode(errors="surrogateescape")
        except UnicodeError:
            raise UserError(f"{shown(path)}: not UTF-8 text. Save the file as UTF-8.") from None


def _write_beside(path: Path, content: str | BaseModel, mode: int, *, sync: bool = True) -> Path:
    text = content if isinstance(content, str) else content.model_dump_json(indent=1, by_alias=True) + "\n"
    draft, flags = path.with_name(f".{uuid.uuid4().hex}.tmp"), os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        if not path.parent.is_dir():  # on a network file system, mkdir would always ask the server
            path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(draft, flags, mode), "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            if sync:
                os.fsync(file.fileno())
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            error.filename = str(path.parent)
        raise
    return draft


def spare_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.spare")


def _keep_spare(path: Path, content: str | BaseModel, mode: int) -> None:
    if isinstance(content, Record) and content.has_spare:
        _write_beside(path, content, mode, sync=False).replace(spare_of(path))


def publish(path: Path, content: str | BaseModel, mode: int = 0o666) -> None:
    """Write, then rename: a reader sees the old file or the new one, never a part."""
    draft = _write_beside(path, content, mode)
    try:
        _keep_spare(path, content, mode)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def publish_once(path: Path, content: str | BaseModel, mode: int = 0o666) -> bool:
    """Publish unless the file exists. Of any number of racing writers, on any nodes, exactly one gets True."""
    draft = _write_beside(path, content, mode)
    try:
        os.link(draft, path)
        won = True
    except FileExistsError:
        won = draft.stat().st_nlink == 2  # NFS can report failure for a link that it did make
    finally:
        draft.unlink()
    if won:
        with contextlib.suppress(OSError):  # the record itself stands, and the caller must hear that
            _keep_spare(path, content, mode)
    return won


def read_record(path: Path, model: type[M]) -> M | None:
    """A published record, or None if it has not been published. Raises DamagedRecordError."""
    try:
        return parse_record(path.read_bytes(), model, path)
    except FileNotFoundError:
        return None
    except DamagedRecordError:
        if issubclass(model, Record) and model.has_spare:
            with contextlib.suppress(FileNotFoundError, DamagedRecordError):
                return parse_record(spare_of(path).read_bytes(), model, path)
        if issubclass(model, Record) and model.is_dispensable:
            return None
        raise


def readable_copy(path: Path, model: type[M]) -> Path:
    """Return a record's file, or its spare if that stands in for it."""
    try:
        parse_record(path.read_bytes(), model, path)
    except DamagedRecordError:
        if spare_of(path).is_file() and not spare_of(path).is_symlink():
            return spare_of(path)
    return path


def parse_record(data: bytes, model: type[M], path: Path) -> M:
    """Unknown keys are skipped: a run's frozen copy of hpcbench must go on reading what a later one adds."""
    try:
        return model.model_validate_json(data, extra="ignore", context=STORED)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format_version",) and first["type"] == "less_than_equal":
            raise NewerFormatError(shown(path), first["input"]) from None
        reason = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        raise DamagedRecordError(f"{shown(path)} is damaged ({reason}). Restore it from a copy.") from None


def sha256_of(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def digest(path: Path) -> str:
    """SHA-256 of a file, or of a folder's file names and contents without Python's caches and hidden files."""
    if path.is_file():
        return sha256_of(path)
    total = hashlib.sha256()
    for file in files_below(path) if path.is_dir() else ():
        total.update(f"{file.relative_to(path)}\0{digest(file)}\n".encode())
    return total.hexdigest()


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files that are not hidden. Links are followed, as they are when the folder is copied."""
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        raise UserError(f"{shown(folder)} links to a folder that holds it. Remove the link.")
    for entry in sorted(folder.iterdir()):
        if entry.name == "__pycache__" or entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from files_below(entry, (*above, real))
        elif entry.is_file():
            yield entry
