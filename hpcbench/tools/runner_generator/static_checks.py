"""Checking a runner's syntax tree against those of GEAK's rules that can be seen there."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from hpcbench.judge.backends.runner.geak import Mode
from hpcbench.suites.geak.task import ITERATIONS_VARIABLE
from hpcbench.tools.runner_generator.request import LOOSEST_TOLERANCE

TENSOR_MAKER = re.compile(r"torch\.(rand|randn|randint|randperm|empty|zeros|ones|full|arange)(_like)?")
TOLERANCE = re.compile(r"(.*_)?([ar]?tol|tolerance)", re.IGNORECASE)
USER_PATH = re.compile(r"/(home|root|Users|workspace|work|mnt|scratch|data|apps?|shared\w*|repos?)/\S+")

Problem = tuple[int, str]  # its line, or 0 for the whole file, and its text


class CheckOutcome(StrEnum):
    PASSED = auto()
    WARNING = auto()
    FAILED = auto()
    UNCHECKED = auto()


@dataclass(frozen=True)
class CheckResult:
    check: str
    outcome: CheckOutcome
    detail: str = ""


def check_tree(tree: ast.Module, where: str) -> list[CheckResult]:
    """Return a result for each rule. As in GEAK, only a missing mode and a tensor made in a profile are fatal."""
    rules = {
        "flags": (CheckOutcome.FAILED, _missing_modes),
        "profile inputs": (CheckOutcome.FAILED, _gpu_tensors_in_profile),
        "iterations": (CheckOutcome.WARNING, _ignored_iterations),
        "paths": (CheckOutcome.WARNING, _fixed_paths),
        "tolerances": (CheckOutcome.WARNING, _loose_tolerances),
    }
    results = []
    for check, (outcome, find_problems) in rules.items():
        problems = sorted(set(find_problems(tree)))
        lines = [f"{where}:{line}: {text}" if line else f"{where}: {text}" for line, text in problems]
        results.append(CheckResult(check, outcome if problems else CheckOutcome.PASSED, "\n".join(lines)))
    return results


def _strings(tree: ast.Module) -> list[tuple[int, str]]:
    """Return each string that is no docstring, with its line."""
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in docstrings)
    return [(node.lineno, node.value) for node in constants if isinstance(node.value, str)]


def _missing_modes(tree: ast.Module) -> Iterator[Problem]:
    strings = {text for _, text in _strings(tree)}
    for mode in Mode:
        if mode.flag not in strings:
            yield 0, f"it does not take {mode.flag}. Add that mode."


def _ignored_iterations(tree: ast.Module) -> Iterator[Problem]:
    strings = {text for _, text in _strings(tree)}
    if "--iterations" not in strings:
        yield 0, f"it does not take --iterations, so it is given {ITERATIONS_VARIABLE} instead."
    if ITERATIONS_VARIABLE not in strings:
        yield 0, f"it does not read {ITERATIONS_VARIABLE}."


def _fixed_paths(tree: ast.Module) -> Iterator[Problem]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("sys.path.insert", "sys.path.append"):
            yield node.lineno, "it changes sys.path. Set PYTHONPATH in the wrapper script."
    for line, text in _strings(tree):
        if USER_PATH.fullmatch(text):
            yield line, f"{text[:80]} is fixed, so a copy of the task would still use it. Start from GEAK_WORK_DIR."


def _loose_tolerances(tree: ast.Module) -> Iterator[Problem]:
    for name, value in _named_values(tree):
        if not TOLERANCE.fullmatch(name):
            continue
        # A whole number under any other name is more likely a count of an integer's steps.
        kinds = (int, float) if name.lower().endswith(("atol", "rtol")) else (float,)
        branches = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
        for node in branches:
            if isinstance(node, ast.Constant) and isinstance(node.value, kinds) and node.value > LOOSEST_TOLERANCE:
                yield node.lineno, f"{name} is {node.value}. Use {LOOSEST_TOLERANCE} or less."


def _named_values(tree: ast.Module) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield the name and the value of each keyword argument, assignment and default."""
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg=str() as name, value=value):
                yield name, value
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                yield from zip(map(ast.unparse, targets), values, strict=False)
            case ast.Assign(targets=[target, *_], value=assigned) | ast.AnnAssign(target=target, value=assigned):
                yield ast.unparse(target), assigned
            case ast.arguments(args=args, defaults=defaults):
                yield from zip((each.arg for each in reversed(args)), reversed(defaults), strict=False)


def _gpu_tensors_in_profile(tree: ast.Module) -> Iterator[Problem]:
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    profiling = [function for function in functions if "profile" in function.name.lower()]
    calls = (node for function in profiling for node in ast.walk(function) if isinstance(node, ast.Call))
    for call in calls:
        name = ast.unparse(call.func)
        device = next((keyword.value for keyword in call.keywords if keyword.arg == "device"), None)
        if TENSOR_MAKER.fullmatch(name) and device and not _is_cpu(device, tree):
            yield call.lineno, f"{name} makes a tensor on the GPU, which a profile would record. Make it on the CPU."


def _is_cpu(device: ast.expr, tree: ast.Module) -> bool:
    """Say whether a `device=` is the CPU. A variable is, if it is only ever given that."""
    written = ast.unparse(device)
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
    values = [ast.unparse(node.value) for node in assignments if ast.unparse(node.targets[0]) == written]
    return all(value in ("'cpu'", "torch.device('cpu')", "None") for value in values or [written])
