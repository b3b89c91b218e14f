"""Wrapping the functions of a C or C++ kernel file for native/probes.c, where a native program calls them."""

import re
from dataclasses import dataclass

from hpcbench.core.cpp import CppFunction, find_functions, without_comments
from hpcbench.core.templates import fill

# The types that a probe understands. Each pattern is for a type without a name.
INTEGER = r"(?:(?:un)?signed|int|long|size_t|ssize_t|ptrdiff_t|u?int(?:32|64)_t)"
NUMBER = rf"(?:float|double|{INTEGER}(?:\s+{INTEGER})*)"
RESULT = re.compile(rf"void|{NUMBER}")
ARRAY = re.compile(rf"(?:const\s+)?(?P<element>{NUMBER})(?:\s+const)?\s*(?:\*[\s\w]*|\[[^][]*\])")
SIZE = re.compile(rf"(?:const\s+)?{INTEGER}(?:\s+{INTEGER})*(?:\s+const)?")
FUNCTION_HEAD = re.compile(rf'^(?:extern\s+"C"\s+)?(?:{RESULT.pattern})\s+\w+\s*\([^(){{}};]*\)\s*{{', re.MULTILINE)
TYPE_HEADERS = {r"u?int\d+_t": "stdint.h", "size_t|ptrdiff_t": "stddef.h", "ssize_t": "sys/types.h"}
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
    wrapper: str  # the source of a function of that name, which calls the real one


def functions_of(initial: str, *, is_cpp: bool) -> list[WrappedFunction]:
    """Return the initial source's functions that other files can call on arrays. A file with main() has none."""
    code = without_comments(initial)
    # A macro or an `#if` can hide a function from the parser, and it would then go unprobed without a word. So each
    # signature that begins a line is also read by itself.
    read_alone = [function for head in FUNCTION_HEAD.findall(code) for function in find_functions(head + "}")]
    read_in_place = find_functions(initial)
    out_of_reach = {function.name for function in read_in_place if not _wrapper_can_call(function, code)}
    candidates = [function for function in read_in_place if _is_exported(function)]
    candidates += [function for function in read_alone if function.name not in out_of_reach]
    if any(function.name == "main" for function in candidates):
        return []

    linkage = 'extern "C" ' if is_cpp and 'extern "C"' in code else ""
    by_name = {function.name: function for function in candidates if _can_be_probed(function)}
    return [WrappedFunction(name, _wrapper(function, linkage)) for name, function in by_name.items()]


def wrapped(source: str, functions: list[WrappedFunction]) -> str:
    """Return the source with its functions renamed and wrapped. A helper that this source has dropped is left out."""
    code = without_comments(source)
    kept = [function for function in functions if re.search(rf"\b{function.name}\b", code)]
    renames = "".join(f"#define {function.name} hpcbench_real_{function.name}\n" for function in kept)
    wrappers = "".join(function.wrapper for function in kept)
    return renames + source + DECLARATIONS + _missing_includes(wrappers, code) + wrappers


def _missing_includes(wrappers: str, code: str) -> str:
    """Return an #include for the types in the initial source's signatures that this code never names."""
    lines = []
    for types, header in TYPE_HEADERS.items():
        pattern = rf"\b(?:{types})\b"
        if re.search(pattern, wrappers) and not re.search(pattern, code):
            lines.append(f"#include <{header}>\n")
    return "".join(lines)


def _is_exported(function: CppFunction) -> bool:
    """Whether another file can link to the function by its plain name."""
    return not function.namespaces and function.template_parameters is None and function.specifiers <= {"extern"}


def _wrapper_can_call(function: CppFunction, code: str) -> bool:
    """Whether a plain call at the end of the file reaches the function. If not, its wrapper would break the build."""
    if function.template_parameters is not None or "__global__" in function.specifiers:
        return False
    named = [namespace for namespace in function.namespaces if namespace]
    if not named:
        return True
    return bool(re.search(rf"\b(using|inline)\s+namespace\s+[\w:]*\b{re.escape(named[-1])}\b", code))


def _can_be_probed(function: CppFunction) -> bool:
    """Whether the function takes an array, and has only a result and parameters that a wrapper can pass on."""
    if not RESULT.fullmatch(function.return_type):
        return False
    # A wrapper must name each argument, and it cannot watch what a pointer to a function or to rows changes.
    if any(not parameter.name or "(" in parameter.type for parameter in function.parameters):
        return False
    return any(ARRAY.fullmatch(parameter.type) for parameter in function.parameters)


def _wrapper(function: CppFunction, linkage: str) -> str:
    arrays = []
    sizes = "0"  # an expression that hashes the integer arguments
    for parameter in function.parameters:
        array = ARRAY.fullmatch(parameter.type)
        if array:
            is_real = array["element"] in ("float", "double")
            is_input = "const" in parameter.type.partition("*")[0]
            arrays.append(f"{{(void *){parameter.name}, sizeof *{parameter.name}, {is_real:d}, {is_input:d}}}")
        elif SIZE.fullmatch(parameter.type):
            sizes = f"(long)(31UL * {sizes} + {parameter.name})"
    has_result = function.return_type != "void"
    return fill(
        __file__,
        "probed.c",
        linkage=linkage,
        returns=function.return_type,
        name=function.name,
        parameters=", ".join(parameter.declaration for parameter in function.parameters),
        exception_spec=function.exception_spec,
        arrays=", ".join(arrays),
        count=len(arrays),
        sizes=sizes,
        arguments=", ".join(parameter.name for parameter in function.parameters),
        keep="hpcbench_result = " if has_result else "",
        give="return " if has_result else "",
    )
