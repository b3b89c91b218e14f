"""Real MPI ranks: on one node, where they share memory, and on two, where they talk over loopback."""

import multiprocessing
import os
import select
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Source
from hpcbench.core.terms import Kind
from hpcbench.kernels.loading import load_kernel
from tests.processes import alive, descendants
from tests.ranks.support import LONG_S, TWO_NODES, WAITS, grade_waiting, grading_with, kernel, mpi, ranks_alive
from tests.support import hpcbench, hpcbench_json, need, wait_for

pytestmark = [pytest.mark.full, pytest.mark.alone]

BOTH = pytest.mark.parametrize("nodes", [{}, TWO_NODES], ids=["one node", "two nodes"])
FORTRAN = """
subroutine all_reduce(count, x, mean, R, N) bind(C, name="all_reduce")
  use iso_c_binding
  use mpi
  integer(c_int64_t), value :: count, R, N
  real(c_double) :: x(N, *), mean(N)
  integer :: rank, ranks, error
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  mean = sum(x(:, 1:(rank + 1) * R / ranks - rank * R / ranks), dim=2) / count
  call MPI_Allreduce(MPI_IN_PLACE, mean, int(N), MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
end subroutine
"""
MORE_OF_MPI = """
    MPI_Comm copy; MPI_Win window; MPI_Request request; int *own;
    MPI_Comm_split(MPI_COMM_WORLD, 0, ranks - rank, &copy);
    MPI_Ibarrier(copy, &request); MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
    MPI_Win_allocate(16, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window); /* MPICH 4.0 misplaces a smaller one */
    *own = -1;
    MPI_Win_fence(0, window); MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window); MPI_Win_fence(0, window);
    if (*own != 1 - rank) abort();
    MPI_Win_free(&window);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &copy);
    MPI_Win_allocate_shared(sizeof *own, 1, MPI_INFO_NULL, copy, &own, &window);
    MPI_Win_free(&window); MPI_Comm_free(&copy);
"""


@BOTH
@pytest.mark.parametrize("name", ["all_reduce", "halo_diffusion", "distributed_gemm"])
def test_each_kernel_gets_a_final_grade_on_two_ranks(grade, name, nodes):
    result = grade(mpi(name=name), name, Kind.FINAL, **nodes)
    assert (result.status, result.protocol, result.baseline) == ("ok", "mw4x5-mpi", "c"), result.detail
    assert (result.ranks, result.rank_nodes, result.rank_network) == (2, nodes.get("rank_nodes", 1), "sealed")
    assert result.ci_low < result.ratio < result.ci_high
    assert (result.suspect is None) == bool(nodes)


@BOTH
def test_communicators_and_windows_can_be_made_after_the_seal(grade, nodes):
    result = grade(mpi(MORE_OF_MPI), **nodes)
    assert result.status == "ok", result.detail


def test_two_nodes_can_hold_several_ranks_each(grade):
    result = grade(mpi(name="distributed_transpose"), "distributed_transpose", ranks=4, rank_nodes=2, call_timeout=60)
    assert result.status == "ok", result.detail


def test_cpp_and_fortran_reach_mpi(grade):
    need("g++", "gfortran")
    in_cpp = kernel().reference_c.read_text().replace("void", 'extern "C" void').replace("restrict", "")
    for source in (Source(language="cpp", source=in_cpp), Source(language="fortran", source=FORTRAN)):
        result = grade(source)
        assert result.status == "ok", result.detail


@BOTH
def test_the_time_is_the_slowest_ranks(grade, nodes):
    """Rank 0 has its answer, and returns, 50 ms before rank 1 does."""
    assert grade(mpi(after="if (rank) usleep(50000);"), **nodes).candidate_ns > 50e6


