"""Reading one experiment, with its study, from setups.yaml and studies.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hpcbench.analysis.study import Study
from hpcbench.core.document import Document, Keys, read_yaml, validate
from hpcbench.core.errors import UserError, mistake_at, unknown
from hpcbench.core.pairing import Axis
from hpcbench.core.paths import Workspace
from hpcbench.core.record import Record
from hpcbench.core.setup import Identity
from hpcbench.core.terms import DEFAULT_HARNESS, DEFAULT_VARIANT, NO_PACKET, Device, Language
from hpcbench.core.units import Line, Many, Name, check_name, parse_count
from hpcbench.kernels.selectors import Catalog
from hpcbench.launch.config.layers import Layer, yaml_layer

MAX_REPEATS = 1000
MAX_RULES = 200  # each is tried on every setup
MAX_EXTENDS = 20


class PairRule(Record):
    """An entry of `pairs`: an axis with its control value, or two setups by name."""

    vary: Axis | None = None
    treatment: str | None = None
    control: str


class Matrix(Record):
    """The keys of an experiment that say which setups there are. All its other keys are settings."""

    study: Name
    extends: str | None = None
    models: Many[Name] = ()
    compilers: Many[Name] = ()
    imports: dict[Name, Annotated[Line, Field(min_length=1)]] = {}  # a folder or an index, by the import's name
    languages: Many[Language] = Field((Language.C,), min_length=1)
    gpu_languages: Many[Language] = ()  # they join `languages` on a system whose judges get GPUs
    packets: Many[Name] = Field((NO_PACKET,), min_length=1)
    harnesses: Many[Name] = Field((DEFAULT_HARNESS,), min_length=1)
    devices: Many[Device] = ()
    variants: dict[Name, Any] = Field({DEFAULT_VARIANT: None}, min_length=1)
    exclude: Many[dict[Axis, Annotated[Many[str], Field(min_length=1)]]] = Field((), max_length=MAX_RULES)
    repeats: Annotated[int, BeforeValidator(parse_count)] = Field(1, ge=1, le=MAX_REPEATS)
    pairs: Many[PairRule] = Field((), max_length=MAX_RULES)


@dataclass(frozen=True)
class Experiment:
    """An entry of setups.yaml, with all that it inherits through `extends`."""

    name: str
    matrix: Matrix
    layer: Layer  # its settings
    variants: dict[str, Layer]  # each variant's settings
    document: Document
    owners: dict[str, str | None]  # the experiment that gave each key of the matrix; None for the command line

    @property
    def overridden(self) -> bool:
        """Whether the command line replaced a key of the matrix."""
        return None in self.owners.values()

    def with_gpu_languages(self) -> "Experiment":
        """Return the experiment as it runs where judges get GPUs.

        LANGUAGES= on the command line names all the languages, so nothing is added to those.
        """
        if self.owners.get("languages", self.name) is None:
            return self
        languages = tuple(dict.fromkeys((*self.matrix.languages, *self.matrix.gpu_languages)))
        return replace(self, matrix=self.matrix.model_copy(update={"languages": languages}))

    def is_import(self, setup: Identity) -> bool:
        return setup.harness is None and setup.optimizer in self.matrix.imports

    def where(self, key: str, *inner: str | int) -> str:
        """Return the place that gave a key of the matrix, or a part of its value, for a message."""
        owner = self.owners.get(key, self.name)
        return self.document.where(owner, key, *inner) if owner else f"command line: {key}"


def read_experiment(document: Document, name: str, overrides: Mapping[str, Any]) -> Experiment:
    """Read and check one experiment. `overrides` replace keys of the matrix, as MODELS= does."""
    layer: Layer = []
    values: dict[str, Any] = {}
    owners: dict[str, str | None] = {}
    for ancestor in _lineage(document, name):
        entries = document.data[ancestor]
        layer += yaml_layer(document, (ancestor,), entries, tuple(Matrix.model_fields))
        for key in Matrix.model_fields.keys() & entries.keys():
            values[key] = entries[key]
            owners[key] = ancestor
    values |= overrides
    owners |= dict.fromkeys(overrides)

    def where(keys: Keys) -> str:
        owner = owners.get(str(keys[0]), name)
        return document.where(owner, *keys) if owner else f"command line: {keys[0]}"

    matrix = validate(Matrix, values, where)
    if not matrix.models and not matrix.compilers and not matrix.imports:
        raise UserError(f"{document.where(name)}: nothing to run. List `models`, `compilers` or `imports`.")
    variants_owner = owners.get("variants") or name
    variants = {
        variant: yaml_layer(document, (variants_owner, "variants", variant), entries)
        for variant, entries in matrix.variants.items()
    }
    return Experiment(name, matrix, layer, variants, document, owners)


def _lineage(document: Document, name: str) -> list[str]:
    """Return the experiment and those that it extends, the furthest first."""
    lineage: list[str] = []
    current = name
    where = document.name  # the place that named `current`
    while current is not None:
        if not isinstance(current, str):
            raise UserError(f"{where}: name one experiment, without brackets.")
        if current not in document.data:
            raise unknown("experiment", current, document.data, where)
        if len(lineage) > MAX_EXTENDS:
            raise UserError(f"{where}: a chain of over {MAX_EXTENDS} `extends`. Extend the first one directly.")
        if current in lineage:
            raise UserError(f"{where}: experiments extend each other in a circle: {', '.join(lineage)}.")
        if not isinstance(document.data[current], dict):
            raise UserError(f"{document.where(current)}: expected a mapping with `study` and `models` or `compilers`.")
        lineage.append(current)
        where = document.where(current, "extends")
        current = document.data[current].get("extends")
    with mistake_at(document.where(name)):
        check_name(name)
    return lineage[::-1]


def read_study(workspace: Workspace, experiment: Experiment) -> tuple[Study, str]:
    """Return the experiment's study, and the place that names its tag. A suite's tags are studies with no entry."""
    document = read_yaml(workspace.studies)
    name = experiment.matrix.study
    if name not in document.data:
        catalog = Catalog(workspace)
        of_suites = [tag for tag, file in catalog.tags.items() if catalog.is_of_suite(file)]
        if name in of_suites:
            return Study(), experiment.where("study")
        raise unknown("study", name, [*document.data, *of_suites], experiment.where("study"))
    return document.parse(Study, name), document.where(name, "tag")
