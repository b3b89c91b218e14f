"""The one error that users see, and helpers that make it name the cause and the fix."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

LISTED_CHOICES = 12
QUOTED_CHARACTERS = 200


class UserError(Exception):
    """A mistake in the user's files, flags or machine. Commands print it alone and exit 2."""


def quoted(value: object) -> str:
    """Quote a user's value for a message: cut short if it is long, and with invisible characters spelt out."""
    text = str(value)
    visible = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:QUOTED_CHARACTERS])
    if len(text) > QUOTED_CHARACTERS:
        visible += "..."
    return f'"{visible}"'


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest choice, or else the first few of them."""
    known = sorted(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    if near := difflib.get_close_matches(name[:QUOTED_CHARACTERS].lower(), by_lower_case, n=1):
        return f'Did you mean "{by_lower_case[near[0]]}"?'
    if not known:
        return "There are none."
    more = ", ..." if len(known) > LISTED_CHOICES else "."
    return f"Choose from: {', '.join(known[:LISTED_CHOICES])}{more}"


def unknown(what: str, name: str, choices: Iterable[str], where: str = "") -> UserError:
    """Return the error for a name that does not exist. `where` is a place such as `setups.yaml:12: skills.packets`."""
    prefix = f"{where}: " if where else ""
    return UserError(f"{prefix}no {what} {quoted(name)}. {suggest(name, choices)}")


@contextmanager
def mistake_at(where: str) -> Iterator[None]:
    """Turn a ValueError about a user's value into the UserError that names its place."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"{where}: {error}.") from None


def matching(what: str, patterns: Iterable[str], names: Sequence[str], where: str) -> set[str]:
    """Return the names that fit any of these shell patterns. A pattern that fits none is an error."""
    found: set[str] = set()
    for pattern in patterns:
        fits = {name for name in names if fnmatchcase(name, pattern)}
        if not fits:
            raise unknown(what, pattern, names, where)
        found |= fits
    return found
