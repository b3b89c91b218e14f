"""Which setups are compared: the declared pairs, those that the user names, and those along an axis."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from hpcbench.analysis.tables.answers import AXES, Answers
from hpcbench.analysis.tables.selection import Results, Selection
from hpcbench.analysis.terms import ScoringPolicy
from hpcbench.core.errors import UserError, unknown
from hpcbench.store.plan import Pair


@dataclass(frozen=True)
class Vary:
    """`--vary AXIS=CONTROL`."""

    axis: str
    control: str


def parse_pairs(pairs: Iterable[str | Sequence[str]] | None) -> list[Pair]:
    parsed = []
    for pair in [pairs] if isinstance(pairs, str) else pairs or ():
        names = [name.strip() for name in (pair.split(",") if isinstance(pair, str) else pair)]
        if len(names) != 2 or names[0] == names[1]:
            raise UserError(f'"{",".join(names)}" is not a pair. Name two different setups: TREATMENT,CONTROL')
        parsed.append(Pair(treatment=names[0], control=names[1]))
    return parsed


def parse_policies(policy: str) -> list[ScoringPolicy]:
    if policy not in (*ScoringPolicy, "both"):
        raise unknown("policy", policy, (*ScoringPolicy, "both"))
    return list(ScoringPolicy) if policy == "both" else [ScoringPolicy(policy)]


def with_a_run(selection: Selection, named: Sequence[Pair]) -> Selection:
    """Where every setup names its run, no other run is read."""
    if (selection.run, selection.study, selection.observations) != (None, None, None):
        return selection
    runs = _named_runs(named)
    return replace(selection, run=runs[0]) if named and len(runs) == 2 * len(named) else selection


def _parse_vary(text: str) -> Vary:
    axis, _, control = (part.strip() for part in text.partition("="))
    if not control:
        raise UserError(f'--vary takes AXIS=CONTROL, such as packet=none (got "{text}").')
    if axis not in (*AXES, "run"):
        raise unknown("axis", axis, (*AXES, "run"), "--vary")
    return Vary(axis, control)


def choose_pairs(results: Results, named: Sequence[Pair], along: str | None) -> tuple[Answers, list[Pair]]:
    """The pairs that were asked for, with the answers of every run that they name."""
    vary = None if along is None else _parse_vary(along)
    runs = [*_named_runs(named), *([vary.control] if vary and vary.axis == "run" else [])]
    answers, suffixes = results.with_runs(runs)

    def resolved(name: str) -> str:
        setup, _, run = name.partition("@")
        return setup + suffixes[run] if run else name

    names = [(resolved(pair.treatment), resolved(pair.control)) for pair in named]
    pairs = parse_pairs(names)
    if vary and vary.axis == "run":
        pairs += _across_runs(answers, suffixes[vary.control], vary)
    elif vary:
        pairs += _along(results.answers, vary)
    return answers, pairs


def _named_runs(pairs: Sequence[Pair]) -> list[str]:
    return [run for pair in pairs for name in (pair.treatment, pair.control) if (run := name.partition("@")[2])]


def _across_runs(answers: Answers, suffix: str, vary: Vary) -> list[Pair]:
    """Each setup against its namesake in the control run."""
    if answers.runs:
        names = [(name, name + suffix) for name in answers.setups if suffix and name + suffix in answers.setups]
    else:
        held = answers.rows[["setup", "run"]].dropna().drop_duplicates().to_numpy().tolist()
        names = [(f"{s}@{run}", s + suffix) for s, run in held if run != vary.control and [s, vary.control] in held]
    if not names:
        raise UserError(f"no setup is both in {vary.control} and in another run here. Name them: --pair A,B@RUN")
    return [Pair(treatment=treatment, control=control, vary="run") for treatment, control in names]


def _along(answers: Answers, vary: Vary) -> list[Pair]:
    """As `vary:` in setups.yaml pairs them: setups that agree on every other axis."""
    table = answers.rows.drop_duplicates("setup").set_index("setup")[list(AXES)].astype(object)
    setups = table.where(table.notna(), None).to_dict("index")
    if vary.control not in (values := set(table[vary.axis].dropna())):
        raise unknown(vary.axis, vary.control, values, "--vary")

    def agree(one: Mapping[Hashable, object], other: Mapping[Hashable, object]) -> bool:
        free = {vary.axis, "optimizer"} if one["model"] and other["model"] else {vary.axis}
        if vary.axis == "optimizer":  # a compiler takes no packet
            free |= {"model", "harness"} if one["model"] and other["model"] else {"model", "harness", "packet"}
        return all(one[axis] == other[axis] for axis in AXES if axis not in free)

    pairs = [
        Pair(treatment=str(treatment), control=str(control), vary=vary.axis)
        for control, theirs in setups.items()
        for treatment, ours in setups.items()
        if theirs[vary.axis] == vary.control and ours[vary.axis] not in (None, vary.control) and agree(ours, theirs)
    ]
    if not pairs:
        raise UserError(f'--vary: no two setups differ in {vary.axis} alone, so nothing pairs with "{vary.control}".')
    return pairs
