"""TileBench's operators. Each has a config.yaml and implementations of run(), and becomes a kernel for each dtype."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import yaml

from hpcbench.core.document import read_yaml
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.templates import fill
from hpcbench.judge.protocol.compare import RELATIVE
from hpcbench.kernels.dtypes import Dtype
from hpcbench.suites.common.interface import Adaptation, Draft, Skipped, inside, operator_name, or_skipped
from hpcbench.suites.common.python_files import imported, read_python
from hpcbench.suites.common.pytorch.probing import TaskCode, TaskProber, UnfitTaskError, open_prober, packages_of
from hpcbench.suites.common.pytorch.wrapping import TaskSignature, draft
from hpcbench.suites.tilebench.cases import MOST_CASES, Case, find_grid, label
from hpcbench.suites.tilebench.dtypes import our_dtype

OPERATORS = "tilebench/benchmarks/operators"
TENSORS = "tilebench.data.tensors"
BLOCK_SIZE = 1024  # what its engine passes to run(), unless a case has another


@dataclass(frozen=True)
class Operator:
    root: Path
    name: str
    config: dict[str, Any]
    sources: dict[str, str]  # the modules that make its inputs, by name
    code: TaskCode  # without `draw`

    def code_for(self, dtype: str, case: Case) -> TaskCode:
        """Return its code, with inputs of this dtype. The case's values hold wherever a probe gives no others."""
        draw = fill(
            __file__,
            "draw.py",
            sources=repr(self.sources),
            module=TENSORS,
            operator=repr(self.name),
            dtype=dtype,
            case=repr(dict(case)),
        )
        return replace(self.code, draw=draw)

    def optional_text(self, file: str) -> str:
        """Return the text of a file of the suite, or nothing if there is no such file."""
        path = inside(self.root, file)
        return read_text(path) if path.is_file() else ""


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    """Adapt the operators that --tasks chooses, each at all its dtypes."""
    root = _find_root(adaptation.path)
    folders = (each.name for each in (root / OPERATORS).iterdir() if each.is_dir() and each.name[0] not in "._")
    names = adaptation.choose(sorted(folders))
    with open_prober(adaptation) as prober:
        for name in names:
            try:
                operator = _read_operator(root, name)
                by_dtype = _cases_by_dtype(prober, operator)
            except (UserError, ValueError) as reason:
                yield Skipped(task=name, reason=str(reason))
                continue
            for dtype, cases in by_dtype.items():
                yield or_skipped(f"{name}/{dtype}", _adapt, adaptation, prober, operator, dtype, cases)


def _find_root(path: Path) -> Path:
    """Take the clone, or the package's folder within it."""
    for root in (path, path.parent):
        if any(root.glob(f"{OPERATORS}/*/config.yaml")):
            return root
    raise UserError(f"{shown(path)} has no {OPERATORS}/*/config.yaml. Give your clone's folder.")


def _read_operator(root: Path, name: str) -> Operator:
    config = _read_config(inside(root, f"{OPERATORS}/{name}/config.yaml"))
    file = f"{OPERATORS}/{name}/impl_torch.py"
    solution, tree = read_python(root, file)
    packages = packages_of(file, imported(tree.body))
    sources, their_packages = _input_modules(root)
    code = TaskCode(file, solution, solver="", draw="", packages=tuple(sorted(packages | their_packages)))
    return Operator(root, name, config, sources, code)


def _read_config(path: Path) -> dict[str, Any]:
    read_yaml(path)  # for its limits and its messages. The values are typed as TileBench reads them
    try:
        config = json.loads(json.dumps(yaml.safe_load(read_text(path)), default=str))
    except (yaml.YAMLError, TypeError):
        config = None
    if not isinstance(config, dict):
        raise UnfitTaskError(f"{shown(path)}:1: it must be a mapping of plain values, with a case_grid.")
    return config


def _input_modules(root: Path) -> tuple[dict[str, str], set[str]]:
    """Return the sources of TENSORS and of the suite's modules that it needs, and the outside packages of those."""
    sources: dict[str, str] = {}
    packages: set[str] = set()
    waiting = [TENSORS]
    while waiting:
        module = waiting.pop()
        sources[module], tree = read_python(root, _file_of(module))
        within: set[str] = set()
        outside = []
        for name, line in imported(tree.body):
            if name.partition(".")[0] == "tilebench":
                within |= {name, name.rpartition(".")[0]}  # it is a module, or a name within one
            else:
                outside.append((name, line))
        packages |= packages_of(_file_of(module), outside)
        new = within - {*sources, *waiting}
        waiting += sorted(name for name in new if (root / _file_of(name)).is_file())
    return sources, packages


