"""Finding the source file in a model's reply."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from hpcbench.core.wire import Description
from hpcbench.optimizers.harnesses.parsing.definitions.c import split_c
from hpcbench.optimizers.harnesses.parsing.definitions.common import Definition, Splitter
from hpcbench.optimizers.harnesses.parsing.definitions.fortran import split_fortran
from hpcbench.optimizers.harnesses.parsing.definitions.python import split_python
from hpcbench.optimizers.harnesses.parsing.reply_text import Block, split_fences, without_reasoning

SPLITTERS: dict[str, Splitter] = {
    **dict.fromkeys((".c", ".cc", ".cpp", ".cu", ".hip", ".h", ".hpp", ".cuh"), split_c),
    ".py": split_python,
    ".f90": split_fortran,
}
NOT_SOURCE = {"sh", "bash", "zsh", "shell", "console", "diff", "make", "makefile", "cmake", "json", "output"}
TAGS: dict[Splitter, set[str]] = {
    split_c: {"c", "cpp", "c++", "cuda", "cu", "hip"},
    split_python: {"python", "py", "python3", "triton"},
    split_fortran: {"fortran", "f90"},
}
CODE_START = re.compile(
    r"^(#[ \t]*+(include|define|pragma)|import |from \w++[ .]|@|(def|class|static|extern|void|module|subroutine) )",
    re.MULTILINE,
)
CODE_LINE = re.compile(r"[ \t}#@]|(end|import|from|contains)\b|[\w.]++ *+=", re.IGNORECASE)

Code = list[Definition]  # one block


def source_in(reply: str, kernel: Description, *, cut_off: bool = False) -> str | None:
    """Return the kernel's file as the reply gives it, in whichever form the kernel's suite asks for."""
    suffix = PurePath(kernel.filename).suffix.lower()
    names = entry_points(kernel)
    if suffix in SPLITTERS and names:
        return extract_code(reply, *names, cut_off=cut_off, suffix=suffix)
    # No reader here knows this file's definitions, so the longest block that mentions the names must do.
    blocks = sorted((block.code for block in _blocks(reply, cut_off)), key=len, reverse=True)
    named = [block for block in blocks if block.strip() and all(name in block for name in names)]
    longest = named[0].strip("\n") + "\n" if named else None
    return extract_code(reply, *names, cut_off=cut_off) or longest


def entry_points(kernel: Description) -> list[str]:
    """Return what an answer defines. A task with a runner has no signature: it keeps the functions of its file."""
    if kernel.function or kernel.signature:
        return [kernel.function or kernel.kernel]
    split = SPLITTERS.get(PurePath(kernel.filename).suffix.lower(), split_c)
    return sorted(_functions(split(kernel.start)))


def extract_code(reply: str, *names: str, cut_off: bool = False, suffix: str | None = None) -> str | None:
    """Return the last block that defines the most of `names`, with whatever it needs from the other blocks.

    The file's `suffix` says which language to look for. Without it, any will do.
    """
    found = _blocks(reply, cut_off)
    splitters = [SPLITTERS[suffix]] if suffix else list(dict.fromkeys(SPLITTERS.values()))
    for split in splitters:
        wanted = {name.lower() if split is split_fortran else name for name in names}
        blocks = _in_language(found, split, wanted)
        answers = [index for index, block in enumerate(blocks) if wanted & _names(block)]
        if answers:
            chosen = max(reversed(answers), key=lambda index: _merit(blocks[index], wanted))
            return _completed(blocks, chosen, wanted).strip("\n") + "\n"
    return None


def _blocks(reply: str, cut_off: bool) -> list[Block]:
    """Return the blocks that may be source. Code without a closing fence counts only if the reply was not cut off."""
    fenced, outside = split_fences(without_reasoning(reply))
    blocks = [block for block in fenced if block.tag not in NOT_SOURCE]
    if blocks or cut_off:
        return [block for block in blocks if block.closed or not cut_off]
    start = CODE_START.search(outside)
    lines = outside[start.start() :].split("\n") if start else []
    while lines and not _is_code(lines[-1].rstrip()):
        lines.pop()
    return [Block("", "\n".join(lines), closed=False)]


def _in_language(blocks: Sequence[Block], split: Splitter, wanted: set[str]) -> list[Code]:
    """Leave out the blocks that are tagged as another language, unless one defines the answer: tags can be wrong."""
    other_tags = {tag for other, tags in TAGS.items() if other is not split for tag in tags}
    tagged = ((block.tag, split(block.code)) for block in blocks)
    return [code for tag, code in tagged if tag not in other_tags or wanted & _functions(code)]


def _is_code(line: str) -> bool:
    return bool(CODE_LINE.match(line)) or line.endswith((";", "}", ")"))


def _names(block: Code) -> set[str]:
    return {name for definition in block for name in definition.names}


def _functions(block: Code) -> set[str]:
    return {name for definition in block for name in definition.functions}


def _merit(block: Code, wanted: set[str]) -> tuple[int, int]:
    """Rank a block as the answer.

    A function that is written out beats a sketch of it, and a sketch beats a variable or an import of its name.
    """
    whole = [definition for definition in block if not definition.is_sketch]
    return len(wanted & _functions(whole)), len(wanted & _functions(block))


def _completed(blocks: Sequence[Code], chosen: int, wanted: set[str]) -> str:
    """Put each definition that the chosen block lacks before its first use. A block that lacks none stays as it is."""
    answer = blocks[chosen]
    offers = _offers(blocks, chosen, wanted)
    taken: set[Definition] = set()
    body: list[str] = []
    for definition in answer:
        for helper in _helpers(definition.needs, offers, taken):
            body.append(f"\n\n{helper.text.strip()}\n\n")
        body.append(definition.text)
    body += (f"\n\n{helper.text.strip()}\n" for helper in _helpers(wanted, offers, taken))
    return "".join([*_includes(blocks, chosen, taken), *body])


def _offers(blocks: Sequence[Code], chosen: int, wanted: set[str]) -> dict[str, Code]:
    """Return, for each name that the chosen block lacks, its definitions in the last block that has any."""
    own = _names(blocks[chosen])
    own_functions = _functions(blocks[chosen])
    offers: dict[str, Code] = {}
    for block in blocks:
        if _is_usage(block, wanted):
            continue
        found: dict[str, Code] = {}
        for definition in block:
            if not definition.is_sketch and not definition.functions & own_functions:
                for name in definition.names - own:
                    found.setdefault(name, []).append(definition)
        offers |= found
    return offers


def _is_usage(block: Code, wanted: set[str]) -> bool:
    """Whether a block only shows how to call the answer, as a test or a main program does."""
    calls_it = any(definition.needs & wanted for definition in block)
    return calls_it and not wanted & _functions(block)


def _helpers(needs: set[str], offers: dict[str, Code], taken: set[Definition]) -> Iterator[Definition]:
    """Yield the definitions for `needs` that are not yet taken, each after those that it needs in turn."""
    # This is a depth-first search with a stack of its own, since a reply may chain more helpers than Python's holds.
    # An item is a name to look up, or a definition and whether its needs have been yielded.
    pending: list[str | tuple[Definition, bool]] = [*sorted(needs, reverse=True)]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            pending += ((definition, False) for definition in reversed(offers.pop(item, [])))
            continue
        definition, has_its_needs = item
        if has_its_needs:
            yield definition
        elif definition not in taken:
            taken.add(definition)
            pending += [(definition, True), *sorted(definition.needs, reverse=True)]


def _includes(blocks: Sequence[Code], chosen: int, taken: set[Definition]) -> list[str]:
    """Return the includes of the blocks that lent a definition, and of the earlier ones that have no function.

    A chosen block with no include of its own carries on from all the earlier ones.
    """
    own = {definition.text.strip() for definition in blocks[chosen] if definition.is_include}
    found: list[str] = []
    for index, block in enumerate(blocks):
        leads_up = index < chosen and not (own and _functions(block))
        if leads_up or taken.intersection(block):
            found += (each.text.strip() for each in block if each.is_include and each not in taken)
    return [f"{text}\n\n" for text in dict.fromkeys(found) if text not in own]
