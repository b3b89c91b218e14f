"""`suite check` for any kernel that was adapted to a native one.

Its solution is reference.py on a CPU and reference_torch.py on a GPU. Both wrap the suite's code, and so neither can
vouch for the wrapping. own.py in the kernel's folder does: its `case(**sizes)` calls the suite's code in the suite's
own way, and returns two dicts of arrays by arg name, the inputs and the outputs. It can read the kernel's folder.
"""

import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue
from string import Template

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown
from hpcbench.core.grade import Source
from hpcbench.core.terms import Baseline, Device, Kind, Language, Preset, Status, SuiteProtocol
from hpcbench.judge.arrays import Arrays
from hpcbench.judge.compare import check_outputs, magnitude
from hpcbench.judge.cpu.baselines import baseline_source
from hpcbench.judge.cpu.worker import start_worker
from hpcbench.judge.edges import Edge, check_edges, make_edges
from hpcbench.judge.guests import GuestError
from hpcbench.judge.lanes import Lane, lanes_for
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.judge.packages import is_installed
from hpcbench.judge.references import GuestReference, guest_memory
from hpcbench.judge.seeds import Seeds
from hpcbench.judge.verdict import Fault, Refusal
from hpcbench.kernels.dtypes import is_real, numpy_dtype
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Reference, Spread
from hpcbench.kernels.sizes import argument_bytes, hidden_sizes
from hpcbench.sandbox.process import SandboxError
from hpcbench.suites.base import Checked, Checking

OWN = "own.py"
LIMIT_S = 120  # for one call of the suite's code, unless the user gives a timeout
MOST_AT_ONCE = 8
MOST_DRAWS = 20  # an output of a few integers can be the same by chance
BATCH_BYTES = 2**26  # of arguments. A judge keeps seven edge cases a kernel, so it is replaced after this many


class NoVerdict(Fault):
    """The judge could not tell whether the solution is right."""


@dataclass(frozen=True)
class Step:
    """One call of the solution, or of something in its place."""

    answer: str
    case: Edge
    solves: bool = True
    changes: tuple[tuple[int, int | None, float], ...] = ()  # an arg's position, an element or all, and its value


def check(kernels: Sequence[Kernel], checking: Checking, device: Device = Device.CPU) -> Iterator[Checked]:
    """`device` is the format's own."""
    device, waiting = checking.device or device, list(reversed(kernels))
    for kernel in (each for each in kernels if not any(each.allows(language, device) for language in Language)):
        raise UserError(f"{kernel.id} does not run on device {device}. Pass another --device.")
    grading = checking.grading.model_copy(update={"threads": checking.grading.threads or 1})
    alone = device.is_gpu or any("torch" in kernel.manifest.packages for kernel in kernels)
    lanes: SimpleQueue[Lane] = SimpleQueue()
    for lane in lanes_for(device, grading.threads, MOST_AT_ONCE)[: 1 if alone else MOST_AT_ONCE]:
        lanes.put(lane)

    def preset_of(kernel: Kernel) -> Preset:
        smallest = next(each for each in Preset if each in kernel.manifest.sizes)
        return grading.preset if "preset" in grading.model_fields_set else smallest

    def examine(kernel: Kernel) -> Checked:
        asked = grading.model_copy(update={"preset": preset_of(kernel), "libraries": kernel.manifest.packages})
        lane = lanes.get()
        try:
            return _check_kernel(replace(judge, grading=asked, lane=lane), kernel)
        finally:
            lanes.put(lane)

    while waiting:
        batch, room = [], BATCH_BYTES
        while waiting and room > 0:
            batch.append(kernel := waiting.pop())
            sizes = kernel.manifest.sizes.get(preset_of(kernel))  # one that lacks the preset is refused in its turn
            room -= 0 if sizes is None else sum(argument_bytes(kernel, sizes).values())
        with (
            ThreadPoolExecutor(lanes.qsize()) as pool,
            local_judge([], grading, device, checking.workspace.root) as judge,
        ):
            yield from pool.map(examine, batch)


