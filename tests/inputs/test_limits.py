"""Past each limit of docs/settings.md there is one message, soon, and at the limit there is none."""

import json

import pytest

import hpcbench
from hpcbench.cli.judge_options import read_source
from hpcbench.core import document, files, grade, units
from hpcbench.core.errors import UserError
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Device
from hpcbench.kernels import selectors
from hpcbench.launch.config import experiments, matrix
from hpcbench.launch.plan import proposal, shape
from tests.inputs.kinds import KINDS, SETUPS
from tests.suites.runner_tasks.support import write
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("bounded")


def names(count):
    return [f"n{number}" for number in range(count)]


def experiment(**keys):
    return json.dumps({"x": {"study": "tiny", "models": "m"} | keys})


def chain(length):
    links = "".join(f"e{n}: {{extends: e{n + 1}}}\n" for n in range(1, length))
    return f"x: {{extends: e1}}\n{links}e{length}: {{study: tiny, models: m}}"


def doubling(first, form):
    return f"a0: &a0 {first}\n" + "".join(f"a{n}: &a{n} {form.replace('@', f'*a{n - 1}')}\n" for n in range(1, 40))


TOO_MUCH = {
    "aliases": (lambda: doubling("[x]", "[@, @]"), "use fewer aliases"),
    "merges": (lambda: doubling("{k: x}", "{<<: [@, @]}"), "use fewer aliases"),
    "aliases of a long text": (lambda: f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 100_000}]", "4,194,304 characters"),
    "nested lists": (lambda: "a: " + "[" * 2_000_000, "(20 levels|nesting depth)"),
    "nested blocks": (lambda: "a:\n" + "- " * 1_000_000, "20 levels"),
    "values": (lambda: f"a: [{'1,' * 2_000_000}]", "200,000 values"),
    "extends": (lambda: chain(21), "a chain of over 20 `extends`"),
    "setups": (lambda: experiment(**dict.fromkeys(("models", "packets", "harnesses"), names(999))), "10,000 setups"),
    "slots": (lambda: experiment(models=names(1001), repeats=1000), "2,000,000 slots"),
    "repeats": (lambda: experiment(repeats="1G"), "less than or equal to 1000"),
    "excludes": (lambda: experiment(exclude=[{"model": "m"}] * 201), "give at most 200"),
    "pairs": (lambda: experiment(pairs=[{"vary": "model", "control": "m"}] * 201), "give at most 200"),
    "a name": (lambda: experiment(models=["m" * 2**21]), "up to 80"),
    "a list in one text": (lambda: experiment(models="m " * 2**20), "65,536 characters"),
    "variables": (lambda: experiment(judge_env="A=" + "x" * 2**21), "65,536 characters"),
    "a count": (lambda: experiment(budget_tokens="1e99"), "64 bits"),
    "a duration": (lambda: experiment(budget_time="1s" * 2**20), "not a duration"),
    "days": (lambda: experiment(budget_time="1001d"), "over 1,000 days"),
}


@pytest.mark.parametrize("what", TOO_MUCH)
def test_too_much_is_refused_soon_in_a_short_message(root, what):
    text, message = TOO_MUCH[what]
    with pytest.raises(UserError, match=rf"^experiments/setups.yaml:\d+: .*{message}") as error:
        KINDS["setups"].read(root, text())
    assert len(str(error.value)) < 400


def test_what_is_at_a_limit_is_read(root):
    assert len(KINDS["setups"].read(root, chain(20)).setups) == 1
    assert KINDS["setups"].read(root, experiment(repeats="1k")).setups[0].repeats == 1000
    assert KINDS["setups"].read(root, SETUPS.ljust(files.MAX_TEXT_BYTES, "#")) == KINDS["setups"].read(root)
    assert str(document.parse_yaml(f"a: {'[' * 20}{']' * 20}", "").data).count("[") == 20


def test_the_largest_matrix_pairs_up_soon():
    text = experiment(models=names(5000), packets="none tips", pairs={"vary": "packet", "control": "none"})
    read = experiments.read_experiment(document.parse_yaml(text, ""), "x", {})
    assert len(matrix.declared_pairs(read, matrix.expand(read), strict=True)) == 5000


