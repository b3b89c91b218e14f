"""Reading from its sources how to run a ./bench: its arguments, and how it prints its time and its results."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.tools.runner_generator.request import RunnerRequest

ITERATIONS = "{iterations}"
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?|nan|inf)"
CONVERSION = re.compile(r"%[-+ #0-9.]*[lzh]*[feEgGdiu]")  # of a number, in printf
UNIT = r"[ \t]*(ms|us|ns|s)\b"
RESULT_WORD = re.compile(r"\b(?:check_?sum|sum|result|out(?:put)?|norm|digest|hash)\b[^%]*%", re.IGNORECASE)
# From a result's word to its number, past any index such as [%d].
LABELLED_NUMBER = re.compile(rf"(?:[^%]*\[%\w+\])*[^%]*{CONVERSION.pattern}")
PRINTF = re.compile(r'\bprintf\s*\(\s*"((?:\\.|[^"\\])*)"')
COUT = re.compile(r'\bcout\s*<<((?:"(?:\\.|[^"\\])*"|[^;"])*);')
# As in `n = atoi(argv[1])`: a variable and an index.
READS_ARGUMENT = re.compile(r"(\w+)\s*=[^;,=]*?\b(?:ato[il]+|sto[iul]+|strto[ul]+)\s*\(\s*argv\[(\d{1,2})\]")
ITERATIONS_NAME = re.compile(r"(n|num)?_?(iter(ation)?s?|rep(eat|etition)?s?)", re.IGNORECASE)
PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class BenchProgram:
    words: tuple[str, ...]  # its arguments, with {symbol} for a size
    time: str  # a pattern whose groups are a number and its unit
    result: str  # a pattern

    @property
    def symbols(self) -> list[str]:
        names = dict.fromkeys(PLACEHOLDER.findall(" ".join(self.words)))
        return [name for name in names if name != "iterations"]

    def words_at(self, sizes: Mapping[str, int]) -> tuple[str, ...]:
        """Return its arguments at these sizes. {iterations} stays, for the runner to fill in."""
        return tuple(PLACEHOLDER.sub(lambda found: str(sizes.get(found[1], found[0])), word) for word in self.words)


def read_bench(request: RunnerRequest, code: str) -> BenchProgram:
    """Read the program from `code`, which is all of its sources. The user's flags come first."""
    if "Synchronize" not in code:
        raise UserError(
            "./bench never waits for the GPU, so its clock would miss the kernel. Call hipDeviceSynchronize or"
            " cudaDeviceSynchronize before it reads a clock or a result."
        )
    formats = PRINTF.findall(code) + [_as_printf_format(chain) for chain in COUT.findall(code)]
    lines = [line for text in formats for line in text.split(r"\n")]
    return BenchProgram(_words(request, code), _time_pattern(request, lines), _result_pattern(request, lines))


def _as_printf_format(chain: str) -> str:
    """Translate what follows `cout <<`. Whatever is no string is taken for a number."""
    text = ""
    for part in map(str.strip, chain.split("<<")):
        if re.search(r"std::(set|fixed|scientific)", part):
            continue
        if part.startswith('"'):
            text += part.strip('"')
        elif "endl" in part:
            text += r"\n"
        else:
            text += "%g"
    return text


def _words(request: RunnerRequest, code: str) -> tuple[str, ...]:
    if request.bench_args is not None:
        try:
            return tuple(shlex.split(request.bench_args))
        except ValueError as error:
            raise UserError(f"--bench-args: {error}. Close it.") from None
    names = {int(index): name for name, index in READS_ARGUMENT.findall(code)}
    used_indices = set(re.findall(r"\bargv\b(?:\[(\w+)\])?", code)) - {"0", ""}
    understood_indices = {str(index) for index in range(1, len(names) + 1)}
    if used_indices != understood_indices or (not names and "getopt" in code):
        raise UserError(f"cannot tell what ./bench takes. Pass it, as in --bench-args '--size {{n}} {ITERATIONS}'.")
    return tuple(ITERATIONS if ITERATIONS_NAME.fullmatch(name) else f"{{{name}}}" for _, name in sorted(names.items()))


def _pattern_of(printf_format: str) -> str:
    """Return a regular expression for what this format prints."""
    literals = CONVERSION.split(printf_format.replace(r"\t", "\t"))
    return rf"[ \t]*{NUMBER}".join(map(re.escape, literals))


def _time_pattern(request: RunnerRequest, lines: list[str]) -> str:
    if request.time_label is not None:
        return rf"{re.escape(request.time_label)}[ \t]*({NUMBER}){UNIT}"
    labels = set()
    for line in lines:
        for time in re.finditer(rf"{CONVERSION.pattern}(?={UNIT})", line):
            labels.add(line[: time.start()].rpartition("%s")[2])  # what a %s prints is not known
    if len(labels) != 1:
        raise UserError(
            f"./bench seems to print {len(labels)} times with a unit (s, ms, us or ns). Pass the text right before"
            " the kernel's time as --time-label."
        )
    return rf"{_pattern_of(labels.pop())}[ \t]*({NUMBER}){UNIT}"


def _result_pattern(request: RunnerRequest, lines: list[str]) -> str:
    if request.result:
        _check_result_flag(request.result)
        return request.result
    patterns = set()
    for line in lines:
        for word in RESULT_WORD.finditer(line):
            result = LABELLED_NUMBER.match(line, word.start())
            if result and not re.match(UNIT, line[result.end() :]):  # with a unit it is a time
                patterns.add(_pattern_of(result[0]))
    if not patterns:
        raise UserError(
            "./bench prints no checksum or result that could be compared with the original's. Make it print one, or"
            " pass --result REGEX for text that must agree, such as its own PASS."
        )
    return "|".join(sorted(patterns))


def _check_result_flag(pattern: str) -> None:
    try:
        matches_nothing = re.search(pattern, "")
    except re.error as error:
        raise UserError(f"--result is not a regular expression ({error}). Correct it.") from None
    if matches_nothing:
        raise UserError("--result matches empty text, so it would check nothing. Make it match what ./bench prints.")
