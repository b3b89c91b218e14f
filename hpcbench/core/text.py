"""Showing what a model or a program wrote."""

import re


def printable(text: str) -> str:
    """So that it cannot steer the terminal."""
    return "".join(each if each.isprintable() or each in "\n\t" else "?" for each in text)


def last_words(output: bytes) -> str:
    """The last line that says something, without colours."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", output.decode(errors="replace")).strip().splitlines()
    return printable(lines[-1])[-300:] if lines else ""
