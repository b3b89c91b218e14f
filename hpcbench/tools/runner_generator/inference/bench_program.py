"""How to talk to a ./bench, read from its sources: its arguments, its time and its results."""

import re
import shlex
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.tools.runner_generator.request import RunnerRequest

ITERATIONS = "{iterations}"
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?|nan|inf)"
CONVERSION = re.compile(r"%[-+ #0-9.]*[lzh]*[feEgGdiu]")
UNIT = r"[ \t]*(ms|us|ns|s)\b"
RESULT_WORD = re.compile(r"\b(?:check_?sum|sum|result|out(?:put)?|norm|digest|hash)\b[^%]*%", re.IGNORECASE)


@dataclass(frozen=True)
class BenchProgram:
    words: tuple[str, ...]  # with {symbol} for a size
    time: str  # a pattern whose groups are a number and its unit
    result: str  # a pattern

    @property
    def symbols(self) -> list[str]:
        return [name for name in dict.fromkeys(re.findall(r"\{(\w+)\}", " ".join(self.words))) if name != "iterations"]


def read_bench(request: RunnerRequest, code: str) -> BenchProgram:
    """`code` is all of the program's sources."""
    if "Synchronize" not in code:
        raise UserError(
            "./bench never waits for the GPU, so its clock would miss the kernel. Call hipDeviceSynchronize or"
            " cudaDeviceSynchronize before it reads a clock or a result."
        )
    lines = [line for text in _printed(code) for line in text.split(r"\n")]
    return BenchProgram(_words(request, code), _time(request, lines), _result(request, lines))


def _printed(code: str) -> list[str]:
    """As printf's formats, streams too."""
    formats = re.findall(r'\bprintf\s*\(\s*"((?:\\.|[^"\\])*)"', code)
    for chain in re.findall(r'\bcout\s*<<((?:"(?:\\.|[^"\\])*"|[^;"])*);', code):
        parts = (part.strip() for part in chain.split("<<") if not re.search(r"std::(set|fixed|scientific)", part))
        formats.append("".join(p.strip('"') if p[:1] == '"' else r"\n" if "endl" in p else "%g" for p in parts))
    return formats


def _words(request: RunnerRequest, code: str) -> tuple[str, ...]:
    if request.bench_args is not None:
        try:
            return tuple(shlex.split(request.bench_args))
        except ValueError as error:
            raise UserError(f"--bench-args: {error}. Close it.") from None
    read = r"(\w+)\s*=[^;,=]*?\b(?:ato[il]+|sto[iul]+|strto[ul]+)\s*\(\s*argv\[(\d{1,2})\]"
    names = {int(index): name for name, index in re.findall(read, code)}
    indices = set(re.findall(r"\bargv\b(?:\[(\w+)\])?", code)) - {"0", ""}
    if indices != {str(index + 1) for index in range(len(names))} or (not names and "getopt" in code):
        raise UserError(f"cannot tell what ./bench takes. Pass it, as in --bench-args '--size {{n}} {ITERATIONS}'.")
    counts = re.compile(r"(n|num)?_?(iter(ation)?s?|rep(eat|etition)?s?)", re.IGNORECASE)
    return tuple(ITERATIONS if counts.fullmatch(name) else f"{{{name}}}" for _, name in sorted(names.items()))


def _pattern(printed: str) -> str:
    return rf"[ \t]*{NUMBER}".join(map(re.escape, CONVERSION.split(printed.replace(r"\t", "\t"))))


def _time(request: RunnerRequest, lines: list[str]) -> str:
    timed = re.compile(rf"{CONVERSION.pattern}(?={UNIT})")
    labels = {line[: found.start()].rpartition("%s")[2] for line in lines for found in timed.finditer(line)}
    if request.time_label is None and len(labels) != 1:
        raise UserError(
            f"./bench seems to print {len(labels)} times with a unit (s, ms, us or ns). Pass the text right before"
            " the kernel's time as --time-label."
        )
    label = _pattern(labels.pop()) if request.time_label is None else re.escape(request.time_label)
    return rf"{label}[ \t]*({NUMBER}){UNIT}"


def _result(request: RunnerRequest, lines: list[str]) -> str:
    if request.result:
        try:
            if not re.search(request.result, ""):
                return request.result
        except re.error as error:
            raise UserError(f"--result is not a regular expression ({error}). Correct it.") from None
        raise UserError("--result matches empty text, so it would check nothing. Make it match what ./bench prints.")
    starts = (line[found.start() :] for line in lines for found in RESULT_WORD.finditer(line))
    labelled = (
        found for start in starts if (found := re.match(rf"(?:[^%]*\[%\w+\])*[^%]*{CONVERSION.pattern}", start))
    )
    patterns = {_pattern(found[0]) for found in labelled if not re.match(UNIT, found.string[found.end() :])}
    if not patterns:
        raise UserError(
            "./bench prints no checksum or result that could be compared with the original's. Make it print one, or"
            " pass --result REGEX for text that must agree, such as its own PASS."
        )
    return "|".join(sorted(patterns))
