"""contents.json: what an analysis folder must know of its runs, so that it can be used without them."""

import json
from collections.abc import Iterator
from typing import Any, Self

from hpcbench.analysis.redaction import Redactor
from hpcbench.core.format import Versioned
from hpcbench.core.record import Record
from hpcbench.core.setup import Setup
from hpcbench.store.plan import CostCard, Pair, Plan


class RunFacts(Record):
    pairs: tuple[Pair, ...]
    cost_cards: dict[str, CostCard]
    kernels: dict[str, str]  # SHA-256, by kernel
    conditions: dict[str, dict[str, str]]  # by setup: each one that is set, as text
    imports: tuple[str, ...] = ()  # the setups that are imports

    @classmethod
    def of(cls, plan: Plan) -> Self:
        keys = Redactor.of([plan])
        return cls(
            pairs=plan.pairs,
            cost_cards=plan.cost_cards,
            kernels={kernel.kernel: kernel.sha256 for kernel in plan.kernels},
            conditions={setup.setup: _conditions(setup, keys) for setup in plan.setups},
            imports=tuple(setup.setup for setup in plan.setups if setup.imported is not None),
        )


class Contents(Versioned):
    name: str  # of the run or the study
    study: str
    title: str
    version: str  # of everything that the tables were made from
    runs: dict[str, RunFacts]
    damage: tuple[str, ...]


def _conditions(setup: Setup, keys: Redactor) -> dict[str, str]:
    frozen = {f"frozen {name}": sha256[:12] for name, sha256 in setup.inputs.items()}
    return {key: keys.redact(text) for key, text in _flattened(setup.conditions.model_dump(mode="json"))} | frozen


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value not in (None, "", []):
            yield prefix + key, value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
