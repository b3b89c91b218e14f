"""What submitting again does to a run: it resumes, grows, or refuses. All pure."""

from collections.abc import Container, Iterator, Mapping, Sequence

from hpcbench.core.errors import UserError, matching
from hpcbench.core.setup import Setup
from hpcbench.core.units import format_duration, is_duration
from hpcbench.launch.config.layers import flatten
from hpcbench.launch.config.matrix import declared_pairs
from hpcbench.launch.plan.proposal import Proposal
from hpcbench.store.plan import Pair, Plan

SHOWN_DIFFERENCES = 12
FIXED_AT_LAUNCH = ("run", "format_version", "code_sha256", "release", "known_conditions", "knows_imports")


def reconcile(old: Plan, proposal: Proposal, redo: Sequence[str], unfinished: Container[str] = ()) -> Plan:
    """The plan that the run goes on with. A difference that could change a result is a UserError.

    Repeating a --redo while its revision is `unfinished` goes on with that revision, as repeating any command does.
    """
    new = proposal.plan
    setups = {setup.setup: setup for setup in old.setups}
    proposed = {setup.setup: setup for setup in new.setups}
    redone = matching("launched setup", redo, [name for name in setups if name in proposed], "--redo")
    launched = {each.kernel: each for each in old.kernels}
    same_kernels = all(launched.get(each.kernel, each) == each for each in new.kernels)
    redone -= {
        name
        for name in redone
        if name in unfinished and setups[name].revision > 1 and same_kernels
        if not any(_setup_differences(setups[name], proposed[name], proposal))
    }
    superseded, redoable = list(old.superseded), []
    differences: list[str] = []
    for name, setup in proposed.items():
        if before := setups.get(name):
            if name in redone:
                superseded.append(before)
            elif found := list(_setup_differences(before, setup, proposal)):
                differences += (f"{name}: {each}" for each in found)
                redoable.append(name)
            setup = _with_answers_of(before, setup)
            kernels = tuple(dict.fromkeys(before.kernels + setup.kernels))
            setup = setup.model_copy(update={"kernels": kernels, "revision": before.revision + (name in redone)})
        setups[name] = setup

    pairs = declared_pairs(proposal.experiment, list(setups.values()), strict=False)
    of_run = [
        *_run_differences(old, new, redone),
        *_pair_differences(old, pairs),
        *_unequal_sides(pairs, setups, proposed),
    ]
    if differences or of_run:
        lines = [*of_run, *differences]
        more = [f"and {len(lines) - SHOWN_DIFFERENCES} more"] if len(lines) > SHOWN_DIFFERENCES else []
        redo_hint = f"--redo {','.join(redoable) if len(redoable) <= 3 else 'SETUP'} starts a new revision, and "
        raise UserError(
            "\n  ".join([f"{old.run} was launched with other settings:", *lines[:SHOWN_DIFFERENCES], *more])
            + f"\nUndo the change to go on with it. Otherwise {'' if of_run else redo_hint}--new starts another run."
        )
    kernels_by_id = launched | {each.kernel: each for each in new.kernels}
    return new.model_copy(
        update={
            **{key: getattr(old, key) for key in FIXED_AT_LAUNCH},
            "setups": tuple(setups.values()),
            "superseded": tuple(superseded),
            "kernels": tuple(kernels_by_id.values()),
            "pairs": tuple(pairs),
        }
    )


def _setup_differences(old: Setup, new: Setup, proposal: Proposal) -> Iterator[str]:
    if new.identity != old.identity.model_copy(update={"revision": 1}):
        yield "the name now stands for another model, packet, harness or variant"
    if new.repeats < old.repeats:
        yield f"repeats was {old.repeats}, now {new.repeats}"
    if new.conditions != old.conditions:
        before, after = flatten(old.conditions), flatten(new.conditions)
        assignments = proposal.settings[new.setup].assignments
        for key in (key for key in after if before[key] != after[key]):
            origin = assignments[key].origin if key in assignments else "the default"
            was, now = (format_duration(v) if v and is_duration(key) else v for v in (before[key], after[key]))
            yield f"{key} was {was}, now {now} ({origin})"
    yield from (f"the {name} changed" for name, sha256 in new.inputs.items() if old.inputs.get(name) != sha256)
    yield from _answer_differences(old, new)


