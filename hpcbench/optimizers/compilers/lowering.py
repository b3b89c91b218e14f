"""DaCe and TVM, which turn reference.py into a source that stands alone.

Each kernel is lowered by a process of its own, since these frameworks keep global state and can hang or crash:
python -m hpcbench.optimizers.compilers.lowering MODULE KERNEL_FOLDER SIGNATURE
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

from hpcbench.core.terms import Language
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.manifest import Kernel
from hpcbench.optimizers.compilers.base import Compiler, Package
from hpcbench.optimizers.compilers.running import REASON_CHARACTERS, run, scratch, submit_text, unsupported
from hpcbench.optimizers.task.task import Crashed, Task

RESULT, REASON = "result", "reason"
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
    name: str
    module: str  # has lower(kernel, signature) -> str

    def __call__(self, task: Task) -> None:
        if task.kernel.manifest.origin:
            raise unsupported(f"{self.name} imports reference.py, and a suite's code runs only in the sandbox.")
        arguments = [f"{__package__}.{self.module}", str(task.folder), task.description.signature]
        with scratch() as folder:
            code, said = run(task, self.name, [sys.executable, "-B", "-m", __name__, *arguments], folder)
            if code:
                raise Crashed(f"lowering for {self.name} failed: {said[-REASON_CHARACTERS:]}")
            if (folder / REASON).exists():
                raise unsupported((folder / REASON).read_text(encoding="utf-8"))
            text = (folder / RESULT).read_text(encoding="utf-8")
        submit_text(task, text)


@contextlib.contextmanager
def may_refuse(who: str) -> Iterator[None]:
    """An error in here is `who`'s reason for refusing the kernel. One elsewhere, or of the machine, is no verdict."""
    try:
        yield
    except (ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        Path(REASON).write_text(f"{who}: {type(error).__name__}: {error}", encoding="utf-8")
        sys.exit(0)


def import_reference(kernel: Kernel) -> ModuleType:
    spec = importlib.util.spec_from_file_location("reference", kernel.reference_py)
    assert spec and spec.loader
    module = sys.modules["reference"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fixed_sizes(kernel: Kernel) -> dict[str, int]:
    """The symbols that have one value in every test."""
    values = {symbol: {sizes[symbol] for sizes in kernel.manifest.sizes.values()} for symbol in kernel.size_symbols}
    rules = kernel.manifest.symbols
    return {symbol: min(values[symbol]) for symbol, rule in rules.items() if rule.fixed and len(values[symbol]) == 1}


def symbolic(expression: str, names: Mapping[str, Any]) -> Any:
    """A manifest's expression over a framework's symbols. `names` also has its min and max."""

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


DACE_NEEDS = (Package("dace>=2.0.0b2,<3", "dace"), Package("opt-einsum", "dace"))
DACE = Compiler(Lowered("dace", "dace_cpp"), (Language.CPP,), needs=DACE_NEEDS)
TVM = Compiler(Lowered("tvm", "tvm_c"), needs=(Package("apache-tvm>=0.27,<0.28", "tvm"),))

if __name__ == "__main__":
    sys.modules["torch"] = None  # type: ignore[assignment]  # both would spend seconds on importing it, for nothing
    lowered = importlib.import_module(sys.argv[1]).lower(load_kernel(Path(sys.argv[2])), sys.argv[3])
    Path(RESULT).write_text(lowered, encoding="utf-8")