FAULTY = {
    "wrong on one rank": ("", "if (rank) mean[0] += 1;", "wrong", "mean[1, 0] is"),
    "lazy later": ("", "static int calls; if (rank && ++calls > 11) mean[0] = 0;", "wrong", "mean[1, 0] is 0"),
    "hangs": ("if (rank) for (;;) pause();", "", "timeout", "longer than its limit of 1 s"),
    "dies": ("if (rank) raise(SIGSEGV);", "", "crash", "Rank 1: It was killed by SIGSEGV"),
    "the first dies": ("if (!rank) abort();", "", "crash", "Rank 0: It was killed by SIGABRT"),
    "aborts": ("if (rank) MPI_Abort(MPI_COMM_WORLD, 7);", "", "crash", "Rank 1: It raised an error or exited"),
    "makes an MPI error": ("if (rank) MPI_Send(x, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);", "", "crash", "nvalid rank"),
    "forks": ("if (rank) fork();", "", "violation", "Rank 1: It tried to start a process"),
    "writes an input": ("if (rank) *(double *)x = 1;", "", "violation", "Rank 1: It wrote to or beside x"),
    "overruns": ("", "if (rank) mean[N] = 1;", "violation", "Rank 1: It wrote past the end of mean"),
    "spawns": (
        'MPI_Comm c; MPI_Comm_spawn("/bin/true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &c, 0);',
        *("", "crash", ""),
    ),
}


ALSO_ON_ONE_NODE = ("wrong on one rank", "hangs", "dies")


@pytest.mark.parametrize(
    ("fault", "nodes"), [*((fault, TWO_NODES) for fault in FAULTY), *((fault, {}) for fault in ALSO_ON_ONE_NODE)]
)
def test_one_faulty_rank_ends_the_grade_with_its_own_verdict(grade, fault, nodes):
    """Unless it hangs, the limit is not reached: the ranks that wait for it are not waited for."""
    before, after, status, words = FAULTY[fault]
    result = grade(mpi(before, after), call_timeout=1 if status == "timeout" else LONG_S, **nodes)
    assert (result.status, words in result.detail) == (status, True), result.detail
    assert result.phases_ns.total < LONG_S * 1e9


def test_what_a_rank_prints_on_a_hidden_input_is_withheld(grade):
    result = grade(mpi('if (rank && N > 20000) printf("N=%ld\\n", N), abort();'), kind=Kind.FINAL, **TWO_NODES)
    assert result.detail == "On a hidden input: Rank 1: It was killed by SIGABRT (Aborted)."


@pytest.mark.parametrize(
    ("settings", "network"),
    [
        ({"isolation": "landlock", **TWO_NODES}, "sealed"),
        ({"isolation": "bubblewrap"}, "sealed"),
        ({"isolation": "landlock", "rank_network": "open"}, "open"),
        ({"isolation": "none"}, "open"),
    ],
)
def test_a_grade_records_the_isolation_that_its_ranks_had(grade, settings, network):
    """Each rank tries a new socket, and every socket that it holds, on servers of this test; and a kernel's file."""
    need("bwrap")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix:
        unix.bind(f"\0{(name := f'hpcbench-test-{os.getpid()}')}")
        tries = f"""
            struct sockaddr_in tcp = {{AF_INET, htons({tcp.getsockname()[1]}), {{htonl(INADDR_LOOPBACK)}}}};
            struct sockaddr_un own = {{AF_UNIX, "\\0" "{name}"}};
            static int tried;
            if (!tried++) {{
                connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&tcp, sizeof tcp);
                for (int fd = 3, type = 0; fd < 100; fd++, type = 0)
                    if (!getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){{4}}) && type == SOCK_DGRAM)
                        sendto(fd, "x", 1, MSG_DONTWAIT, (void *)&own, {3 + len(name)});
            }}
            if ((open("{kernel().reference_py}", O_RDONLY) >= 0) != {int(settings["isolation"] == "none")}) abort();
        """
        result = grade(mpi(tries), **settings)
        reached = [bool(select.select([server], [], [], 0)[0]) for server in (tcp, unix)]
    assert (result.status, result.isolation, result.rank_network) == ("ok", settings["isolation"], network), (
        result.detail
    )
    assert reached == [network == "open"] * 2


def waiting_rank(node):
    theirs = descendants(node.process.pid, "mpi_worker")
    return next((each for each in theirs if Path(each.info["cwd"], "waiting").exists()), None)


