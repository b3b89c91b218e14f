"""Running a framework, such as DaCe, that turns reference.py into a source that stands alone.

Each kernel is lowered by a process of its own, since these frameworks keep global state and can hang or crash:

    python -m hpcbench.optimizers.compilers.lowering MODULE KERNEL_FOLDER SIGNATURE

That process leaves either the source or its reason for refusing the kernel in its current folder.
"""

import ast
import contextlib
import importlib
import importlib.util
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.manifest import Kernel
from hpcbench.optimizers.compilers.running import REASON_CHARACTERS, run, scratch, submit_text, unsupported
from hpcbench.optimizers.task.task import Crashed, Task

RESULT = "result"
REASON = "reason"
OPERATORS: Mapping[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,  # a length is a whole number
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: math.prod([base] * operator.index(exponent)),
}


@dataclass(frozen=True)
class Lowered:
    """An optimizer that submits what a framework makes of reference.py."""

    name: str  # the framework's, for messages
    module: str  # the full name of a module with `lower(kernel: Kernel, signature: str) -> str`

    def __call__(self, task: Task) -> None:
        if task.kernel.manifest.origin:
            raise unsupported(f"{self.name} imports reference.py, and a suite's code runs only in the sandbox.")
        arguments = [self.module, str(task.folder), task.description.signature]
        with scratch() as folder:
            code, output = run(task, self.name, [sys.executable, "-B", "-m", __name__, *arguments], folder)
            if code:
                raise Crashed(f"lowering for {self.name} failed: {output[-REASON_CHARACTERS:]}")
            if (folder / REASON).exists():
                raise unsupported((folder / REASON).read_text(encoding="utf-8"))
            text = (folder / RESULT).read_text(encoding="utf-8")
        submit_text(task, text)


@contextlib.contextmanager
def may_refuse(who: str) -> Iterator[None]:
    """End the lowering process if the block raises, with the error as `who`'s reason for refusing the kernel.

    An error of the machine, like any error outside such a block, is no refusal: it leaves the slot owed.
    """
    try:
        yield
    except (ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        Path(REASON).write_text(f"{who}: {type(error).__name__}: {error}", encoding="utf-8")
        sys.exit(0)


def import_reference(kernel: Kernel) -> ModuleType:
    """Import the kernel's reference.py, unsandboxed. Only a lowering process may call this."""
    spec = importlib.util.spec_from_file_location("reference", kernel.reference_py)
    assert spec and spec.loader
    module = sys.modules["reference"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fixed_sizes(kernel: Kernel) -> dict[str, int]:
    """Return the size symbols that have one value in every test, with that value."""
    fixed = {}
    for symbol, rule in kernel.manifest.symbols.items():
        if rule.fixed:
            values = {sizes[symbol] for sizes in kernel.manifest.sizes.values()}
            if len(values) == 1:
                fixed[symbol] = values.pop()
    return fixed


def symbolic(expression: str, names: Mapping[str, Any]) -> Any:
    """Evaluate a manifest's expression over a framework's symbols. `names` also gives its min and max."""

    def walk(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=number):
                return number
            case ast.Name(id=symbol):
                return names[symbol]
            case ast.UnaryOp(operand=operand):
                return -walk(operand)
            case ast.BinOp(left=left, op=op, right=right):
                return OPERATORS[type(op)](walk(left), walk(right))
            case ast.Call(func=function, args=args):
                return reduce(walk(function), map(walk, args))

    return walk(ast.parse(expression.strip(), mode="eval").body)


if __name__ == "__main__":
    # A framework would spend seconds on importing torch, for nothing.
    sys.modules["torch"] = None  # type: ignore[assignment]
    module_name, kernel_folder, signature = sys.argv[1:]
    lowered = importlib.import_module(module_name).lower(load_kernel(Path(kernel_folder)), signature)
    Path(RESULT).write_text(lowered, encoding="utf-8")
