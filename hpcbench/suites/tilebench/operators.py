"""TileBench's operators: each is a config.yaml and several implementations of run(), and gives a kernel a dtype."""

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
    code: TaskCode

    def with_case(self, dtype: str, case: Case) -> TaskCode:
        values = {"sources": repr(self.sources), "module": TENSORS, "operator": repr(self.name), "dtype": dtype}
        return replace(self.code, draw=fill(__file__, "draw.py", **values, case=repr(dict(case))))

    def text(self, file: str) -> str:
        """Of a file that it need not have."""
        path = inside(self.root, file)
        return read_text(path) if path.is_file() else ""


def adapt(adaptation: Adaptation) -> Iterator[Draft | Skipped]:
    """--tasks chooses operators."""
    path = adaptation.path
    root = next((each for each in (path, path.parent) if any(each.glob(f"{OPERATORS}/*/config.yaml"))), None)
    if root is None:
        raise UserError(f"{shown(path)} has no {OPERATORS}/*/config.yaml. Give your clone's folder.")
    folders = (each.name for each in (root / OPERATORS).iterdir() if each.is_dir() and each.name[0] not in "._")
    names = adaptation.choose(sorted(folders))
    with open_prober(adaptation) as prober:
        for name in names:
            try:
                operator = _read(root, name)
                by_dtype = _cases(prober, operator)
            except (UserError, ValueError) as reason:
                yield Skipped(task=name, reason=str(reason))
                continue
            for dtype, cases in by_dtype.items():
                yield or_skipped(f"{name}/{dtype}", _adapt, adaptation, prober, operator, dtype, cases)


def _read(root: Path, name: str) -> Operator:
    path, file = inside(root, f"{OPERATORS}/{name}/config.yaml"), f"{OPERATORS}/{name}/impl_torch.py"
    read_yaml(path)  # for its limits and its messages. The values are typed as TileBench reads them
    try:
        config = json.loads(json.dumps(yaml.safe_load(read_text(path)), default=str))
    except (yaml.YAMLError, TypeError):
        config = None
    if not isinstance(config, dict):
        raise UnfitTaskError(f"{shown(path)}:1: it must be a mapping of plain values, with a case_grid.")
    (text, tree), sources = read_python(root, file), {}
    packages, waiting = packages_of(file, imported(tree.body)), [TENSORS]
    while waiting:
        module = waiting.pop()
        sources[module], tree = read_python(root, its_file := _file_of(module))
        own = [(each, line) for each, line in imported(tree.body) if each.partition(".")[0] == "tilebench"]
        packages |= packages_of(its_file, (each for each in imported(tree.body) if each not in own))
        named = {each for whole, _ in own for each in (whole, whole.rpartition(".")[0])}
        waiting += sorted(each for each in named - {*sources, *waiting} if (root / _file_of(each)).is_file())
    return Operator(root, name, config, sources, TaskCode(file, text, "", "", tuple(sorted(packages))))


def _file_of(module: str) -> str:
    return f"{module.replace('.', '/')}.py"


def _cases(prober: TaskProber, operator: Operator) -> dict[str, list[Case]]:
    """A grid may hold Python expressions, so the suite expands it, in the sandbox."""
    code = replace(operator.with_case("float32", {}), solution="", file=f"{OPERATORS}/{operator.name}/config.yaml")
    cases, by_dtype = prober.call(code, "_hpcbench_cases", operator.config), {}  # type: ignore[var-annotated]
    if not (isinstance(cases, list) and 0 < len(cases) <= MOST_CASES and all(isinstance(e, dict) for e in cases)):
        raise UnfitTaskError(f"{code.file}: it must give from 1 to {MOST_CASES} cases, each a mapping.")
    for case in cases:
        by_dtype.setdefault(str(case.pop("dtype", "fp32")), []).append(case)
    return by_dtype


def _adapt(adaptation: Adaptation, prober: TaskProber, operator: Operator, name: str, cases: Sequence[Case]) -> Draft:
    task, dtype, folder = f"{operator.name}/{name}", our_dtype(name), f"{OPERATORS}/{operator.name}"
    if dtype not in get_args(Dtype):
        raise UnfitTaskError(f'{folder}/config.yaml: the judge has no dtype "{name[:40]}".')
    solver = fill(__file__, "solver.py", block_size=repr(cases[0].get("block_size", BLOCK_SIZE)))
    operator = replace(operator, code=replace(operator.code, solver=solver))
    cases = [{key: value for key, value in case.items() if key != "block_size"} for case in cases]
    bare = operator.with_case(dtype, {})
    grid = find_grid(cases, lambda case, device: prober.probe(bare, case, device), adaptation.max_bytes)
    code = operator.with_case(dtype, grid.constant)
    manifest = {
        "level": 1,
        "summary": f"{operator.name} in {dtype}" + f", at {label(grid.constant)}" * bool(grid.constant),
        "statement": f"{operator.text(f'tilebench/problems/{operator.name}_current.md')}\n{_passed(grid.call)}".strip(),
        "operator": operator_name(operator.name),
        "sizes": grid.presets,
        "symbols": grid.symbols,
        "form": {"signature": "def run"},
        **_tolerance(operator, grid.call),
    }
    files = {"start.py": code.solution, "rules.md": fill(__file__, "rules.md")}
    files |= {"solution_triton.py": text} if (text := operator.text(f"{folder}/impl_triton.py")) else {}
    return draft(task, adaptation.kernel_of(task), code, grid.call, manifest, files, grid.notes)


def _passed(call: TaskSignature) -> str:
    def shown_as(index: int, literal: str | None) -> str:
        arg = call.args.get(f"input_{index}", {"value": literal})
        return str(arg.get("value") or f"{call.probed.inputs[index].dtype}[{', '.join(arg['shape'])}]")

    inputs = ", ".join(shown_as(index, each.literal) for index, each in enumerate(call.probed.inputs))
    return f"Here it is called as run({inputs}), and returns its result."


def _tolerance(operator: Operator, call: TaskSignature) -> dict[str, Any]:
    """Its `atol` is left out: the judge's absolute tolerance follows the size of the outputs."""
    verify, file = operator.config.get("verify") or {}, f"{OPERATORS}/{operator.name}/config.yaml"
    try:
        relative = float(verify.get("rtol") or 0)
    except (AttributeError, TypeError, ValueError):
        raise UnfitTaskError(f"{read_yaml(operator.root / file).where('verify')}: its rtol must be a number.") from None
    if relative <= max(RELATIVE.get(each.dtype, 0) for each in call.probed.outputs):
        return {}
    return {"tolerance": {"relative": relative, "reason": "the rtol of its config.yaml"}}