def _answer_differences(old: Setup, new: Setup) -> Iterator[str]:
    """Only slots that were planned before can differ: an import grows by kernels and repeats like any setup."""
    if old.imported == new.imported:
        return
    before, after, proposed = old.imported_by_slot, new.imported_by_slot, set(new.kernels)
    for slot in old.slots:
        was, now = before.get((slot.kernel, slot.slot)), after.get((slot.kernel, slot.slot))
        if was == now or slot.kernel not in proposed or slot.slot > new.repeats:
            continue
        which = f"{slot.kernel}, slot {slot.slot},"
        if was is None or now is None:
            yield f"the file for {which} was {'removed' if was else 'added'}"
        elif was.source_sha256 != now.source_sha256:
            yield f"the file for {which} changed"
        else:
            yield f"the tokens or claims for {which} changed"


def _with_answers_of(old: Setup, new: Setup) -> Setup:
    """An import keeps its answers to the kernels that this submission leaves out."""
    if new.imported is None:
        return new
    proposed = set(new.kernels)
    kept = tuple(each for each in old.imported or () if each.kernel not in proposed)
    return new.model_copy(update={"imported": kept + new.imported})


def _run_differences(old: Plan, new: Plan, redone: set[str]) -> Iterator[str]:
    if old.study != new.study:
        yield f"study was {old.study}, now {new.study}"
    if old.operations.executor != new.operations.executor:
        yield f"system was {old.system}, now {new.system}"
    yield from (
        f"cost card {name} changed" for name, card in old.cost_cards.items() if new.cost_cards.get(name) != card
    )
    yield from (f"the peaks of {name} changed" for name, peaks in old.peaks.items() if new.peaks.get(name) != peaks)
    for name in (setup.setup for setup in old.setups):
        if name in old.declared_setups and name not in new.declared_setups:
            yield f"setup {name} was removed (--setups launches a part of a run)"
    digests = {kernel.kernel: kernel.sha256 for kernel in new.kernels}
    for kernel in old.kernels:
        if kernel.kernel in old.declared_kernels and kernel.kernel not in new.declared_kernels:
            yield f"kernel {kernel.kernel} was removed from the tag (--kernels launches a part of a run)"
        changed = digests.get(kernel.kernel, kernel.sha256) != kernel.sha256
        if changed and any(kernel.kernel in setup.kernels and setup.setup not in redone for setup in old.setups):
            yield f"kernel {kernel.kernel} changed (--redo '*' redoes every setup with it)"


def _pair_differences(old: Plan, pairs: Sequence[Pair]) -> Iterator[str]:
    """Only a new setup may bring a new pair: one chosen after the results are in is not a declared pair."""
    launched = {setup.setup for setup in old.setups}
    before = {(pair.treatment, pair.control) for pair in old.pairs}
    after = {(pair.treatment, pair.control) for pair in pairs}
    for treatment, control in sorted(before - after):
        yield f"pair {treatment},{control} was removed"
    for treatment, control in sorted(after - before):
        if {treatment, control} <= launched:
            yield f"pair {treatment},{control} was added after launch (paired --pair compares any two setups)"


def _unequal_sides(pairs: Sequence[Pair], setups: Mapping[str, Setup], proposed: Container[str]) -> Iterator[str]:
    """Launching a pair's sides one at a time must not let a forgotten knob grade them differently."""
    for pair in pairs:
        one, other = setups[pair.treatment], setups[pair.control]
        if (one.setup in proposed) != (other.setup in proposed) and one.variant == other.variant:
            one_is_import = (one.imported is None) != (other.imported is None)
            for key, value in one.conditions.grading:
                if key == "build_timeout" and one_is_import:  # an import has its own default
                    continue
                if value != (theirs := getattr(other.conditions, key)):
                    yield f"{key} is {value} in {one.setup}, and {theirs} in its control {other.setup}"
