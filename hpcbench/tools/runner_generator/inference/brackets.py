"""Splitting short expressions, such as a flag's value or a launch's arguments, with regard to their brackets."""

import re

ROUND_OR_CURLY = re.compile(r"[(){}]")


def closing(text: str, start: int) -> int:
    """Return the index of the bracket that closes the round or curly one at `start`, or else the text's length."""
    depth = 0
    for bracket in ROUND_OR_CURLY.finditer(text, start):
        depth += 1 if bracket[0] in "({" else -1
        if depth == 0:
            return bracket.start()
    return len(text)


def split_commas(text: str) -> list[str]:
    """Split at the commas outside brackets. Parts are stripped, and empty ones are dropped."""
    parts = [""]
    depth = 0
    for character in text:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