def _file_of(module: str) -> str:
    return f"{module.replace('.', '/')}.py"


def _cases_by_dtype(prober: TaskProber, operator: Operator) -> dict[str, list[Case]]:
    """Have the suite expand the operator's grid, in the sandbox, since a grid may hold Python expressions."""
    code = replace(operator.code_for("float32", {}), solution="", file=f"{OPERATORS}/{operator.name}/config.yaml")
    cases = prober.list_cases(code, operator.config)
    if not (isinstance(cases, list) and 0 < len(cases) <= MOST_CASES and all(isinstance(case, dict) for case in cases)):
        raise UnfitTaskError(f"{code.file}: it must give from 1 to {MOST_CASES} cases, each a mapping.")
    by_dtype: dict[str, list[Case]] = {}
    for case in cases:
        dtype = str(case.pop("dtype", "fp32"))
        by_dtype.setdefault(dtype, []).append(case)
    return by_dtype


def _adapt(
    adaptation: Adaptation, prober: TaskProber, operator: Operator, their_dtype: str, cases: Sequence[Case]
) -> Draft:
    task = f"{operator.name}/{their_dtype}"
    folder = f"{OPERATORS}/{operator.name}"
    dtype = our_dtype(their_dtype)
    if dtype not in get_args(Dtype):
        raise UnfitTaskError(f'{folder}/config.yaml: the judge has no dtype "{their_dtype[:40]}".')

    # The block size is an option of run(), and no size of its inputs.
    solver = fill(__file__, "solver.py", block_size=repr(cases[0].get("block_size", BLOCK_SIZE)))
    operator = replace(operator, code=replace(operator.code, solver=solver))
    cases = [{key: value for key, value in case.items() if key != "block_size"} for case in cases]
    for_any_case = operator.code_for(dtype, {})
    grid = find_grid(cases, lambda case, device: prober.probe(for_any_case, case, device), adaptation.max_bytes)

    summary = f"{operator.name} in {dtype}"
    if grid.constant:
        summary += f", at {label(grid.constant)}"
    problem = operator.optional_text(f"tilebench/problems/{operator.name}_current.md")
    manifest = {
        "level": 1,
        "summary": summary,
        "statement": f"{problem}\n{_describe_call(grid.signature)}".strip(),
        "operator": operator_name(operator.name),
        "sizes": grid.presets,
        "symbols": grid.symbols,
        "form": {"signature": "def run"},
    }
    tolerance = _own_tolerance(operator, grid.signature)
    if tolerance is not None:
        manifest["tolerance"] = {"relative": tolerance, "reason": "the rtol of its config.yaml"}

    code = operator.code_for(dtype, grid.constant)
    files = {"start.py": code.solution, "rules.md": fill(__file__, "rules.md")}
    in_triton = operator.optional_text(f"{folder}/impl_triton.py")
    if in_triton:
        files["solution_triton.py"] = in_triton
    return draft(task, adaptation.kernel_of(task), code, grid.signature, manifest, files, grid.notes)


def _describe_call(signature: TaskSignature) -> str:
    inputs = []
    for index, value in enumerate(signature.probed.inputs):
        arg = signature.args.get(f"input_{index}")
        if arg is None:
            inputs.append(str(value.literal))
        elif "value" in arg:
            inputs.append(arg["value"])
        else:
            inputs.append(f"{value.dtype}[{', '.join(arg['shape'])}]")
    return f"Here it is called as run({', '.join(inputs)}), and returns its result."


def _own_tolerance(operator: Operator, signature: TaskSignature) -> float | None:
    """Return the operator's `rtol` if it is looser than the judge's.

    Its `atol` is left out, since the judge's absolute tolerance follows the size of the outputs.
    """
    verify = operator.config.get("verify") or {}
    try:
        relative = float(verify.get("rtol") or 0)
    except (AttributeError, TypeError, ValueError):
        document = read_yaml(operator.root / OPERATORS / operator.name / "config.yaml")
        raise UnfitTaskError(f"{document.where('verify')}: its rtol must be a number.") from None
    usual = max(RELATIVE.get(output.dtype, 0) for output in signature.probed.outputs)
    return None if relative <= usual else relative