def _check_kernel(judge: LocalJudge, kernel: Kernel) -> Checked:
    fixed = kernel.manifest.origin and kernel.manifest.origin.protocol is SuiteProtocol.FIXED
    checked = Checked(kernel=kernel.id, status="unchecked", inputs="fixed" if fixed else "seeded")
    if missing := [
        name for name in (*kernel.manifest.packages, *["torch"] * judge.device.is_gpu) if not is_installed(name)
    ]:
        return checked.model_copy(update={"detail": f"It needs {missing[0]}. Install that with pip."})
    try:
        return checked.model_copy(update={"status": "ok", **_examine(judge, kernel, seeded=not fixed)})
    except (UserError, Fault, Refusal, SandboxError) as error:
        status = "unchecked" if isinstance(error, SandboxError | NoVerdict) else "refused"
        return checked.model_copy(
            update={"status": status, "detail": str(error).replace(f"{shown(kernel.folder)}/", "")}
        )


def _examine(judge: LocalJudge, kernel: Kernel, *, seeded: bool) -> dict[str, object]:
    """The fields of its Checked. Raises if it fails."""
    limit_s, seeds = judge.grading.call_timeout or LIMIT_S, Seeds(secrets.token_bytes(32))
    reference = GuestReference(kernel, judge.bench, limit_s)
    own, hidden = _own_case(judge, reference, limit_s), _hidden_case(judge, reference, seeds, seeded=seeded)
    edges = make_edges(reference, judge.grading.preset, seeds) if judge.device.is_gpu else judge.prepare(kernel).edges
    positions = {name: index for index, name in enumerate(kernel.manifest.args)}
    zeros = tuple((positions[name], None, 0) for name in kernel.outputs)
    solving = [Step("against the suite's own output", own), Step("at a hidden size", hidden)]
    solving += [Step("at an edge case", edge) for edge in edges if judge.device.is_gpu and not judge.lane.card]
    perturbed = [Step(name, own, True, ((positions[name], *change),)) for name, change in _perturbations(own)]
    shortcuts = [
        Step(answer, case, False, changes)
        for answer, changes in (("empty_passes", ()), ("zeros_pass", zeros))
        for case in (own, hidden, edges[0])
    ]
    found: dict[str, object] = {"empty_passes": True, "zeros_pass": True}
    with _trial(judge, kernel, [*solving, *perturbed, *shortcuts], limit_s) as refusals:
        for step, refusal in zip(solving, refusals, strict=False):
            if refusal:
                raise Fault(f"Its solution fails {step.answer}. {refusal}")
        for step, refusal in zip(perturbed, refusals, strict=False):
            if not refusal:
                raise Fault(f"A perturbed {step.answer} passes.")
        found |= {step.answer: False for step, refusal in zip(shortcuts, refusals, strict=True) if refusal}
    if not perturbed:
        raise Fault("Its outputs hold no finite element, so there is nothing to compare.")
    if judge.device.is_gpu and not judge.lane.card:
        return found | {"status": "unchecked", "detail": "There is no GPU here. Its torch code passes on the CPU."}
    source = _solution(kernel, judge.device)
    if not judge.device.is_gpu and source.source == read_text(kernel.reference_py):
        return found  # a grade would compare it with itself
    grade = judge.grade(kernel, source, Kind.SCORE if kernel.allows(source.language, judge.device) else Kind.PROBE)
    if not grade.correct:
        kind = NoVerdict if grade.status in (Status.JUDGE_FAULT, Status.COMPILED) else Fault
        raise kind(f"Its solution is graded {grade.status}. {grade.detail}")
    return found


def _solution(kernel: Kernel, device: Device) -> Source:
    """As an answer would be written."""
    if device.is_gpu and (triton := kernel.folder / "solution_triton.py").is_file():
        return Source(language=Language.TRITON, source=read_text(triton))
    file = kernel.torch_source() if device.is_gpu else kernel.reference_py
    text = read_text(kernel.folder / "start.py" if kernel.manifest.form else file)
    return Source(language=Language.PYTHON, source=text, libraries=kernel.manifest.packages)


