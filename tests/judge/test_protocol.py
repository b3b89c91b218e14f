"""The rules that all back ends share: the schedule, the prepare-once cache, the baseline's source and remote calls."""

import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cachetools import LRUCache

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Baseline, Device, Kind, Language
from hpcbench.judge.backends.registry import backend_type
from hpcbench.judge.backends.runner.software import NATIVE as RUNNER_NATIVE
from hpcbench.judge.errors import JudgeError
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.protocol.baseline import baseline_source, default_baseline_source
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.judge.protocol.compare import typical_magnitudes
from hpcbench.judge.protocol.remote_call import call_of
from hpcbench.judge.protocol.schedule import rounds_of, rounds_of_all_inputs
from hpcbench.judge.protocol.seeds import Seeds
from tests.judge.support import kernel, reference
from tests.ranks.support import kernel as split_kernel

SEEDS = Seeds(b"secret")
PATIENCE_S = 30


def order_of_sides(rounds):
    return "".join("c" if scheduled.candidate_first else "b" for scheduled in rounds)


def test_the_order_of_the_sides_is_the_one_that_the_protocols_name_stands_for():
    assert [order_of_sides(rounds_of(SEEDS, index)) for index in range(4)] == ["cccbb", "cbbbc", "bbbcb", "ccbcb"]
    assert [(each.input, each.number) for each in rounds_of(SEEDS, 2)] == [(2, number) for number in range(5)]


@pytest.mark.parametrize(("kind", "expected"), [(Kind.FINAL, "ccbbc"), (Kind.SCORE, "c")])
def test_a_runner_has_five_rounds_and_one_in_a_preview(kind, expected):
    order = GradeOrder(kernel("axpy"), reference(), Grading(), kind, id="an order")
    assert order_of_sides(rounds_of_all_inputs(order, SEEDS)) == expected


def test_a_value_is_made_once_and_holds_up_no_other_key():
    cache = OnceCache()
    started = threading.Event()
    may_finish = threading.Event()
    made = []

    def slow():
        made.append(object())
        started.set()
        assert may_finish.wait(PATIENCE_S)
        return made[-1]

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(cache.get, "slow", slow) for _ in range(4)]
        assert started.wait(PATIENCE_S)
        assert cache.get("other", lambda: 1) == 1
        may_finish.set()
    assert {future.result() for future in futures} == set(made)
    assert len(made) == 1


def test_a_failure_is_not_kept():
    cache = OnceCache()
    with pytest.raises(ZeroDivisionError):
        cache.get("key", lambda: 1 / 0)
    assert cache.get("key", lambda: 2) == 2


def test_a_bounded_cache_makes_the_least_recently_used_value_again():
    cache = OnceCache(LRUCache(2))
    made = []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key))
    assert made == ["a", "b", "c", "b"]


def test_numba_compiles_what_is_added_to_a_reference():
    text = baseline_source(kernel("axpy"), Baseline.NUMBA, addition="# added").source
    assert text.index("def axpy") < text.index("# added") < text.index("jit_module")


@pytest.mark.parametrize(
    ("device", "language", "file"),
    [(Device.CPU_MULTINODE, Language.C, "reference.c"), (Device.GPU_MULTINODE, Language.PYTHON, "reference_torch.py")],
)
def test_ranks_are_timed_against_their_devices_reference(device, language, file):
    source = default_baseline_source(split_kernel(), device)
    assert (source.language, source.source) == (language, (split_kernel().folder / file).read_text())


def test_only_a_short_output_keeps_its_largest_magnitude():
    lengths = {"short": 1, "long": 1000}
    earlier = {"short": 5.0, "long": 5.0}
    assert typical_magnitudes({"short": 1.0, "long": 1.0}, lengths, earlier) == {"short": 5.0, "long": 1.0}
    with pytest.raises(JudgeError, match="nothing to compare"):
        typical_magnitudes({"short": None, "long": None}, lengths, earlier)


def test_a_remote_call_survives_pickling_and_runs_the_targets_own_method():
    class Interface:
        def scale(self, value, *, by): ...

    class Implementation:
        def scale(self, value, *, by):
            return value * by

    call = pickle.loads(pickle.dumps(call_of(Interface.scale, 3, by=2)))
    assert call.run(Implementation()) == 6


def test_every_device_has_a_back_end():
    assert {device.value: backend_type(kernel("axpy"), device).__name__ for device in Device} == {
        "cpu": "CpuBackend",
        "gpu": "GpuBackend",
        "cpu-multinode": "DistributedBackend",
        "gpu-multinode": "DistributedBackend",
    }


def test_the_runners_probes_import_each_other_as_they_do_in_the_sandbox():
    """No type checker follows these imports, and a grade whose probes cannot load only says that none reached it."""
    subprocess.run([sys.executable, "-B", "-c", "import probe_entries"], cwd=RUNNER_NATIVE, check=True, timeout=120)
