import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from hpcbench.core.errors import UserError
from hpcbench.judge.host.health import LaneHealth
from hpcbench.judge.host.lanes import Cpu, Lane, hold, plan_lanes
from hpcbench.judge.service.queue import GRADES_PER_LANE, FairQueue

# Two sockets of two NUMA domains of 16 cores, each with a second hardware thread.
NODE = [Cpu(id_, id_ % 64, id_ % 64 // 16, id_ % 64 // 32) for id_ in range(128)]


def test_a_lane_is_physical_cores_of_one_domain_and_builds_get_the_rest():
    lanes = plan_lanes(NODE, None)
    assert [lane.cores for lane in lanes] == [tuple(range(8)), tuple(range(32, 40))]
    assert {core % 64 for core in lanes[0].build_cores} == {*range(8, 32), *range(40, 64)}


def test_more_lanes_go_to_other_domains_first():
    assert sorted(lane.cores[0] for lane in plan_lanes(NODE, 4, per_socket=3)) == [0, 4, 16, 32, 36, 48]


def test_a_lane_wider_than_a_domain_takes_whole_cores_first():
    assert [lane.cores for lane in plan_lanes(NODE, 40)] == [tuple(range(40))]
    twins = [Cpu(0, 0, 0, 0), Cpu(1, 0, 0, 0)]
    assert [plan_lanes(twins, threads) for threads in (None, 2)] == [[Lane((0,), (0,))], [Lane((0, 1), (0, 1))]]
    with pytest.raises(UserError, match="threads is 3"):
        plan_lanes(twins, 3)


@pytest.mark.parametrize(("theirs", "ours"), [(True, True), (True, False), (False, True)])
def test_timing_excludes_other_processes_until_its_holder_dies(theirs, ours):
    cores = [min(os.sched_getaffinity(0))]
    code = f"from hpcbench.judge.host.lanes import hold\nwith hold({cores}, alone={theirs}): print(flush=True); input()"

    def enter():
        with hold(cores, alone=ours):
            return True

    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
    ):
        assert holder.stdout.readline()
        entered = pool.submit(enter)
        assert not wait([entered], 0.3).done
        holder.kill()
        assert entered.result(120)


def test_clients_take_turns():
    queue, order = FairQueue([Lane((0,), (0,))], LaneHealth()), []
    gates, started = [threading.Event() for _ in range(GRADES_PER_LANE)], threading.Semaphore(0)
    for gate in gates:
        queue.put(None, lambda lane, gate=gate: (started.release(), gate.wait(60)))
        assert started.acquire(timeout=60)
    futures = [
        queue.put(name[0], lambda lane, name=name: order.append(name)) for name in ("a1", "a2", "a3", "b1", "b2", "c1")
    ]
    gates[0].set()
    wait(futures, 60)
    assert order == ["a1", "b1", "c1", "a2", "b2", "a3"]
    for gate in gates:
        gate.set()
    queue.close()
