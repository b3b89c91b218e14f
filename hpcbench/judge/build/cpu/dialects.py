"""The ways in which a source for the CPU may be read: under which standard, and with or without the preprocessor."""

import re
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Language, Standard

C23_KEYWORDS = Path(__file__).with_name("templates") / "c23.h"
# The GNU dialects, since a strict one also turns off fused multiply-adds and hides M_PI. Old compilers know these.
STANDARD_FLAGS = {
    Standard.C99: "-std=gnu99",
    Standard.C11: "-std=gnu11",
    Standard.C17: "-std=gnu17",
    Standard.C23: "-std=gnu2x",
    Standard.CPP17: "-std=gnu++17",
    Standard.CPP20: "-std=gnu++2a",
    Standard.CPP23: "-std=gnu++2b",
    Standard.F2008: "-std=f2008",
    Standard.F2018: "-std=f2018",
    Standard.F2023: "-std=f2023",
}
USUAL_STANDARDS = {Language.C: (Standard.C17, Standard.C23), Language.CPP: (Standard.CPP20, Standard.CPP23)}
# Before C23 this declares an int, so a source that means a double would build, and be wrong.
INFERRED_TYPE = re.compile(r"\bauto[\s*]+(?:const[\s*]+)?\w+\s*=")
COMMENT_IN_C = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t]*#", re.MULTILINE)
FOR_THE_PREPROCESSOR = re.compile(r"\b__[A-Z]|\b_OPENMP\b|/\*|\\\s*$", re.MULTILINE)
# A line of Fortran as far as its comment. A backslash escapes nothing in its strings.
BEFORE_COMMENT = re.compile(r"""(?:[^!'"]|'[^']*'|"[^"]*")*+(?=!)""")
FORMAT_STATEMENT = re.compile(r"\s*\d+\s+format\s*\(", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """One way to read a source: the text that the compiler gets, and the standard that it is told."""

    text: str
    standard: Standard | None
    preprocessed: bool = False  # for Fortran: C and C++ always are

    @property
    def flags(self) -> tuple[str, ...]:
        flags = []
        if self.standard:
            flags.append(STANDARD_FLAGS[self.standard])
        if self.preprocessed:
            flags.append("-cpp")
        return tuple(flags)


def standards_of(language: Language, grading: Grading) -> tuple[Standard, ...]:
    """Return the setup's standard for this language, or else the usual ones, in the order in which they are tried."""
    chosen = tuple(standard for standard in grading.standards if standard.language is language)
    return chosen or USUAL_STANDARDS.get(language, ())


def standard_named_by(flag: str) -> Standard | None:
    """Return the standard that a source's own flag asks for, such as -std=c23 or -std=gnu++2b, or else None."""
    for standard, spelling in STANDARD_FLAGS.items():
        if _in_gnu_dialect(flag) in (spelling, _in_gnu_dialect(f"-std={standard}")):
            return standard
    return None


def dialects(source: Source, grading: Grading) -> list[Dialect]:
    """Return the dialects to try, in order. The first one that builds is graded."""
    asked = [standard for standard in map(standard_named_by, source.flags) if standard]
    standards = [asked[-1]] if asked else list(standards_of(source.language, grading))  # the last flag wins
    if source.language is Language.FORTRAN:
        return _fortran_dialects(source.source, standards[0] if standards else None)
    if source.language is Language.C and INFERRED_TYPE.search(COMMENT_IN_C.sub("", source.source)):
        standards.reverse()  # C23 first
    return [Dialect(source.source, standard) for standard in standards]


def _in_gnu_dialect(flag: str) -> str:
    return flag.replace("-std=c", "-std=gnu", 1)


def _fortran_dialects(text: str, standard: Standard | None) -> list[Dialect]:
    preprocessed = Dialect(_safe_for_preprocessor(text), standard, preprocessed=True)
    if DIRECTIVE.search(text):
        return [preprocessed]
    plain = Dialect(text, standard)
    return [plain, preprocessed] if FOR_THE_PREPROCESSOR.search(text) else [plain]


def _safe_for_preprocessor(text: str) -> str:
    """Keep every line and its meaning, without what the C preprocessor would misread.

    It takes `/*` in a Fortran comment or a format for the start of a comment, and it joins the next line to a comment
    that ends in a backslash. Both delete code, often without an error.
    """
    lines = []
    in_directive = False
    for line in text.split("\n"):
        if in_directive or DIRECTIVE.match(line):
            in_directive = line.rstrip().endswith("\\")
        elif FORMAT_STATEMENT.match(line) and not re.search("['\"]", line):
            line = _made_harmless(line)
        elif code := BEFORE_COMMENT.match(line):
            line = code[0] + _made_harmless(line[code.end() :])
        lines.append(line)
    return "\n".join(lines)


def _made_harmless(text: str) -> str:
    """Return a comment or a format with no `/*` in it, and no backslash at its end."""
    return text.replace("/*", "/ *").rstrip("\\ \t\r")
