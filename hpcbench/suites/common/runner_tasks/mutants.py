"""Wrong answers that are made from a task's initial source, to see whether its runner notices."""

import re
from enum import StrEnum

from hpcbench.core.templates import fill

CHANGED = "hpcbench changed an output"  # the wrapper prints it
MOST_STORES = 3  # that are tried one by one
POINTER = re.compile(r"\*\s*(?:const\s+)?(?:(?:__)?restrict(?:__)?\s+)?(\w+)\s*[,)]")
STORE = re.compile(r"\b(\w+)\s*\[(?:[^][;]|\[[^][;]*\])*\]\s*[-+*]?=(?!=)([^;{}]+);")


class Mutation(StrEnum):
    PERTURBED = "perturbed"
    ZEROS = "zeros"
    EMPTY = "empty"


def python_mutant(source: str, mutation: Mutation) -> str:
    """Its functions are wrapped, and change the arrays that they return or write to."""
    return f"{source}\n\n{fill(__file__, 'wrapper.py', mutation=mutation, changed=CHANGED)}"


def native_mutants(source: str, mutation: Mutation) -> list[str]:
    """Stores through pointer parameters change: all of them, then the last few alone, since some may not build."""
    pointers = set(POINTER.findall(source))
    stores = [store for store in STORE.finditer(source) if store[1] in pointers]
    alone = [[store] for store in reversed(stores[-MOST_STORES:])] if mutation is Mutation.PERTURBED else []
    return list(dict.fromkeys(_changed(source, each, mutation) for each in (stores, *alone) if each))


def _changed(source: str, stores: list[re.Match[str]], mutation: Mutation) -> str:
    for store in reversed(stores):
        target = source[store.start() : store.start(2)]
        forms = {Mutation.PERTURBED: f"{target} ({store[2]}) * 2 + 1;", Mutation.ZEROS: f"{target} 0;"}
        source = source[: store.start()] + forms.get(mutation, ";") + source[store.end() :]
    return source
