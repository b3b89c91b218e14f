"""A vocabulary to which extensions can add words."""

from enum import StrEnum
from functools import cache
from typing import Any, Self

from hpcbench.core.errors import unknown
from hpcbench.core.extensions import ExtensionPoint, offered

STORED = "stored"  # the validation context of a run's own files, which must stay readable without its extensions


class OpenTerm(StrEnum):
    """An enum that also accepts the name of an installed extension, as a value that is not a member.

    Iterating gives the built-in words alone. A subclass is named after its extension point.
    """

    @classmethod
    def point(cls) -> ExtensionPoint:
        return ExtensionPoint[cls.__name__.upper()]

    @classmethod
    def known(cls) -> list[Self]:
        """Return the built-in words, and then those of the installed extensions."""
        added = [cls(name) for name in offered(cls.point()) if name not in cls._value2member_map_]
        return [*cls, *added]

    @classmethod
    def parse(cls, word: str) -> Self:
        """Return the term for a user's word, or raise a UserError that suggests one."""
        try:
            return cls(word)
        except ValueError:
            raise unknown(cls.__name__.lower(), word[:100], cls.known()) from None

    @property
    def is_extension(self) -> bool:
        return self not in type(self)._value2member_map_

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if isinstance(value, str) and value in offered(cls.point()):
            return cls._added(value)
        return None

    @classmethod
    @cache
    def _added(cls, word: str) -> Self:
        """Return the term for an extension's word. It is always the same object, since terms are compared with `is`."""
        term = str.__new__(cls, word)
        term._name_ = term._value_ = word
        return term

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: Any) -> Any:
        """Let a stored file hold any word, whether or not its extension is installed."""
        from pydantic_core.core_schema import with_info_before_validator_function

        def as_stored(value: object, info: Any) -> object:
            added = info.context == STORED and isinstance(value, str) and value not in cls._value2member_map_
            return cls._added(str(value)) if added else value

        return with_info_before_validator_function(as_stored, handler(source))