def _own_case(judge: LocalJudge, reference: Reference, limit_s: float) -> Edge:
    kernel, bench = reference.kernel, judge.bench
    sizes, file, memory_bytes = kernel.sizes(judge.grading.preset), kernel.folder / OWN, guest_memory(kernel, bench)
    try:
        with bench.toolkit.guests.start(
            kernel.manifest.packages, readable=[kernel.folder], memory_bytes=memory_bytes, isolation=bench.isolation
        ) as guest:
            guest.limit_s = limit_s
            guest.load(read_text(file), file)
            inputs, outputs = guest.call("case", **sizes)
    except GuestError as error:
        raise Fault(f"The suite's own code {error}") from None
    draw, expected = reference.draw(sizes, 0, Spread.WHOLE), {}
    for name in kernel.outputs:
        arg, array = kernel.manifest.args[name], np.asarray(outputs.get(name, ()))
        if array.shape != arg.dimensions(sizes) or array.dtype.kind not in "biufV":
            raise Fault(f"The suite's own {name} is {array.dtype} of shape {array.shape}, unlike the manifest's.")
        expected[name] = np.ascontiguousarray(array, numpy_dtype(arg.dtype))
    draw = replace(draw, values=draw.values | reference.conformed(inputs, sizes))
    return Edge(draw, expected, {name: magnitude(array) or 0.0 for name, array in expected.items()})


def _hidden_case(judge: LocalJudge, reference: Reference, seeds: Seeds, *, seeded: bool) -> Edge:
    """A kernel whose outputs ignore the seed must not pass for a seeded one: a stored answer would be credited."""
    kernel = reference.kernel
    sizes = hidden_sizes(kernel, judge.grading.preset, seeds.rng())[1]
    draws = (reference.draw(sizes, seeds.of(index), Spread.WHOLE) for index in range(MOST_DRAWS))
    first = next(draws)
    expected = reference.answer(first)
    case = Edge(first, expected, {name: magnitude(array) or 0.0 for name, array in expected.items()})
    if not seeded:
        return case
    with closing(Arrays(judge.grader.toolkit.routines, judge.lane.cores)) as arrays:
        for draw in draws:
            try:
                check_outputs(kernel, sizes, expected, reference.answer(draw), case.typical, arrays)
            except Refusal:
                return case
    raise Fault(f"One answer passes for {MOST_DRAWS} seeds, so a stored one would. Its protocol must be fixed.")


def _perturbations(case: Edge) -> Iterator[tuple[str, tuple[int, float]]]:
    """For each output, its largest finite element and a wrong value for that."""
    for name, array in case.expected.items():
        wide = array.reshape(-1).astype(np.float64)
        if np.isfinite(wide).any():
            index = int(np.where(np.isfinite(wide), np.abs(wide), -1).argmax())
            yield name, (index, (float(wide[index]) / 2 or 1) if is_real(array.dtype) else int(array.flat[index]) ^ 1)


@contextmanager
def _trial(judge: LocalJudge, kernel: Kernel, steps: Sequence[Step], limit_s: float) -> Iterator[Iterator[str]]:
    """For each step in turn, why the judge finds it wrong, or nothing."""
    template, bench = Template((Path(__file__).parent / "templates/trial.py.template").read_text()), judge.bench

    def ending(steps: Sequence[Step]) -> str:
        return template.substitute(kernel=kernel.id, steps=[(step.solves, step.changes) for step in steps])

    def refusal(step: Step) -> str:
        try:
            if judge.device.is_gpu:
                judge.grader.gpu.compare_baseline(kernel, [step.case], bench, ending([step]))
            else:
                check_edges(worker, [step.case], arena, limit_s)
        except Refusal as refused:
            if refused.status is not Status.WRONG:
                raise
            return refused.detail
        return ""

    with ExitStack() as stack:
        if not judge.device.is_gpu:
            source = baseline_source(kernel, Baseline.NUMPY)
            arena = stack.enter_context(judge.prepare(kernel).arena([step.case.draw.sizes for step in steps], bench))
            worker = stack.enter_context(start_worker(source, arena, bench))
            worker.load((source.source + ending(steps)).encode())
        yield map(refusal, steps)
