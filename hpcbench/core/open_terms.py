"""A vocabulary to which extensions can add words."""

from enum import StrEnum
from functools import cache
from typing import Any, Self

from hpcbench.core.errors import unknown
from hpcbench.core.extensions import ExtensionPoint, offered

STORED = "stored"  # the validation context of a run's own files, which must stay readable without its extensions


class OpenTerm(StrEnum):
    """Iterating gives the built-in words alone. An installed extension's name is a value too, but no member."""

    @classmethod
    def point(cls) -> ExtensionPoint:
        return ExtensionPoint[cls.__name__.upper()]

    @classmethod
    def known(cls) -> list[Self]:
        return [*cls, *(cls(name) for name in offered(cls.point()) if name not in cls._value2member_map_)]

    @classmethod
    def parse(cls, word: str) -> Self:
        try:
            return cls(word)
        except ValueError:
            raise unknown(cls.__name__.lower(), word[:100], cls.known()) from None

    @property
    def is_extension(self) -> bool:
        return self not in type(self)._value2member_map_

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return cls._added(value) if isinstance(value, str) and value in offered(cls.point()) else None

    @classmethod
    @cache
    def _added(cls, word: str) -> Self:
        """One object for each word, since terms are compared with `is`."""
        term = str.__new__(cls, word)
        term._name_ = term._value_ = word
        return term

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: Any) -> Any:
        from pydantic_core.core_schema import with_info_before_validator_function

        def as_stored(value: object, info: Any) -> object:
            added = info.context == STORED and isinstance(value, str) and value not in cls._value2member_map_
            return cls._added(str(value)) if added else value

        return with_info_before_validator_function(as_stored, handler(source))
