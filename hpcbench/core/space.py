"""Telling that a disk or a quota is full."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

MIB = 2**20
LEAST_BYTES = 128 * MIB  # what one build may write. A disk of less than ten times this needs a tenth of its size.
LEAST_FILES = 100
PROBE_BYTES = MIB
OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT)
CANNOT_TELL = (errno.EOPNOTSUPP, errno.EINVAL, errno.EFBIG)  # the probe itself is not allowed


def out_of_space(error: OSError) -> str | None:
    """Return the system's words for it, if the error is that of a full disk or quota."""
    for number in OUT_OF_SPACE:
        words = os.strerror(number)
        if error.errno == number or (isinstance(error, shutil.Error) and words in str(error)):  # copytree keeps texts
            return words
    return None


def why_full(folder: Path) -> str | None:
    """Say why a program that writes in this folder may have failed for want of room.

    A little room is not enough to rule that out, since a compiler that fails deletes what it wrote.
    """
    try:
        disk = os.statvfs(folder)
        with tempfile.TemporaryFile(dir=folder) as probe:
            os.posix_fallocate(probe.fileno(), 0, PROBE_BYTES)  # unlike free space, this also meets a quota
    except OSError as error:
        return None if error.errno in CANNOT_TELL else error.strerror
    free = disk.f_bavail * disk.f_frsize
    size = disk.f_blocks * disk.f_frsize
    if free < min(LEAST_BYTES, size / 10):
        return f"only {free // MIB} MiB are free"
    if disk.f_favail < min(LEAST_FILES, disk.f_files / 10):
        return f"only {disk.f_favail} more files fit"
    return None