@pytest.mark.parametrize(
    "settings", [{"judge_nodes": "2M"}, {"agent_gpus": 10**12}, {"ranks": "1G", "rank_nodes": "1G"}]
)
def test_a_job_of_no_sane_shape_is_refused(root, settings):
    device = Device.CPU_MULTINODE if "ranks" in settings else Device.CPU
    setup = KINDS["setups"].read(root, experiment(**settings)).setups[0]
    with pytest.raises(UserError, match="over 1,024"):
        shape.place_wave(setup.model_copy(update={"device": device}), 8)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_file_has_a_largest_size(root, name):
    kind = KINDS[name]
    with (root / kind.file).open("wb") as file:
        file.truncate(2**34)  # it takes no room
    try:
        with pytest.raises(UserError, match=rf"{kind.file}.* [\d,]{{9,}} (bytes|characters)"):
            kind.reader(Workspace(root, root), root / kind.file)
    finally:
        (root / kind.file).write_text(kind.text)


def test_tags_that_share_tags_are_read_once_and_only_so_deep(root, tmp_path):
    tags = {f"tags/t{n}.txt": f"t{n - 1}\nt{n - 1}@lvl1\nt{n - 1}@lvl01\n" * 100 for n in range(1, 21)}
    write(tmp_path, tags | {"tags/t0.txt": "twice"})
    assert [kernel.id for kernel in selectors.Catalog(Workspace(tmp_path, root)).tag("t19")] == ["twice"]
    with pytest.raises(UserError, match=r"t1.txt:1: tags include each other over 20 deep"):
        selectors.Catalog(Workspace(tmp_path, root)).tag("t20")


def test_a_source_has_one_limit_as_a_file_and_as_text(root, tmp_path):
    """tests/judge/test_service.py has it for HTTP."""
    (file := tmp_path / "a.c").write_text("é" * (grade.MAX_SOURCE_BYTES // 2))
    assert len(read_source(file, None, [], []).source.encode()) == grade.MAX_SOURCE_BYTES
    file.write_text(text := file.read_text() + " ")
    (wide := tmp_path / "b.c").write_text("€" * (grade.MAX_SOURCE_BYTES // 3 + 1), "utf-16")
    for source in (file, text, wide):
        with pytest.raises(UserError, match="larger than the limit of 1,048,576 bytes"):
            hpcbench.grade("twice", source)
    with pytest.raises(UserError, match="larger than the limit of 1,048,576 bytes"):
        read_source(file, None, [], [])
    with pytest.raises(UserError, match="UTF-8 cannot hold"):
        hpcbench.grade("twice", "\udce9")


def test_the_docs_state_each_limit():
    table = (ROOT / "docs/settings.md").read_text().partition("## Limits")[2]
    limits = {
        "setups": f"{matrix.MAX_SETUPS:,}",
        "slots": f"{proposal.MAX_SLOTS:,}",
        "`repeats`": f"{experiments.MAX_REPEATS:,}",
        "`exclude`": f"{experiments.MAX_RULES:,}",
        "`extends`": f"{experiments.MAX_EXTENDS:,}",
        "tags within": f"{selectors.MAX_TAG_DEPTH:,}",
        "a job": f"{shape.MAX_PLACEMENTS:,}",
        "a duration": f"{units.MAX_DAYS:,} days",
        "a list": f"{units.MAX_LIST_CHARACTERS:,} characters",
        "YAML values": f"{document.MAX_VALUES:,}",
        "YAML depth": f"{document.MAX_DEPTH:,}",
        "a YAML file": f"{files.MAX_TEXT_BYTES >> 20} MiB",
        "a source": f"{grade.MAX_SOURCE_BYTES >> 20} MiB",
    }
    rows = [line.split(" | ") for line in table.splitlines() if line.startswith("| ")]
    assert {what: next(row[1] for row in rows if row[0].startswith(f"| {what}")) for what in limits} == limits
