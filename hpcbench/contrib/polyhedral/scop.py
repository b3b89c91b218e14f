"""Putting reference.c into the form that Pluto and PPCG read: a SCoP, or static control part, with affine indices.

To them `a[i * N + j]` is not affine, and `a[i][j]` is.
"""

import re
from collections.abc import Sequence

from hpcbench.kernels.manifest import Kernel
from hpcbench.optimizers.compilers.interface import unsupported

SUM = r"[\w +-]+"
DECLARATION = re.compile(r"(?m)^\s*(const|double|float|int|long|unsigned|char|bool|\w+_t)\b.*")


def prepared(kernel: Kernel, text: str, *, mark: bool) -> str:
    """Move the kernel's body to a function whose arrays have shapes. If `mark`, it goes between Pluto's pragmas.

    A file that has its own pragmas is left as it is.
    """
    if re.search(r"#pragma\s+scop", text):
        return text
    found = re.search(rf"(?ms)^void\s+{kernel.id}\s*\(([^{{;]*)\)\s*\{{(.*?)^\}}", text)
    parameters = [" ".join(each.split()) for each in found[1].split(",")] if found else []
    args = list(kernel.manifest.args.values())
    if not found or len(parameters) != len(args) + len(kernel.size_symbols):
        raise unsupported(f"hpcbench's adapter found no body of {kernel.id}. Mark it with #pragma scop and endscop")
    body = found[2]
    declared = DECLARATION.search(body)
    if mark and declared:
        raise unsupported(f"Pluto drops declarations, and the body has one: {declared[0]}")

    # The sizes follow the arguments in the kernel's signature. Here they must come first, since the shapes use them.
    sizes = parameters[len(args) :]
    declarations = list(sizes)
    passed = [_name_in(size) for size in sizes]
    for arg, parameter in zip(args, parameters, strict=False):
        name = _name_in(parameter)
        rewritten = with_axes(body, name, arg.shape) if arg.shape else None
        if arg.shape and rewritten:
            body = rewritten
            element_type = parameter.partition("*")[0]
            parameter = element_type + name + "".join(f"[{length}]" for length in arg.shape)
        declarations.append(parameter)
        passed.append(f"(void *){name}" if arg.shape else name)

    if mark:
        body = f"\n#pragma scop{body}#pragma endscop\n"
    shaped = f"static void {kernel.id}_shaped({', '.join(declarations)}) {{{body}}}\n\n"
    entry = f"void {kernel.id}({found[1]}) {{\n    {kernel.id}_shaped({', '.join(passed)});\n}}"
    return f"{text[: found.start()]}{shaped}{entry}{text[found.end() :]}"


def _name_in(parameter: str) -> str:
    return str(re.findall(r"\w+", parameter)[-1])


def with_axes(body: str, name: str, shape: Sequence[str]) -> str | None:
    """Give an array a subscript for each axis. Return None unless every use of it is plainly row-major."""
    if not all(re.fullmatch(SUM, length) for length in shape):
        return None
    if len(shape) == 1:
        return body
    subscripts = "".join(rf"[\{axis + 1}]" for axis in range(len(shape)))
    rewritten, count = re.subn(rf"\b{name}\[{_row_major_pattern(shape)}\]", name + subscripts, body)
    uses = re.findall(rf"\b{name}\b", re.sub(r"//.*", "", body))
    return rewritten if count == len(uses) else None


def _row_major_pattern(shape: Sequence[str]) -> str:
    """Return a pattern for a flat index such as `(i * N + j) * K + k`, with one group for each axis."""
    pattern = rf"(\w+|\({SUM}\))"
    for axis, length in enumerate(shape[1:]):
        if axis > 0:
            pattern = rf"\({pattern}\)"
        factor = length if length.isidentifier() or length.isdigit() else re.escape(f"({length})")
        pattern += rf" \* {factor} \+ ({SUM})"
    return pattern
