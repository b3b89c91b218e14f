"""The GPU judge's figures, on a GPU: python -m tests.perf.gpu [accuracy|speed|noise|copy]"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import torch

from hpcbench.core.grade import Grading
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Device, Kind, Language
from hpcbench.judge.calibrate import grade_unchanged, summarize
from hpcbench.judge.gpu.arena import Arena
from hpcbench.judge.gpu.cards import find_cards
from hpcbench.judge.gpu.clock import DISPLACING_BYTES
from hpcbench.judge.gpu.inside.calls import Function
from hpcbench.judge.gpu.inside.driver import load_driver
from hpcbench.judge.gpu.inside.worker import warm_up
from hpcbench.judge.gpu.layout import Layout
from hpcbench.judge.gpu.spans import ENOUGH_SETS
from hpcbench.judge.local import local_judge
from hpcbench.kernels.reference import Reference
from hpcbench.kernels.selectors import Catalog
from tests.judge.gpu.support import implementation, shipped
from tests.perf.report import missed, show

GRADING = Grading(preset="XL")
FROM_NS = 100_000
PEER_S = 10.3  # KernelBench's evaluation of the same softmax, in a fresh process on an H200
EVENT_ROUNDS = 9
NEW_SOURCES = 9
UNCHANGED = 60
HOG = "import numpy\narray = numpy.ones(2**25)\nwhile True: array += 1"


def by_events(driver, kernel, source, sets):
    """A call's time in this process, between events around `sets` calls on new values, with the caches displaced."""
    layout, reference = Layout.of(kernel, kernel.sizes(GRADING.preset)), Reference(kernel)
    ballast, times = torch.ones(DISPLACING_BYTES // 4, device="cuda"), []
    with tempfile.TemporaryDirectory() as folder, closing(Arena(driver, sets * layout.stride)) as arena:
        (file := Path(folder, f"_{uuid.uuid4().hex}.py")).write_text(source)
        function, base = Function(str(file), kernel.id), arena.master.memory.address
        for round_ in range(EVENT_ROUNDS):
            draws = arena.load(layout, [reference.draw(layout.sizes, round_ * sets + i) for i in range(sets)]).draws
            calls = [
                function.arguments(layout.describe(draw), base + i * layout.stride, driver.tensor)
                for i, draw in enumerate(draws)
            ]
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for _ in range(3):  # the host gets ahead meanwhile
                ballast.sum()
            start.record()
            for arguments in calls:
                function.call(*arguments)
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) * 1e6 / sets)
    return median(times)


@contextmanager
def busy(cores):
    """Each of these cores streams through memory, as a node's other roles might."""
    hogs = [subprocess.Popen(["taskset", "-c", str(core), sys.executable, "-c", HOG]) for core in cores]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def previews(judge, kernels):
    """A call's time by the judge, for each kernel's Triton implementation and its baseline."""
    times = {}
    for kernel in kernels:
        grade = judge.grade(kernel, implementation(kernel.id), Kind.SCORE)
        assert grade.correct, f"{kernel.id}: {grade.status}: {grade.detail}"
        times |= {(kernel.id, "triton"): grade.candidate_ns, (kernel.id, "torch"): grade.baseline_ns}
    return times


def accuracy():
    """The judge goes first, so that this process has no part in its times."""
    kernels = Catalog(Workspace.find()).select(["machine_learning"])
    kernels = [each for each in kernels if (each.folder / "implementations/triton.py").exists()]
    with local_judge([], GRADING, Device.GPU) as judge:
        idle = previews(judge, kernels)
        with busy(os.sched_getaffinity(0) - set(judge.lane.cores)):
            beside = previews(judge, kernels)
    card, errors = find_cards()[0], {"an idle host": [], "a busy host": [], "alone": []}
    warm_up(["torch"], False, card.vendor)
    (driver := load_driver(card.vendor, card.library)).open()
    print(f"{'µs':<27}{'events':>8}", *(f"{way:>14}" for way in errors))
    for (name, side), judged in idle.items():
        kernel = shipped(name)
        text = implementation(name).source if side == "triton" else kernel.reference_torch.read_text()
        events, alone = (by_events(driver, kernel, text, sets) for sets in (ENOUGH_SETS, 1))
        row = judged / events - 1, beside[name, side] / events - 1, judged / alone - 1
        for found, error in zip(errors.values(), row, strict=True):
            found += [error] * (events >= FROM_NS)
        print(f"{name:<20}{side:<7}{events / 1e3:8.1f}", *(f"{error:+14.1%}" for error in row))
        torch.cuda.empty_cache()
    notes = {
        way: f"{len(each)} from {min(each):+.1%} to {max(each):+.1%}, median {median(each):+.1%}"
        for way, each in errors.items()
    }
    for way in ("an idle host", "a busy host"):
        show(f"largest difference from events on {way}, %", 100 * max(map(abs, errors[way])), 10, notes[way])
    print("against events around one call alone:", notes["alone"])


def speed():
    """Each source's kernel has a new name, and each grade has a cache of its own."""
    source, seconds, builds = implementation("softmax"), [], []
    with local_judge([], GRADING, Device.GPU) as judge:
        for index in range(1 + NEW_SOURCES):
            new = source.model_copy(update={"source": source.source.replace("softmax_row", f"softmax_row_{index}")})
            start, grade = time.perf_counter(), judge.grade(shipped("softmax"), new, Kind.FINAL)
            assert grade.correct and grade.language is Language.TRITON, grade.detail
            seconds.append(time.perf_counter() - start)
            builds.append(grade.phases_ns.build / 1e9)
    warm = median(seconds[1:])
    note = f"{warm:.2f} s, with {median(builds[1:]):.2f} s compiling; the first took {seconds[0]:.1f} s"
    show("a new Triton source's final grade, times faster than the peer", PEER_S / warm, 4, note, at_least=True)


def noise():
    grades = grade_unchanged(Catalog(Workspace.find()).select(["demo-gpu"]), GRADING, UNCHANGED, Device.GPU)
    result, ratios = summarize(grades), sorted(grade.ratio for grade in grades)
    note = (
        f"{result.confirmed} of {result.grades} confirmed, ratios {ratios[0]:.3f} to {ratios[-1]:.3f}, median"
        f" {median(ratios):.4f}, half width {result.half_width:.1%}, speedup moved in {result.moved_rate:.0%}"
    )
    show("A/A: p of as many confirmed, at a true rate of 5%", result.p_value, 0.01, note, at_least=True)


def copy():
    """What the torch suites' copy of a returned tensor adds to a call."""
    from triton.testing import do_bench

    large, square = torch.randn(8192, 8192, device="cuda"), torch.randn(4096, 4096, device="cuda")
    for name, call in (("ReLU", large.relu), ("product", lambda: square @ square)):
        output = call()
        both = call, lambda call=call, output=output: output.copy_(call())
        print(
            name,
            "{:.3f} ms alone, {:.3f} ms with the copy".format(*(do_bench(each, return_mode="median") for each in both)),
        )


if __name__ == "__main__":
    print(find_cards()[0].name, "with torch", torch.__version__)
    parts = {part.__name__: part for part in (accuracy, speed, noise, copy)}
    for name in sys.argv[1:] or parts:
        parts[name]()
    sys.exit(bool(missed))
