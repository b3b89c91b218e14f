"""Wrapping the functions of a C or C++ kernel file for native/probes.c, where a native program calls them."""

import re
from dataclasses import dataclass

from hpcbench.core.templates import fill
from hpcbench.judge.build.dialects import COMMENT_IN_C

INTEGER = r"(?:(?:un)?signed|int|long|size_t|ssize_t|ptrdiff_t|u?int(?:32|64)_t)"
NUMBER = rf"(?:float|double|{INTEGER}(?:\s+{INTEGER})*)"
DEFINITION = re.compile(rf'(?m)^(?:extern\s+"C"\s+)?(void|{NUMBER})\s+(\w+)\s*\(([^(){{}};]*)\)\s*{{')
ARRAY = re.compile(rf"(?:const\s+)?({NUMBER})(?:\s+const)?\s*(?:\*[\s\w]*?\w+|\s\w+\s*\[[^][]*\])")
SIZE = re.compile(rf"(?:const\s+)?{INTEGER}(?:\s+{INTEGER})*\s+\w+")
NAME = re.compile(r"(\w+)\s*(?:\[[^][]*\]\s*)*$")
DECLARATIONS = """
struct hpcbench_array { void *start; int bytes, is_real, is_input; };
#ifdef __cplusplus
extern "C"
#endif
__attribute__((weak)) int hpcbench_next(const char *, long, int, const struct hpcbench_array *, double);
"""


@dataclass(frozen=True)
class WrappedFunction:
    name: str
    wrapper: str


def functions_of(initial: str, *, is_cpp: bool) -> list[WrappedFunction]:
    """Return the initial source's functions that other files can call on arrays. A file with main() has none."""
    text = COMMENT_IN_C.sub(" ", initial)
    definitions = DEFINITION.findall(text)
    if any(name == "main" for _, name, _ in definitions):
        return []
    linkage = 'extern "C" ' if is_cpp and 'extern "C"' in text else ""
    wrappers = {name: _wrapper(linkage, returns, name, parameters) for returns, name, parameters in definitions}
    return [WrappedFunction(name, wrapper) for name, wrapper in wrappers.items() if wrapper]


def wrapped(source: str, functions: list[WrappedFunction]) -> str:
    """A helper of the initial source's that this source has dropped is left out."""
    kept = [function for function in functions if re.search(rf"\b{function.name}\b", COMMENT_IN_C.sub(" ", source))]
    renames = "".join(f"#define {function.name} hpcbench_real_{function.name}\n" for function in kept)
    return renames + source + DECLARATIONS + "".join(function.wrapper for function in kept)


def _wrapper(linkage: str, returns: str, name: str, parameters: str) -> str | None:
    arguments, arrays, sizes = [], [], "0"
    for parameter in map(str.strip, parameters.split(",")):
        named = NAME.search(parameter)
        if named is None:
            return None
        arguments.append(named[1])
        if array := ARRAY.fullmatch(parameter):
            is_real, is_input = array[1] in ("float", "double"), "const" in parameter.partition("*")[0]
            arrays.append(f"{{(void *){named[1]}, sizeof *{named[1]}, {is_real:d}, {is_input:d}}}")
        elif SIZE.fullmatch(parameter):
            sizes = f"(long)(31UL * {sizes} + {named[1]})"
    if not arrays:
        return None
    keep, give = ("", "") if returns == "void" else ("hpcbench_result = ", "return ")
    words = {"linkage": linkage, "returns": returns, "name": name, "parameters": parameters, "keep": keep, "give": give}
    lists = {"arrays": ", ".join(arrays), "count": len(arrays), "sizes": sizes, "arguments": ", ".join(arguments)}
    return fill(__file__, "probed.c", **words, **lists)
