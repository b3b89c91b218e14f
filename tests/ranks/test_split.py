"""What needs no MPI and no torch: manifests, parts, placement and seats."""

import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from hpcbench.analysis.figures.scaling import draw_scaling
from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.settings import Conditions, Operations
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Device, Language, Preset, StartFrom, SubmissionMode
from hpcbench.judge.backends.distributed.placement import NodeResources, place
from hpcbench.judge.host.gpus import NO_GPU
from hpcbench.judge.host.lanes import Cpu
from hpcbench.judge.statement.describe import describe
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.sizes import check_enough_to_split, edge_sizes, elements
from hpcbench.kernels.split import GatheredReference, part, part_of
from hpcbench.launch.plan.shape import place_pass, place_wave
from tests.ranks.support import kernel
from tests.support import hpcbench


def changed(folder, old, new):
    copy = shutil.copytree(kernel().folder, folder / "all_reduce")
    text = (copy / "manifest.yaml").read_text()
    assert old in text
    (copy / "manifest.yaml").write_text(text.replace(old, new))
    return load_kernel(copy)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("split: R", "split: Q", '`split` is "Q"'),
        ("shape: [R, N]", "shape: [2*R, N]", "a whole entry of `shape`"),
        ("intent: out", "intent: inout", "needs a `split`"),
        ("cpu-multinode,", "cpu,", "such a kernel has no others"),
        (", split: R", "", "multi-node devices are for kernels that give an arg `split`"),
    ],
)
def test_a_manifest_that_splits_wrongly_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(UserError, match=rf"manifest.yaml:\d+: .*{message}"):
        changed(tmp_path, old, new)


def test_split_kernels_run_on_the_multi_node_devices_and_no_other_kernel_does():
    def allowed(name):
        return {pair for pair in product(Language, Device) if kernel(name).allows(*pair)}

    in_mpi = {(language, "cpu-multinode") for language in ("c", "cpp", "fortran")}
    assert allowed("all_reduce") == in_mpi | {("python", "gpu-multinode")}
    assert not any(device.has_ranks for _, device in allowed("gemm"))


@pytest.mark.parametrize("symbol", ["R", "N"])
def test_the_parts_cover_an_array_once_and_have_the_shapes_that_ranks_get(tmp_path, symbol):
    chosen, sizes = changed(tmp_path, "split: R", f"split: {symbol}"), {"R": 7, "N": 5}
    whole = np.arange(35.0)
    parts = [part(chosen.manifest.args["x"], whole, sizes, rank, 3) for rank in range(3)]
    assert [each.shape for each in parts] == {"R": [(2, 5), (2, 5), (3, 5)], "N": [(7, 1), (7, 2), (7, 2)]}[symbol]
    assert [each.shape for each in parts] == [
        part_of(chosen, rank, 3).manifest.args["x"].dimensions(sizes) for rank in range(3)
    ]
    assert np.array_equal(np.concatenate(parts, axis="RN".index(symbol)).ravel(), whole)


def test_no_rank_is_left_without_a_part():
    gathered = GatheredReference(kernel("distributed_gemm"), 12).kernel
    for sizes, rank in product(edge_sizes(gathered, Preset.S), range(12)):
        assert min(elements(part_of(gathered, rank, 12), sizes).values()) > 0
    check_enough_to_split(kernel(), Preset.S, 12)
    with pytest.raises(UserError, match="R is 16, which is too few to split between 13 ranks"):
        check_enough_to_split(kernel(), Preset.S, 13)


def offer(machine, platform="epyc", gpus=()):
    return NodeResources("n", machine, platform, tuple(Cpu(n, n, 0, 0) for n in range(8)), gpus)