@pytest.mark.parametrize("victim", ["node", "rank"])
def test_a_kill_from_outside_is_the_judges_fault_and_the_next_grade_is_unharmed(grade, other_node, victim):
    with ThreadPoolExecutor() as pool:
        graded = pool.submit(grade, mpi(WAITS), call_timeout=LONG_S, **TWO_NODES)
        rank = wait_for(lambda: waiting_rank(other_node))
        ranks = ranks_alive()  # a dead node's orphans are no longer among the descendants
        (other_node if victim == "node" else rank).kill()
    if victim == "node":
        other_node.start()
    assert graded.result().status == "judge_fault", graded.result().detail
    wait_for(lambda: not alive(ranks))
    assert ranks_alive() == []
    assert grade(mpi(), **TWO_NODES).status == "ok"


def test_a_killed_judge_leaves_no_rank_on_either_node(grade, other_node, tmp_path):
    judge = multiprocessing.get_context("spawn").Process(target=grade_waiting, args=(tmp_path, other_node.address))
    judge.start()
    try:
        wait_for(lambda: waiting_rank(other_node))
        ranks = ranks_alive()
    finally:
        judge.kill()
        judge.join()
    assert sum(each.info["name"] == "mpi_worker" for each in ranks) == 4  # two sides of two
    wait_for(lambda: not alive(ranks), LONG_S / 3)


def test_a_node_takes_nothing_from_a_judge_with_another_key(grade, other_node, tmp_path):
    with grading_with(tmp_path, other_node.with_key(b"another")) as stranger:
        result = stranger(mpi(), **TWO_NODES)
    assert (result.status, "cannot be reached" in result.detail) == ("judge_fault", True)
    assert grade(mpi(), **TWO_NODES).status == "ok"


def test_a_wrong_baseline_is_refused_and_blames_no_source(grade, tmp_path):
    copy = shutil.copytree(kernel().folder, tmp_path / "all_reduce")
    (copy / "reference.c").write_text(mpi(after="if (rank == 1) mean[0] = 9;").source)
    result = grade(mpi(), load_kernel(copy))
    assert (result.status, result.detail[:27]) == ("judge_fault", "The baseline failed (wrong)")
    assert "reference.c, on 3 ranks" in hpcbench("kernels", "check", copy, code=1).stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ranks": 3}, "3 ranks on a node need a core each"),
        ({"ranks": 3, "rank_nodes": 2}, "a multiple of rank_nodes"),
        ({"baseline": "numpy"}, "the baseline is c"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(grade, settings, message):
    with pytest.raises(UserError, match=message):
        grade(mpi(), **settings)


def test_the_command_picks_the_device_and_asks_for_an_allocation():
    need("mpicc")
    arguments = ("grade", "all_reduce", kernel().reference_c, "--preset", "S", "--kind", "score")
    assert hpcbench_json(*arguments, "--ranks", "1")["ranks"] == 1
    refused = hpcbench(*arguments, "--rank-nodes", "2", env={"SLURM_JOB_NODELIST": ""}, code=2)
    assert "need a Slurm allocation" in refused.stderr


def test_scaling_writes_both_series_and_leaves_a_failed_point_without_a_time(tmp_path):
    need("mpicc")
    (tmp_path / "a.c").write_text(mpi(after="if (rank) mean[0] = 9;").source)
    arguments = ("scaling", "all_reduce", "--preset", "S", "--repeats", "1", "--out", tmp_path)

    rows = hpcbench_json(*arguments)
    assert [(row["mode"], row["ranks"], row["sizes"][:4]) for row in rows] == [
        *(("strong", 1, "R=16"), ("strong", 2, "R=16"), ("weak", 1, "R=16"), ("weak", 2, "R=32"))
    ]
    times = [row["median_ns"] for row in rows]
    assert [row["efficiency"] for row in rows] == pytest.approx([1, times[0] / times[1] / 2, 1, times[2] / times[3]])
    assert list(pd.read_csv(tmp_path / "scaling.csv").median_ns) == times
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")

    rows = hpcbench_json(*arguments, tmp_path / "a.c", "--mode", "strong", code=1)
    assert [(row["status"], row["median_ns"] is None) for row in rows] == [("ok", False), ("wrong", True)] * 2
    assert "not a count" in hpcbench(*arguments, "--ranks", "1,0", code=2).stderr


def test_calibrate_grades_the_baseline_of_ranks():
    need("mpicc")
    options = ("--device", "cpu-multinode", "--kernels", "halo_diffusion", "--preset", "S", "--grades", "1")
    assert hpcbench_json("calibrate", *options)["grades"] == 1
