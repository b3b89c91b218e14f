"""Seeded random inputs against what docs/ promises: the matrix, selectors, durations and counts."""

import itertools
import json
import random
from collections import Counter

import pytest

from hpcbench.core.document import parse_yaml
from hpcbench.core.errors import UserError
from hpcbench.core.paths import Workspace
from hpcbench.core.units import format_duration, parse_count, parse_duration
from hpcbench.kernels.selectors import Catalog
from hpcbench.launch.config.experiments import read_experiment
from hpcbench.launch.config.matrix import declared_pairs, expand
from tests.inputs.kinds import MANIFEST
from tests.suites.runner_tasks.support import write

pytestmark = pytest.mark.usefixtures("bounded")

# A model's name has a dash, and a variant has a packet's name, so that two setups can come to one name.
AXES = {
    "model": ("models", ["a", "b", "a-c"]),
    "language": ("languages", ["c", "cpp", "fortran"]),
    "packet": ("packets", ["none", "tips", "c"]),
    "harness": ("harnesses", ["openai", "miniswe"]),
    "variant": ("variants", ["default", "hot", "tips"]),
}
UNSAID = {"packet": "none", "harness": "openai", "variant": "default"}


def some(rng, choices):
    return rng.sample(choices, rng.randint(1, len(choices)))


def name_of(setup):
    return "-".join(["x", *(value for axis, value in setup.items() if value != UNSAID.get(axis))])


def planned(rng, axes, exclude, pairs):
    """With every list and mapping in a new order."""

    def shuffled(items):
        return rng.sample(list(items), len(items))

    keys = {AXES[axis][0]: shuffled(values) for axis, values in axes.items()}
    keys |= {"study": "s", "variants": dict.fromkeys(keys["variants"]), "exclude": shuffled(exclude), "pairs": pairs}
    experiment = read_experiment(parse_yaml(json.dumps({"x": dict(shuffled(keys.items()))}), "setups.yaml"), "x", {})
    setups = expand(experiment)
    found = declared_pairs(experiment, setups, strict=False)
    return (
        sorted((each.setup, [getattr(each, axis) for axis in AXES]) for each in setups),
        sorted((pair.treatment, pair.control) for pair in found),
    )


def test_a_matrix_is_its_product_less_its_excludes_in_any_order():
    seen = Counter()
    for seed in range(200):
        rng = random.Random(seed)
        axes = {axis: some(rng, values) for axis, (_, values) in AXES.items()}
        rules = [
            {axis: some(rng, axes[axis]) for axis in rng.sample(list(axes), rng.randint(1, 4))}
            for _ in range(rng.randint(0, 2))
        ]
        vary = rng.choice(list(axes))
        control = rng.choice(axes[vary])
        kept = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
        for rule in rules:
            kept = [setup for setup in kept if any(setup[axis] not in rule[axis] for axis in rule)]
        arguments = rng, axes, rules, [{"vary": vary, "control": control}]

        if refusal := "every setup" if not kept else len({*map(name_of, kept)}) < len(kept) and "two setups have":
            with pytest.raises(UserError, match=refusal):
                planned(*arguments)
        else:
            twins = [(each, each | {vary: control}) for each in kept if each[vary] != control]
            expected = (
                sorted((name_of(each), list(each.values())) for each in kept),
                sorted((name_of(each), name_of(twin)) for each, twin in twins if twin in kept),
            )
            assert planned(*arguments) == planned(*arguments) == expected, seed
        seen[refusal] += 1
    assert len(seen) == 3 and min(seen.values()) >= 10


def test_selectors_give_the_union_of_their_parts_in_the_order_named(tmp_path):
    rng = random.Random(0)
    levels = {f"k{number}": 1 + number % 3 for number in range(7)}
    for kernel, level in levels.items():
        files = {"manifest.yaml": MANIFEST.replace("level: 1", f"level: {level}"), "reference.py": ""}
        write(tmp_path / "benchmarks/machine_learning" / kernel, files)
    meaning = {kernel: [kernel] for kernel in levels}
    meaning |= {str(tmp_path / "benchmarks/machine_learning" / kernel): [kernel] for kernel in ("k0", "k4")}

    def draw():
        name, level = rng.choice(list(meaning)), rng.choice([None, None, 1, 2, 3])
        return f"{name}@lvl{level}" if level else name, [k for k in meaning[name] if level in (None, levels[k])]

    def union(parts):
        every = [kernel for _, kernels in parts for kernel in kernels]
        return sorted(set(every), key=every.index)

    for number in range(15):  # a tag may name earlier ones
        parts = [part for part in (draw() for _ in range(6)) if part[1]]
        write(tmp_path, {f"tags/t{number}.txt": "\n".join(selector for selector, _ in parts)})
        meaning[f"t{number}"] = union(parts)
    catalog, refused = Catalog(Workspace(tmp_path, tmp_path)), 0
    for _ in range(1000):
        parts = [draw() for _ in range(rng.randint(1, 3))]
        selectors = [selector for selector, _ in parts]
        if all(kernels for _, kernels in parts):
            assert [kernel.id for kernel in catalog.select(selectors)] == union(parts), selectors
        else:
            refused += 1
            with pytest.raises(UserError, match="selects no kernel"):
                catalog.select(selectors)
    assert 100 < refused < 900


def test_every_spelling_of_a_duration_gives_the_very_same_number():
    rng = random.Random(0)
    for _ in range(1000):
        hundredths = rng.randint(1, 10 ** rng.randint(1, 6))  # of an hour
        seconds = 36 * hundredths
        d, h, m, s = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60
        spellings = [f"{seconds}s", f"{hundredths // 100}.{hundredths % 100:02}h", f" {d}D {h}h {m} min {s}s"]
        spellings += [f"{d}-{h:02}:{m:02}:{s:02}", f"{24 * d + h:02}:{m:02}:{s:02}"]
        assert {parse_duration(text) for text in spellings} == {seconds}, spellings
        milliseconds = rng.randint(1, 10 ** rng.randint(1, 10))
        assert parse_duration(format_duration(milliseconds / 1000)) == milliseconds / 1000


def test_every_spelling_of_a_count_gives_the_very_same_number():
    rng = random.Random(0)
    for _ in range(1000):
        n = rng.randint(1, 10 ** rng.randint(1, 18))
        spellings = [f"{n}", f" {n:_} ", f"{n // 10**3}.{n % 10**3:03}k", f"{n // 10**6}.{n % 10**6:06} M"]
        spellings += [f"{n // 10**9}.{n % 10**9:09}G", f"{n // 100}.{n % 100:02}E+2"]
        assert {parse_count(text) for text in spellings} == {n}, spellings
        for fraction in (f"{n}.5", f"{n // 10**3}.{n % 10**3:03}1k"):
            with pytest.raises(ValueError, match="whole number"):
                parse_count(fraction)


@pytest.mark.parametrize(("parse", "most"), [(parse_duration, 1000 * 86400), (parse_count, 2**63 - 1)])
def test_any_other_text_is_a_number_in_range_or_one_message_that_quotes_it(parse, most):
    rng, read = random.Random(0), 0
    for _ in range(5000):
        text = "".join(rng.choices([*"0199::..-+e_ ,hmsdkG\u0663\n", "999999999", "e99"], k=rng.randint(0, 6)))
        try:
            assert 0 <= parse(text) <= most, text
            read += 1
        except ValueError as error:
            assert str(error).startswith('"') and str(error).isprintable(), text
    assert read > 20
