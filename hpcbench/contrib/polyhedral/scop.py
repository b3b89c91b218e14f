"""reference.c in the form that Pluto and PPCG read. To them `a[i * N + j]` is not affine, and `a[i][j]` is."""

import re
from collections.abc import Sequence

from hpcbench.kernels.manifest import Kernel
from hpcbench.optimizers.compilers.running import unsupported

SUM = r"[\w +-]+"
DECLARATION = re.compile(r"(?m)^\s*(const|double|float|int|long|unsigned|char|bool|\w+_t)\b.*")


def prepared(kernel: Kernel, text: str, *, mark: bool) -> str:
    """Moves the kernel's body to a function whose arrays have shapes. If `mark`, it goes between Pluto's pragmas.

    A file that has its own pragmas is left as it is.
    """
    if re.search(r"#pragma\s+scop", text):
        return text
    found = re.search(rf"(?ms)^void\s+{kernel.id}\s*\(([^{{;]*)\)\s*\{{(.*?)^\}}", text)
    parameters = [" ".join(each.split()) for each in found[1].split(",")] if found else []
    args = list(kernel.manifest.args.values())
    if not found or len(parameters) != len(args) + len(kernel.size_symbols):
        raise unsupported(f"hpcbench's adapter found no body of {kernel.id}. Mark it with #pragma scop and endscop")
    names, body = [re.findall(r"\w+", each)[-1] for each in parameters], found[2]
    if mark and (declared := DECLARATION.search(body)):
        raise unsupported(f"Pluto drops declarations, and the body has one: {declared[0]}")
    for at, arg in enumerate(args):
        if arg.shape and (rewritten := with_axes(body, names[at], arg.shape)):
            parameters[at], body = f"{parameters[at].partition('*')[0]}{names[at]}[{']['.join(arg.shape)}]", rewritten
        names[at] = f"(void *){names[at]}" if arg.shape else names[at]
    sizes_first = [", ".join((*each[len(args) :], *each[: len(args)])) for each in (parameters, names)]
    body = f"\n#pragma scop{body}#pragma endscop\n" if mark else body
    shaped = f"static void {kernel.id}_shaped({sizes_first[0]}) {{{body}}}\n\n"
    entry = f"void {kernel.id}({found[1]}) {{\n    {kernel.id}_shaped({sizes_first[1]});\n}}"
    return f"{text[: found.start()]}{shaped}{entry}{text[found.end() :]}"


def with_axes(body: str, name: str, shape: Sequence[str]) -> str | None:
    """The body with a subscript for each axis of an array, or None unless every use of it is plainly row-major."""
    if not all(re.fullmatch(SUM, length) for length in shape):
        return None
    if len(shape) == 1:
        return body
    index = rf"(\w+|\({SUM}\))"
    for axis, length in enumerate(shape[1:]):
        factor = length if length.isidentifier() or length.isdigit() else re.escape(f"({length})")
        index = (rf"\({index}\)" if axis else index) + rf" \* {factor} \+ ({SUM})"
    subscripts = "".join(rf"[\{axis + 1}]" for axis in range(len(shape)))
    rewritten, count = re.subn(rf"\b{name}\[{index}\]", name + subscripts, body)
    return rewritten if count == len(re.findall(rf"\b{name}\b", re.sub(r"//.*", "", body))) else None
