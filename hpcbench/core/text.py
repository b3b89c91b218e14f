"""Text from outside: lists on a command line, and what a model or a program wrote."""

import os
import re
from pathlib import Path

NOT_UTF8 = re.compile(r"[\ud800-\udfff]")  # what Python makes of such bytes in arguments and file names


def printable(text: str) -> str:
    """Replace control characters with `?`, so that the text cannot steer a terminal."""
    return "".join(each if each.isprintable() or each in "\n\t" else "?" for each in text)


def last_line(output: bytes) -> str:
    """Return the last line of a program's output that is not blank, without colours."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", output.decode(errors="replace")).strip().splitlines()
    return printable(lines[-1])[-300:] if lines else ""


def user_path(path: str | Path) -> Path:
    """Expand `~` as a shell would: that of an unknown user stays, where Path.expanduser would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def split(values: list[str] | None) -> list[str]:
    """Return the items of a repeatable option, whose values are split at spaces and commas. A path stays whole."""
    items: list[str] = []
    for value in values or []:
        if "/" in value and Path(value).exists():
            items.append(value)
        else:
            items += value.replace(",", " ").split()
    return items
