"""Wrong answers that are made from a task's initial source, to see whether its runner notices."""

import re
from enum import StrEnum

from hpcbench.core.templates import fill

CHANGED = "hpcbench changed an output"  # the wrapper prints it
MOST_STORES = 3  # that are tried one by one
# A guess is enough for both: a mutant that does not build, or that changes nothing, is passed over.
POINTER = re.compile(r"\*\s*(?:const\s+)?(?:(?:__)?restrict(?:__)?\s+)?(\w+)\s*[,)]")
STORE = re.compile(r"\b(?P<array>\w+)\s*\[(?:[^][;]|\[[^][;]*\])*\]\s*[-+*]?=(?!=)(?P<value>[^;{}]+);")


class Mutation(StrEnum):
    PERTURBED = "perturbed"
    ZEROS = "zeros"
    EMPTY = "empty"


def python_mutant(source: str, mutation: Mutation) -> str:
    """Return the source with its functions wrapped, so that they change the arrays that they return or write to."""
    return f"{source}\n\n{fill(__file__, 'wrapper.py', mutation=mutation, changed=CHANGED)}"


def native_mutants(source: str, mutation: Mutation) -> list[str]:
    """Return sources whose stores through pointer parameters are changed.

    The first has all of them changed. That may not build, so each of the last few is also perturbed alone.
    """
    pointers = set(POINTER.findall(source))
    stores = [store for store in STORE.finditer(source) if store["array"] in pointers]
    if not stores:
        return []
    mutants = [_with_stores_changed(source, stores, mutation)]
    if mutation is Mutation.PERTURBED:
        mutants += [_with_stores_changed(source, [store], mutation) for store in reversed(stores[-MOST_STORES:])]
    return list(dict.fromkeys(mutants))


def _with_stores_changed(source: str, stores: list[re.Match[str]], mutation: Mutation) -> str:
    for store in reversed(stores):  # so that a change moves no position that is still needed
        target = source[store.start() : store.start("value")]
        statements = {
            Mutation.PERTURBED: f"{target} ({store['value']}) * 2 + 1;",
            Mutation.ZEROS: f"{target} 0;",
            Mutation.EMPTY: ";",
        }
        source = source[: store.start()] + statements[mutation] + source[store.end() :]
    return source
