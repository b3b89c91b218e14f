"""GEAK's rules for a runner that can be seen in its syntax tree."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from hpcbench.judge.backends.runner.geak import Mode
from hpcbench.suites.geak.task import ITERATIONS_VARIABLE
from hpcbench.tools.runner_generator.request import LOOSEST_TOLERANCE

MAKER = re.compile(r"torch\.(rand|randn|randint|randperm|empty|zeros|ones|full|arange)(_like)?")
TOLERANCE = re.compile(r"(.*_)?([ar]?tol|tolerance)", re.IGNORECASE)
USER_PATH = re.compile(r"/(home|root|Users|workspace|work|mnt|scratch|data|apps?|shared\w*|repos?)/\S+")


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
    """As in GEAK, only a missing mode and a profile's tensor are fatal."""
    rules = {
        "flags": (CheckOutcome.FAILED, _flags),
        "profile inputs": (CheckOutcome.FAILED, _profile_inputs),
        "iterations": (CheckOutcome.WARNING, _iterations),
        "paths": (CheckOutcome.WARNING, _paths),
        "tolerances": (CheckOutcome.WARNING, _tolerances),
    }
    findings = []
    for check, (outcome, rule) in rules.items():
        problems = [f"{where}{f':{line}' if line else ''}: {text}" for line, text in sorted(set(rule(tree)))]
        findings.append(CheckResult(check, outcome if problems else CheckOutcome.PASSED, "\n".join(problems)))
    return findings


def _strings(tree: ast.Module) -> list[tuple[int, str]]:
    """Without docstrings."""
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in prose)
    return [(node.lineno, node.value) for node in constants if isinstance(node.value, str)]


def _flags(tree: ast.Module) -> Iterator[tuple[int, str]]:
    strings = {text for _, text in _strings(tree)}
    yield from ((0, f"it does not take {mode.flag}. Add that mode.") for mode in Mode if mode.flag not in strings)


def _iterations(tree: ast.Module) -> Iterator[tuple[int, str]]:
    strings = {text for _, text in _strings(tree)}
    if "--iterations" not in strings:
        yield 0, f"it does not take --iterations, so it is given {ITERATIONS_VARIABLE} instead."
    if ITERATIONS_VARIABLE not in strings:
        yield 0, f"it does not read {ITERATIONS_VARIABLE}."


def _paths(tree: ast.Module) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("sys.path.insert", "sys.path.append"):
            yield node.lineno, "it changes sys.path. Set PYTHONPATH in the wrapper script."
    for line, text in _strings(tree):
        if USER_PATH.fullmatch(text):
            yield line, f"{text[:80]} is fixed, so a copy of the task would still use it. Start from GEAK_WORK_DIR."


def _tolerances(tree: ast.Module) -> Iterator[tuple[int, str]]:
    pairs: list[tuple[ast.AST | str, ast.expr | None]] = []
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg=str() as name, value=value):
                pairs.append((name, value))
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                pairs += zip(targets, values, strict=False)
            case ast.Assign(targets=[target, *_], value=assigned) | ast.AnnAssign(target=target, value=assigned):
                pairs.append((target, assigned))
            case ast.arguments(args=args, defaults=defaults):
                pairs += zip((each.arg for each in reversed(args)), reversed(defaults), strict=False)
    for key, given in pairs:
        name = key if isinstance(key, str) else ast.unparse(key)
        for each in (given.body, given.orelse) if isinstance(given, ast.IfExp) else (given,):
            match each:
                case ast.Constant(value=int() | float() as number) if (
                    number > LOOSEST_TOLERANCE and TOLERANCE.fullmatch(name)
                ):
                    if isinstance(number, float) or name.lower()[-4:] in ("atol", "rtol"):  # else steps of an integer
                        yield each.lineno, f"{name} is {number}. Use {LOOSEST_TOLERANCE} or less."


def _profile_inputs(tree: ast.Module) -> Iterator[tuple[int, str]]:
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and "profile" in function.name.lower():
            for node in ast.walk(function):
                if isinstance(node, ast.Call) and MAKER.fullmatch(name := ast.unparse(node.func)):
                    devices = [each.value for each in node.keywords if each.arg == "device"]
                    if devices and not _is_cpu(devices[0], tree):
                        yield (
                            node.lineno,
                            f"{name} makes a tensor on the GPU, which a profile would record. Make it on the CPU.",
                        )


def _is_cpu(device: ast.expr, tree: ast.Module) -> bool:
    """A variable is the CPU if it is only ever given that."""
    texts = [ast.unparse(device)]
    assigned = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
    texts = [ast.unparse(node.value) for node in assigned if ast.unparse(node.targets[0]) == texts[0]] or texts
    return all(text in ("'cpu'", "torch.device('cpu')", "None") for text in texts)
