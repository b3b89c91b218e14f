"""A task's initialiser: the suite's own function, or one that is written from the task's declarations."""

import ast

from hpcbench.core.document import Document
from hpcbench.core.errors import UserError
from hpcbench.core.templates import fill
from hpcbench.suites.common.numerical.shapes import names_in
from hpcbench.suites.common.numerical.task import Initialiser, SourceModule, Values
from hpcbench.suites.hpcagent.spec import ArraySpec, TaskSpec

# The method of NumPy's generator for each distribution. The braces take the shape.
DRAWS = {"uniform": "uniform(-1000, 1000, {})", "normal": "normal(0, 1, {})", "lognormal": "lognormal(0, 0.5, {})"}
# What the suite's judge passes to an initialiser that has a parameter of that name.
KEYWORDS = {"datatype": "np.float64", "rng": "rng", "dist": "'uniform'"}
NO_PARAMETERS = ast.arguments([], [], None, [], [], None, [])


def own_initialiser(spec: TaskSpec, module: SourceModule, function: str) -> Initialiser:
    """Return the suite's function, with the further arguments that the suite's judge would pass it."""
    signature = module.functions.get(function) or NO_PARAMETERS
    parameters = [each.arg for each in (*signature.args, *signature.kwonlyargs)]
    offered = dict(KEYWORDS)
    if spec.variants:
        offered["variant_spec"] = repr(next(iter(spec.variants.values())))
    extras = [f"{name}={value}" for name, value in offered.items() if name in parameters or signature.kwarg]

    # An older initialiser takes the datatype by position, under any name, right after its inputs.
    further = signature.args[len(spec.init.input_args) :]
    takes_it_by_name = "datatype" in parameters or signature.kwarg
    if further and further[0].arg not in (*KEYWORDS, "variant_spec") and not takes_it_by_name:
        extras.insert(0, KEYWORDS["datatype"])

    gives = spec.init.output_args or (*spec.init.arrays, *spec.init.scalars)
    return Initialiser(module=module, function=function, args=spec.init.input_args, gives=gives, extras=extras)


def declared_initialiser(spec: TaskSpec, document: Document, module: SourceModule, values: Values) -> Initialiser:
    """Write an initialiser that draws as the suite's runner does. A declared scalar hides a parameter of its name."""
    sources = {}  # of each value that it gives
    for name, value in spec.init.scalars.items():
        if value != values[name] or name in spec.parameters.get("S", ()):
            sources[name] = repr(value)
    arrays = {name: array for name, array in spec.init.arrays.items() if name not in spec.init.scalars}
    for name, array in arrays.items():
        dtype = array.dtype or spec.init.dtypes.get(name, "float64")
        if array.dist not in DRAWS:
            raise UserError(f"{document.where('init', 'arrays', name, 'dist')}: not one of {', '.join(DRAWS)}.")
        if not ("float" in dtype or ("int" in dtype and not array.domain)):
            where = document.where("init", "arrays", name)
            raise UserError(f"{where}: only reals, and indices with no domain, are drawn.")
        sources[name] = _draw_source(array, dtype)

    in_shapes = {name for array in arrays.values() for axis in array.shape for name in names_in(axis)}
    args = [name for name in values if name in in_shapes]
    source = fill(
        __file__,
        "declared.py",
        parameters=", ".join((*args, "rng")),
        entries="\n".join(f"        {entry}," for entry in sources.values()),
        single="[0]" if len(sources) == 1 else "",
    )
    return Initialiser(
        module=SourceModule(f"{module.path.removesuffix('.py')}_inputs.py", source),
        function="initialize",
        args=args,
        gives=list(sources),
        extras=["rng"],
        generated=True,
    )


def _draw_source(array: ArraySpec, dtype: str) -> str:
    is_vector = len(array.shape) == 1
    shape = f"({array.shape[0]},)" if is_vector else f"({', '.join(array.shape)})"
    if "int" in dtype and is_vector:
        return f"rng.permutation({array.shape[0]}).astype({dtype!r})"
    if "int" in dtype:
        return f"rng.integers(0, max(2, min({shape})), {shape}, {dtype!r})"
    if array.domain:
        return f"rng.uniform(*{array.domain}, {shape})"
    return f"rng.{DRAWS[array.dist].format(shape)}"
