"""The definitions of C, and of the languages that look like it.

This uses patterns, and not core/cpp.py's parser, which passes over a function with a syntax error. Such a function
must still be found, so that its author gets the compiler's message.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from hpcbench.optimizers.harnesses.parsing.definitions.common import NAME, SKETCH, Definition, quoted

NOT_CODE = re.compile("|".join([r"//[^\n]*+", r"/\*.*?(?:\*/|\Z)", quoted('"'), r"'\\?.'"]), re.DOTALL)
TOKEN = re.compile(r"^[ \t]*+#[ \t]*+(?P<directive>\w*+)(?:[^\n]*\\\n)*[^\n]*+|[{};]", re.MULTILINE)
PRAGMA = re.compile(r"#[ \t]*+pragma[^\n]*+")
DECLARATOR_FOLLOWS = re.compile(r"[\w \t*,]*+;")  # as in `} name;`
_FLAT = r"[^(){};]*+"
_PARENTHESES = rf"\({_FLAT}(?:\({_FLAT}(?:\({_FLAT}\){_FLAT})*\){_FLAT})*\)"  # up to three deep
_NOEXCEPT = rf"[\s&]*+(?:const\b[\s&]*+)?noexcept\s*+(?:{_PARENTHESES})?"
_TRAILING_RETURN = rf"\s*+->\s*+(?:decltype\s*+{_PARENTHESES}|[\w\s:<>*&,]*+)"
FUNCTION = re.compile(rf"\b(\w++)\s*+{_PARENTHESES}(?:{_NOEXCEPT})?(?:{_TRAILING_RETURN})?[\w\s:<>*&-]*+\{{")
STATEMENTS = {"for", "if", "while", "switch", "catch", "constexpr"}
MACRO_OR_TYPE = re.compile(r"#[ \t]*+define\s++(\w++)|\b(?:struct|class|union|enum|namespace)\s++(\w++)\s*+[{:]")
DECLARATION = re.compile(r"\s*+(?:alignas|__attribute__|[\w:]++[\s*&<{]++\w)")
PROTOTYPE = re.compile(r"(?!\s*+typedef)[^=({]*+(?<!__attribute__)(?<!alignas)\(")
NOT_DECLARED = re.compile(r"=\s*+\{[^;]*+|=[^;,}]*+|\[[^\[\]]*+\]|__attribute__[^;=)]*+|\)\s*+\([^;]*+|\)")
INCLUDE = re.compile(r"#[ \t]*+include\b|\busing\s++namespace\b")
DECLARED = re.compile(r"\b([A-Za-z_]\w*+)\s*+[;,}]")
LOCAL = re.compile(
    r"\b(?:\w+_t|int|long|short|char|unsigned|float|double|bool|auto|_*+restrict_*+|__m\d\w*+)\b"
    r"[\s*&]*+(?=(\w++)\s*+[,;=)\[])"
)


def split_c(source: str) -> list[Definition]:
    """Split a source into its definitions. Comments and strings are first blanked, so that positions stay."""
    code = NOT_CODE.sub(lambda found: " " * len(found[0]), source)
    spans = pairwise([0, *_ends(code), len(code)])
    return [_definition(source[start:end], code[start:end]) for start, end in spans]


def _ends(code: str) -> Iterator[int]:
    """Yield where each definition ends. An `#if` with all that it holds is one, and a `#pragma` joins the next."""
    braces = conditions = 0
    for token in TOKEN.finditer(code):
        directive = token["directive"] or ""
        if directive.startswith("if"):
            conditions += 1
        elif directive == "endif":
            conditions = max(0, conditions - 1)
        elif token[0] == "{":
            braces += 1
        elif token[0] == "}":
            braces = max(0, braces - 1)
        goes_on = directive == "pragma" or (token[0] == "}" and DECLARATOR_FOLLOWS.match(code, token.end()))
        if not (braces or conditions or goes_on):
            yield token.end()


def _definition(text: str, code: str) -> Definition:
    code = PRAGMA.sub("", code)
    functions = set(FUNCTION.findall(code)) - STATEMENTS
    names = functions | {macro or type_ for macro, type_ in MACRO_OR_TYPE.findall(code)}
    if not functions and DECLARATION.match(code) and not PROTOTYPE.match(code):
        names |= set(DECLARED.findall(NOT_DECLARED.sub("", code)))
    needs: set[str] = set()
    if names:
        needs = set(NAME.findall(code)) - set(LOCAL.findall(code)) - names
    is_include = not functions and bool(INCLUDE.search(code))
    return Definition(text, functions, names, needs, bool(SKETCH.search(code)), is_include)
