"""The definitions of Python."""

import re
from collections.abc import Iterator
from itertools import pairwise

from hpcbench.optimizers.harnesses.parsing.definitions.common import NAME, SKETCH, Definition, quoted

NOT_CODE = re.compile(
    "|".join([r"#[^\n]*+", r'""".*?(?:"""|\Z)', r"'''.*?(?:'''|\Z)", quoted('"'), quoted("'")]), re.DOTALL
)
TOKEN = re.compile(r"[(\[{]|[)\]}]|(?<!\\\n)^(?!(?:else|elif|except|finally)\b)(?P<start>[\w@]++)", re.MULTILINE)
FUNCTION = re.compile(r"^[ \t]*+(?:def|class)[ \t]++(\w++)", re.MULTILINE)
HAS_BODY = re.compile(r"[)\]\w][ \t]*+:\s*+[^\s)]")
PARAMETERS = re.compile(r"\bdef[ \t]++\w++[ \t]*+(\([^()]*+)")
PARAMETER = re.compile(r"[(,][\s*]*+(\w++)")
ASSIGNED = re.compile(r"^[ \t]*+(\w++(?:,[ \t]*+\w++)*)[ \t]*+(?::[^=\n]*+)?=(?!=)[^\n]*+(?<![,;])$", re.MULTILINE)
LOOP_VARIABLE = re.compile(r"\bfor[ \t]++(\w++)")
IMPORTED = re.compile(r"\bimport[ \t]++(\([^()]*+|[^\n]*+)")
IN_FORMAT = re.compile(r"\{(\w++)")


def split_python(source: str) -> list[Definition]:
    """Split a source into its top-level statements."""
    code = NOT_CODE.sub(_blanked, source)
    spans = pairwise([0, *_starts(code), len(code)])
    return [_definition(source[start:end], code[start:end]) for start, end in spans]


def _blanked(found: re.Match[str]) -> str:
    """Replace a comment with spaces, or a string with quotes, so that positions stay."""
    filler = " " if found[0].startswith("#") else '"'
    return filler * len(found[0])


def _starts(code: str) -> Iterator[int]:
    """Yield where each top-level statement starts. A decorator belongs to what follows it."""
    brackets = 0
    is_decorated = False
    for token in TOKEN.finditer(code):
        if not token["start"]:
            brackets = brackets + 1 if token[0] in "([{" else max(0, brackets - 1)
        elif not brackets or token[0] in ("def", "class"):  # these two end a bracket that was left open
            if not is_decorated:
                yield token.start()
            brackets = 0
            is_decorated = token[0].startswith("@")


def _definition(text: str, code: str) -> Definition:
    inner = FUNCTION.findall(code)
    bound = [*inner, *ASSIGNED.findall(code), *IMPORTED.findall(code)]
    local = set(NAME.findall(" ".join(bound)))
    if code.startswith(("def", "class", "@")) and inner:
        functions = set(inner[:1]) if HAS_BODY.search(code) else set()
        names = functions
    else:  # an assignment, an import, or an `if` or `try` around some
        functions = set(inner)
        names = local
    parameters = PARAMETER.findall(" ".join(PARAMETERS.findall(code)))
    used = {*NAME.findall(code), *IN_FORMAT.findall(text)}
    needs = used - local - {*parameters, *LOOP_VARIABLE.findall(code)}
    return Definition(text, functions, names, needs, bool(SKETCH.search(code)))
