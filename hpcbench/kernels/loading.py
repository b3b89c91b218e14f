"""Reading a kernel's folder, and the rules of a manifest that span several of its keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpcbench.core.document import Document, read_yaml
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.files import read_text, shown
from hpcbench.kernels.dtypes import is_narrow
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.manifest import Arg, Intent, Kernel, Manifest, check_identifier

MOST_PARAMETERS = 56  # args and size symbols: what a worker can pass


def load_kernel(folder: Path) -> Kernel:
    """Read and check a kernel's manifest. None of the kernel's code is run."""
    folder = folder.resolve()
    document = read_yaml(folder / "manifest.yaml")
    kernel = Kernel(folder, document.parse(Manifest))
    try:
        check_identifier(kernel.id)
    except ValueError as error:
        raise UserError(f"{shown(folder)}: {error}. Rename the folder.") from None
    if not kernel.is_native:
        return kernel
    for key in ("sizes", "args"):
        if not getattr(kernel.manifest, key):
            raise UserError(f"{document.where(key)}: missing or empty. `hpcbench kernels new` writes an example.")
    _check_symbols(kernel, document)
    _check_args(kernel, document)
    _check_work(kernel, document)
    _check_convention(kernel, document)
    read_text(kernel.reference_py)  # raises if it is missing or unreadable
    return kernel


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    """Turn a ValueError into a UserError about this place in the manifest."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"{where}: {str(error).rstrip('.')}.".replace("?.", "?")) from None


def _check_symbols(kernel: Kernel, document: Document) -> None:
    manifest = kernel.manifest
    for symbol in manifest.symbols:
        if symbol not in kernel.size_symbols:
            raise unknown("size symbol", symbol, kernel.size_symbols, document.where("symbols", symbol))
    for preset, sizes in manifest.sizes.items():
        where = document.where("sizes", preset)
        if set(sizes) != set(kernel.size_symbols):
            raise UserError(f"{where}: every preset needs the same symbols: {', '.join(kernel.size_symbols)}.")
        for symbol, rule in manifest.symbols.items():
            if sizes[symbol] % rule.multiple_of or sizes[symbol] < rule.min:
                raise UserError(f"{where}: {symbol} must be a multiple of {rule.multiple_of}, and at least {rule.min}.")


def _check_work(kernel: Kernel, document: Document) -> None:
    for key, expression in (("flops", kernel.manifest.flops), ("bytes", kernel.manifest.bytes)):
        with _blaming(document.where(key)):
            if expression and any(evaluate(expression, sizes) < 0 for sizes in kernel.manifest.sizes.values()):
                raise ValueError("it is below 0")


def _check_convention(kernel: Kernel, document: Document) -> None:
    convention = kernel.manifest.convention
    if convention is None:
        return
    args = kernel.manifest.args
    arrays = [name for name, arg in args.items() if arg.shape]
    numbers = [name for name in (*args, *kernel.size_symbols) if name not in arrays]
    for index, parameter in enumerate(convention.parameters):
        kind = "number" if parameter.dtype else "array"
        known = numbers if parameter.dtype else arrays
        is_constant = parameter.dtype and parameter.of is None and parameter.value is not None
        if not is_constant and parameter.of not in known:
            raise unknown(kind, str(parameter.of), known, document.where("convention", "parameters", index))


def _check_args(kernel: Kernel, document: Document) -> None:
    args = kernel.manifest.args
    if not kernel.outputs:
        raise UserError(f"{document.where('args')}: no output to check. Give one arg `intent: out` or `inout`.")
    if len(args) + len(kernel.size_symbols) > MOST_PARAMETERS:
        raise UserError(f"{document.where('args')}: at most {MOST_PARAMETERS} args and symbols. Pack some in an array.")
    if any(device.has_ranks != kernel.is_split for device in kernel.manifest.devices or ()):
        rule = "the multi-node devices are for kernels that give an arg `split`, and such a kernel has no others"
        raise UserError(f"{document.where('devices')}: {rule}.")
    for name, arg in args.items():
        with _blaming(document.where("args", name)):
            _check_arg(kernel, name, arg)


def _check_arg(kernel: Kernel, name: str, arg: Arg) -> None:
    if name in (*kernel.size_symbols, kernel.id):
        raise ValueError("the kernel or a size symbol has this name too. Rename one")
    if not arg.shape and (arg.intent is not Intent.IN or arg.shape is not None):
        raise ValueError("a scalar is passed by value and has no shape. For a scalar result write `shape: [1]`")
    if not arg.shape and is_narrow(arg.dtype):
        raise ValueError(f"no ABI passes a {arg.dtype} by value. Make the scalar a float32")
    if arg.split and not (arg.split in kernel.size_symbols and arg.split in (arg.shape or ())):
        raise ValueError(f'`split` is "{arg.split}". It must be a size symbol that is a whole entry of `shape`')
    if kernel.is_split and arg.intent is Intent.INOUT and not arg.split:
        raise ValueError("in a kernel with ranks, an `inout` arg needs a `split`. Or make it two args, `in` and `out`")
    if arg.shape and arg.value is not None:
        raise ValueError("only a scalar can have a `value`")
    if arg.normal and (arg.range or not arg.shape or "float" not in arg.dtype):
        raise ValueError("only an array of reals with no `range` can be `normal`")
    if arg.range and arg.range[0] > arg.range[1]:
        raise ValueError("`range` is [lowest, highest]")
    if arg.range and "int" in arg.dtype:
        lowest = 0 if arg.dtype.startswith("u") else -(2 ** (arg.bits - 1))
        highest = float(lowest + 2**arg.bits - 1)  # rounded as the ends of the range are
        if not all(end.is_integer() and lowest <= end <= highest for end in arg.range):
            raise ValueError(f"{arg.dtype} cannot hold the ends of `range`. Give whole numbers that fit it")
    for sizes in kernel.manifest.sizes.values():  # each expression must have a value at every preset
        arg.dimensions(sizes)
        if arg.value is not None:
            evaluate(arg.value, sizes)