def test_ranks_get_cores_of_their_own_even_where_two_nodes_are_one_machine():
    def cores(*offers):
        return [[(spot.rank, spot.cores) for spot in own] for own in place(offers, (0, 1, 2, 3), 2, on_gpus=False)]

    assert cores(offer("a"), offer("b")) == [[(0, (0, 1)), (1, (2, 3))], [(2, (0, 1)), (3, (2, 3))]]
    assert cores(offer("a"), offer("a"))[1] == [(2, (4, 5)), (3, (6, 7))]
    with pytest.raises(UserError, match="is a xeon"):
        cores(offer("a"), offer("b", "xeon"))
    with pytest.raises(UserError, match=r"1 GPU\(s\) for 2 ranks"):
        place([offer("a", gpus=(NO_GPU,))], (0, 1), 2, on_gpus=True)


def setup(device, **conditions):
    names = {"setup": "s", "model": None, "language": "c", "packet": "none", "harness": None, "optimizer": "gcc"}
    settings = {"conditions": Conditions(**conditions), "operations": Operations(judge_nodes=2, gpus_per_node=8)}
    return Setup(**names, **settings, device=device, variant="default", kernels=("k",), repeats=1)


def test_each_judge_is_lent_its_own_nodes_and_a_pass_gets_the_most_that_any_setup_needs():
    def judges(seats):
        return [(each.node, each.lends_to, len(each.gpus)) for each in seats if each.role == "judge"]

    plain, spread = setup("cpu", ranks=4, rank_nodes=2), setup("gpu-multinode", ranks=8, rank_nodes=2)
    expected = [(0, None, 4), (1, 0, 4), (2, None, 4), (3, 2, 4)]
    assert judges(place_wave(spread, 8)) == judges(place_pass(plain, 2, [plain, spread])) == expected
    assert judges(place_wave(plain, 8)) == [(0, None, 0), (1, None, 0)]


def test_an_optimizer_is_told_the_ranks_and_the_split():
    told = describe(
        kernel(), Language.FORTRAN, Device.CPU_MULTINODE, Grading(ranks=4), StartFrom.STUB, SubmissionMode.MULTI, 4
    )
    assert all(
        words in told.statement for words in ("P = 4 ranks", "x along R", "the whole of: mean", "MPI_COMM_WORLD")
    )
    assert all(words in told.start for words in ("use mpi\n", ":: x(*)", ":: mean(N)"))


@pytest.mark.parametrize("last", [3e6, None], ids=["all timed", "one failed"])
def test_the_scaling_figures_panels_fill_its_width(tmp_path, monkeypatch, last):
    """The times are made up."""
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda figure, *rest, **keys: (saved.append(figure), save(figure, *rest)))
    rows = [
        {"kernel": "k", "mode": mode, "side": "baseline", "ranks": ranks, "rank_nodes": 1, "calls": 5}
        | {"protocol": "mw1x5-mpi", "platform": "p", "efficiency": ns and 4e6 / ns / ranks}
        | dict.fromkeys(("q1_ns", "median_ns", "q3_ns"), ns)
        for mode, (ranks, ns) in product(("strong", "weak"), ((1, 4e6), (2, last)))
    ]
    draw_scaling(pd.DataFrame(rows), [tmp_path / "scaling.png"])
    assert [axes.get_position().width > 0.35 for axes in saved[0].axes] == [True] * 4


def test_a_machine_without_mpi_or_torch_says_what_it_did_not_check(tmp_path):
    for name in ("gcc", "as", "ld", "sh"):
        (tmp_path / name).symlink_to(shutil.which(name))
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    bare = {"PATH": str(tmp_path), "PYTHONPATH": str(tmp_path)}

    said = hpcbench("kernels", "check", "all_reduce", env=bare).stdout
    assert said.startswith("all_reduce: ok")
    assert "reference.c agrees on ranks: Not checked: mpicc is not on PATH" in said
    assert "reference_torch.py agrees on ranks: Not checked: " in said
    assert "apt install mpich" in hpcbench("grade", "all_reduce", kernel().reference_c, env=bare, code=2).stderr
