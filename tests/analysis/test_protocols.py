"""The names of protocols, and which of them a pair may hold."""

from pathlib import Path

import pytest

from hpcbench.analysis.api import paired
from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Device, Kind
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.protocol.schedule import protocol_of
from hpcbench.kernels.manifest import Kernel, Manifest

SEEDED = {"suite": "s", "format": "npbench", "task": "k"}
FIXED = SEEDED | {"protocol": "fixed"}


@pytest.mark.parametrize(
    ("origin", "device", "kind", "sizes", "name"),
    [
        (None, "cpu", "final", "all", "mw4x5"),
        (None, "cpu", "final", "own", "mw4x5"),
        (None, "gpu", "score", "own", "mw1x5-gpu2"),
        (SEEDED, "cpu", "final", "all", "mw4x5-cpu2"),
        (SEEDED, "gpu", "submit", "all", "mw4x5-gpu2"),
        (SEEDED, "gpu", "final", "own", "mw4x5-gpu2-own"),
        (FIXED, "cpu", "final", "own", "fixed-cpu2-own"),
        (FIXED, "gpu", "final", "all", "fixed-gpu2"),
    ],
)
def test_a_grades_protocol_says_how_it_was_timed_and_checked(origin, device, kind, sizes, name):
    manifest = Manifest(level=1, summary="", origin=origin, args={"y": {"dtype": "float64", "shape": "N"}})
    source = Source(language="python", source="")
    order = GradeOrder(Kernel(Path("k"), manifest), source, Grading(sizes=sizes), Kind(kind), on=Device(device))
    assert protocol_of(order) == name


def table(tmp_path, treated, controlled):
    """Each side has one protocol for each kernel. The first kernel is shipped, and None leaves a kernel out."""
    lines = ["setup,kernel,suite,correct,confirmed,speedup,protocol"]
    for setup, speedup, protocols in (("t", 3, treated), ("c", 1.5, controlled)):
        for index, protocol in enumerate(protocols):
            if protocol:
                lines.append(f"{setup},k{index},{'s' if index else ''},true,true,{speedup},{protocol}")
    path = tmp_path / "answers.csv"
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize(
    "protocols",
    [("mw4x5", "mw4x5"), ("mw4x5", "mw4x5-cpu2"), ("mw4x5", "mw4x5-cpu2-own"), ("mw4x5-gpu2", "mw4x5-gpu2-own")],
)
def test_a_study_may_hold_shipped_kernels_and_a_suites(tmp_path, protocols):
    rows = paired(observations=table(tmp_path, protocols, protocols), pairs=[("t", "c")])
    assert (rows["n"][0], rows["ratio"][0]) == (2, pytest.approx(2))


@pytest.mark.parametrize(
    ("treated", "controlled"),
    [
        (("mw4x5", "mw4x5-cpu2"), ("mw4x5", "mw4x5")),
        (("mw4x5", "mw4x5-cpu2", None), ("mw4x5", None, "mw4x5")),
        (("mw4x5", "mw4x5-cpu2", "mw4x5"),) * 2,
        (("mw4x5-gpu",), ("mw4x5-gpu2",)),
        (("mw4x5-gpu", "mw4x5-gpu2"),) * 2,
        (("mw4x5", "fixed-cpu2"),) * 2,
        ((None, "fixed"), (None, "fixed-gpu2")),
        ((None, "mw4x5-gpu2"), (None, "mw4x5-gpu2-own")),
    ],
)
def test_old_and_new_timing_never_pool_nor_do_one_size_and_all(tmp_path, treated, controlled):
    with pytest.raises(UserError, match="protocol"):
        paired(observations=table(tmp_path, treated, controlled), pairs=[("t", "c")])


def test_a_table_says_what_a_weaker_protocol_left_out(tmp_path, command):
    protocols = (None, "fixed-gpu2-own")
    shown = " ".join(command("summary", "--observations", table(tmp_path, protocols, protocols)).out.split())
    assert "same in every call" in shown and "own size alone" in shown
