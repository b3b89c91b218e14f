"""Text from outside: lists on a command line, and what a model or a program wrote."""

import os
import re
from pathlib import Path

NOT_UTF8 = re.compile(r"[\ud800-\udfff]")  # what Python makes of such bytes in arguments and file names


def printable(text: str) -> str:
    """So that it cannot steer the terminal."""
    return "".join(each if each.isprintable() or each in "\n\t" else "?" for each in text)


def last_line(output: bytes) -> str:
    """The last line that says something, without colours."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", output.decode(errors="replace")).strip().splitlines()
    return printable(lines[-1])[-300:] if lines else ""


def user_path(path: str | Path) -> Path:
    """With `~` expanded as a shell would: that of an unknown user stays, where Path.expanduser raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def split(values: list[str] | None) -> list[str]:
    """The items of a repeatable option, each of which may hold several between spaces or commas. A path stays whole."""
    items: list[str] = []
    for value in values or []:
        items += [value] if "/" in value and Path(value).exists() else value.replace(",", " ").split()
    return items
