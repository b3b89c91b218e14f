"""Running reference.py on arrays that record what is done to them, as TVM's tensor expressions."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from tvm import te, tirx

from hpcbench.contrib.tvm.tvm_numpy.array import Array, on_arrays
from hpcbench.contrib.tvm.tvm_numpy.functions import CONSTRUCTORS
from hpcbench.contrib.tvm.tvm_numpy.tensor import Tensor, as_tensor, int64, integer, scalar
from hpcbench.kernels.dtypes import is_real
from hpcbench.kernels.manifest import Intent, Kernel
from hpcbench.optimizers.compilers.interface import fixed_sizes, import_reference, symbolic


def traceable(kernel: Kernel) -> Any:
    """Import the kernel's function, with stand-ins for the two things that an Array cannot intercept.

    Python's len() must return a number, and np.zeros() and its like do not ask their arguments what to do.
    """
    numpy = ModuleType("numpy")
    vars(numpy).update(vars(np))
    vars(numpy).update({name: on_arrays(function) for name, function in CONSTRUCTORS.items()})
    module = import_reference(kernel)
    vars(module).update({name: numpy for name, value in vars(module).items() if value is np})
    vars(module)["len"] = lambda each: each.shape[0] if isinstance(each, Array) else len(each)
    return getattr(module, kernel.id)


def trace(kernel: Kernel, function: Callable[..., Any], sizes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Call the function. Return TVM's parameter for each input, and its tensor for each output, by name."""
    names = sizes | fixed_sizes(kernel)
    names["min"] = lambda left, right: tirx.Min(int64(left), int64(right))
    names["max"] = lambda left, right: tirx.Max(int64(left), int64(right))
    inputs = {}
    tensors = {}
    for name, arg in kernel.manifest.args.items():
        shape = [int64(integer(symbolic(length, names))) for length in arg.shape or ()]
        if not shape:
            dtype = "float64" if is_real(arg.dtype) else "int64"
            inputs[name] = te.var(name, dtype)
            tensors[name] = scalar(inputs[name], dtype)
        elif arg.intent is Intent.OUT:
            tensors[name] = Tensor(shape, arg.dtype, as_tensor(0).broadcast(shape, arg.dtype))
        else:
            inputs[name] = te.placeholder(shape, arg.dtype, f"given_{name}")
            tensors[name] = Tensor(shape, arg.dtype, inputs[name])

    function(*(Array(tensor) for tensor in tensors.values()))

    results = {}
    for name in kernel.outputs:
        tensor = tensors[name]
        results[name] = te.compute([int64(length) for length in tensor.axes], tensor.read(), f"result_{name}")
    return inputs, results
