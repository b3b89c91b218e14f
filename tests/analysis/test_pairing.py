"""`vary:` in setups.yaml and the option `--vary` give the same pairs."""

import json

import pytest

from hpcbench.analysis.statistics.pairs import choose_pairs
from hpcbench.analysis.tables.selection import Results, Selection
from hpcbench.core.document import parse_yaml
from hpcbench.core.errors import UserError
from hpcbench.core.pairing import PAIRING_AXES
from hpcbench.launch.config.experiments import read_experiment
from hpcbench.launch.config.matrix import declared_pairs, expand
from tests.store.runs import make_run, make_setup

MATRIX = {
    "study": "study",
    "models": ["big", "small"],
    "compilers": ["gcc", "gcc-autopar"],
    "imports": {"a": "answers/a", "b": "answers/b"},
    "languages": ["c", "cpp"],
    "packets": ["none", "tips"],
    "harnesses": ["openai", "claude"],
    "devices": ["cpu", "cpu-multinode"],
    "variants": {"default": {}, "wide": {"threads": 4}},
}
CONTROLS = [
    ("model", "small"),
    ("compiler", "gcc"),
    ("optimizer", "gcc"),
    ("optimizer", "a"),
    ("optimizer", "openai:small"),
    ("language", "c"),
    ("packet", "none"),
    ("harness", "openai"),
    ("device", "cpu"),
    ("variant", "default"),
]


def experiment(**keys):
    return read_experiment(parse_yaml(json.dumps({"x": MATRIX | keys}), "setups.yaml"), "x", {})


def declared(axis, control):
    varying = experiment(pairs=[{"vary": axis, "control": control}])
    return declared_pairs(varying, expand(varying), strict=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A run of the whole matrix in which nothing is graded yet, so only its plan tells an import from a compiler."""
    planned = experiment()
    setups = []
    for identity in expand(planned):
        imported = () if planned.is_import(identity) else None
        setups.append(make_setup(identity.setup, ["k0"]).model_copy(update=dict(identity) | {"imported": imported}))
    return Results(Selection(make_run(tmp_path_factory.mktemp("pairing"), *setups).root))


def test_every_axis_is_tried():
    assert {axis for axis, _ in CONTROLS} == set(PAIRING_AXES)


@pytest.mark.parametrize(("axis", "control"), CONTROLS)
def test_the_file_and_the_option_give_the_same_pairs(results, axis, control):
    _, chosen = choose_pairs(results, [], f"{axis}={control}")
    assert chosen == declared(axis, control) != []


def test_a_compiler_pairs_with_no_import_and_no_model(results):
    pairs = {(pair.treatment, pair.control) for pair in declared("compiler", "gcc")}
    assert ("x-gcc-autopar-c", "x-gcc-c") in pairs
    assert all(treatment.replace("-autopar", "") == control for treatment, control in pairs)
    with pytest.raises(UserError, match='no compiler "a"'):
        choose_pairs(results, [], "compiler=a")


def test_an_import_in_another_language_pairs_only_with_itself():
    assert [pair.control for pair in declared("language", "c") if pair.treatment == "x-a-cpp"] == ["x-a-c"]


def test_models_pair_within_a_packet_and_a_compiler_pairs_with_every_packet():
    pairs = {(pair.treatment, pair.control) for pair in declared("optimizer", "openai:small")}
    assert {("x-big-c", "x-small-c"), ("x-gcc-c", "x-small-c"), ("x-gcc-c", "x-small-c-tips")} <= pairs
    assert ("x-big-c-tips", "x-small-c") not in pairs
